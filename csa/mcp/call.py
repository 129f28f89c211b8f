"""One tool call that is under way."""

import os
import threading
from functools import cached_property
from typing import Any

from csa.errors import Refusal
from csa.mcp.connection import Connection
from csa.mcp.lead import lead_from
from csa.mcp.progress import ProgressReporter
from csa.store.layout import Location
from csa.tasks.paths import find_location, linux_path
from csa.tasks.recovery import roll_back_apply, staging_folder


class McpCall:
    """`can_ask` says whether the client can put a form before the person."""

    def __init__(self, connection: Connection, arguments: dict[str, Any], meta: object, *, can_ask: bool) -> None:
        self.connection = connection
        # A null is an argument that was left out.
        self.arguments = {name: value for name, value in arguments.items() if value is not None}
        self.lead = lead_from(meta)
        token = meta.get("progressToken") if isinstance(meta, dict) else None
        self.progress = ProgressReporter(connection, token if type(token) in (int, str) else None)
        self.can_ask = can_ask
        # Set when the call should wait no longer: it was cancelled, or the server is ending.
        self.stopped = threading.Event()
        # Whether the client has said that it wants no answer.
        self.is_cancelled = False
        # What csa did before the tool's own work began.
        self.warnings: list[str] = []

    @cached_property
    def location(self) -> Location:
        """Where `cwd` is. It is the session's folder if it is left out, and relative to that."""
        cwd = linux_path(self.arguments.get("cwd", ""))
        if not os.path.isabs(cwd):
            cwd = os.path.join(linux_path(self.lead.cwd), cwd.replace("\\", "/"))
        return find_location(cwd, allow_windows_fs=self.arguments.get("allow_windows_fs", False))

    def settle_apply(self, *, may_write: bool) -> None:
        """Rolls back an `apply` that was killed. The lead could forge its plan, so only a tool that may write does."""
        if may_write:
            self.warnings += roll_back_apply(self.location.root)
        elif os.path.lexists(staging_folder(self.location.root)):
            self.warnings.append("An `apply` is under way or was interrupted. The next `apply` rolls such a one back.")

    def is_in_own_repository(self) -> bool:
        """Whether the call is about the repository that the lead's session is in."""
        try:
            own = find_location(self.lead.cwd, allow_windows_fs=True)
        except Refusal:
            return False
        return self.location.tree == own.tree

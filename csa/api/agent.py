"""`create_agent`: keyword arguments in place of `csa start`'s flags."""

import os
from typing import Any

from csa.api.session import PermissionHandler, Session
from csa.providers import load_provider
from csa.tasks.choices import choices_from
from csa.tasks.control import require_callback
from csa.tasks.options import chosen_provider
from csa.tasks.paths import find_location
from csa.tasks.start import fresh_id, plan_task
from csa.types.options import Mode
from csa.types.permission import PermissionMode

Path = str | os.PathLike[str]


def create_agent(
    provider: str | None = None,
    *,
    cwd: Path = ".",
    task: str | None = None,
    on_permission_request: PermissionHandler | None = None,
    allow_windows_fs: bool = False,
    **options: Any,
) -> Session:
    """Checks the arguments and returns a session. Nothing is recorded until its first prompt.

    `options` are `rules`, and the flags of `csa start` with underscores. By default the task writes, with `cwd` as its
    scope, and its permission mode is `ask` with a handler and `accept-edits` without. Raises `Refusal`.
    """
    choices = choices_from("start", {"provider": provider, **options})
    choices.has_handler = on_permission_request is not None
    choices.defaults = {"mode": Mode.WRITE, "scopes": ["."]}
    location = find_location(os.fspath(cwd), allow_windows_fs=allow_windows_fs)
    task_id = fresh_id("agent") if task is None else task
    chosen = chosen_provider(choices, location.root)
    if choices.has_handler:
        require_callback(chosen)
    if load_provider(chosen).capabilities.permission_callback != "none":
        choices.defaults["permission_mode"] = PermissionMode.ACCEPT_EDITS
    plan_task(location, task_id, choices)
    return Session(location, task_id, chosen, choices, on_permission_request)

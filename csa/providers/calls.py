"""Tool calls as neutral requests."""

import json
from collections.abc import Mapping

from csa.system.text import clip
from csa.types.permission import FileChange, Kind, PermissionRequest
from csa.types.record import Record


class ToolCall(Record):
    """A call as the CLI states it. Each `as_` method makes it one kind of request."""

    id: str
    tool: str
    input: Mapping[str, object]
    cwd: str

    def text(self, key: str) -> str:
        value = self.input.get(key)
        if isinstance(value, str):
            return value
        return ""

    def as_command(self, command: str) -> PermissionRequest:
        return self._request(Kind.SHELL, command).copy(command=command)

    def as_read(self, path: str) -> PermissionRequest:
        return self._request(Kind.FILE_READ, self._short(path)).copy(paths=[path])

    def as_search(self, folder: str) -> PermissionRequest:
        return self._request(Kind.FILE_READ, f"{self.text('pattern')} in {self._short(folder)}").copy(paths=[folder])

    def as_edit(self, changes: list[FileChange]) -> PermissionRequest:
        subject = ", ".join(self._short(change.path) for change in changes)
        return self._request(Kind.FILE_EDIT, subject).copy(changes=changes)

    def as_other(self, kind: Kind = Kind.OTHER) -> PermissionRequest:
        return self._request(kind, json.dumps(self.input))

    def _short(self, path: str) -> str:
        return path.removeprefix(f"{self.cwd}/")

    def _request(self, kind: Kind, subject: str) -> PermissionRequest:
        title = clip(f"{self.tool}: {subject}", 200)
        return PermissionRequest(self.id, kind, title, self.tool, cwd=self.cwd, raw=dict(self.input))

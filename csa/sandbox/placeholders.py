"""Stand-ins for missing paths, since the kernel can open or guard only what exists.

They last while a command runs, so that the worker's own file tools find the path free between commands.
"""

import fcntl
import os

from csa.sandbox.spec import SandboxSpec

# No real file has this modification time, and any write or `touch` replaces it.
UNTOUCHED_NS = 10**9
FILE_NAMES = ("Makefile", "Dockerfile", "Containerfile", "Gemfile", "Rakefile", "Procfile", "Justfile", "Jenkinsfile")
FOLDER_NAMES = (
    *(".github", ".vscode", ".devcontainer", ".circleci", ".ci", ".husky", ".idea", ".storybook", ".changeset"),
    *(".claude", ".codex", ".csa", ".config", ".cache", ".local", ".venv", ".tox", ".next"),
    *(".npm", ".yarn", ".cargo", ".gradle", ".m2"),
)
# An agent refuses to start when a settings file that should be JSON is empty.
EMPTY_JSON = b"{}\n"


def looks_like_file(path: str) -> bool:
    name = os.path.basename(path)
    if name in FOLDER_NAMES or name.endswith((".d", "_cache")):
        return False
    _, dot, suffix = name.rpartition(".")
    if dot and suffix[:1].isalpha():
        return True
    return name in FILE_NAMES or (name.isupper() and len(name) > 3)


class Placeholders:
    """One attempt's placeholders, which a file lists. Each running command holds a shared lock on that file."""

    def __init__(self, list_file: str, tree: str) -> None:
        self._fd = os.open(list_file, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self._tree = tree

    def close(self) -> None:
        os.close(self._fd)

    def hold(self, spec: SandboxSpec) -> list[str]:
        """Creates the writable and reserved paths that are missing. Returns every placeholder that now stands."""
        fcntl.flock(self._fd, fcntl.LOCK_SH)
        # The content of each file, and None for each folder.
        wanted: dict[str, bytes | None] = dict.fromkeys([*spec.writable, *spec.reserved_folders])
        for path in filter(looks_like_file, spec.writable):
            wanted[path] = b""
        for path in spec.reserved_files:
            wanted[path] = b""
            if path.endswith(".json"):
                wanted[path] = EMPTY_JSON
        for path, content in wanted.items():
            if not os.path.lexists(path) and os.path.realpath(path) == path:
                try:
                    self._create(path, content)
                except OSError:
                    pass  # Another command made it, or the user has no right to; then neither has this command.
        return self._listed()

    def release(self) -> bool:
        """Drops the placeholders, unless another command is still running. Returns whether it did."""
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        self.drop()
        return True

    def drop(self) -> None:
        for path in sorted(self._listed(), reverse=True):
            if os.path.realpath(path) == path:
                _remove_if_untouched(path)
        os.ftruncate(self._fd, 0)

    def _listed(self) -> list[str]:
        entries = os.pread(self._fd, os.fstat(self._fd).st_size, 0).split(b"\0")[:-1]
        return [os.path.join(self._tree, os.fsdecode(entry)) for entry in entries]

    def _create(self, path: str, content: bytes | None) -> None:
        parent = os.path.dirname(path)
        if not os.path.lexists(parent):
            self._create(parent, None)
        # Listed first, so that a kill at any moment leaves nothing unlisted.
        os.write(self._fd, os.fsencode(path.removeprefix(self._tree + "/")) + b"\0")
        if content is None:
            os.makedirs(path, exist_ok=True)
            return
        with open(path, "xb", buffering=0) as file:
            file.write(content)
            os.utime(file.fileno(), ns=(UNTOUCHED_NS, UNTOUCHED_NS))


def _remove_if_untouched(path: str) -> None:
    try:
        found = os.lstat(path)
        is_blank = found.st_size == 0 or (path.endswith(".json") and found.st_size == len(EMPTY_JSON))
        if os.path.isdir(path):
            os.rmdir(path)
        elif is_blank and found.st_mtime_ns == UNTOUCHED_NS:
            os.unlink(path)
    except OSError:
        pass  # Gone already, or a folder that now holds something.

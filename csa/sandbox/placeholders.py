"""Stand-ins for missing paths, since the kernel can open or guard only what exists.

They last while a command runs, so that the worker's own file tools find the path free between commands.
"""

import fcntl
import os

# No real file has this modification time, and any write or `touch` replaces it.
UNTOUCHED_NS = 10**9
FILE_NAMES = ("Makefile", "Dockerfile", "Containerfile", "Gemfile", "Rakefile", "Procfile", "Justfile", "Jenkinsfile")
FOLDER_NAMES = (
    *(".github", ".vscode", ".devcontainer", ".circleci", ".ci", ".husky", ".idea", ".storybook", ".changeset"),
    *(".claude", ".codex", ".csa", ".config", ".cache", ".local", ".venv", ".tox", ".next"),
    *(".npm", ".yarn", ".cargo", ".gradle", ".m2"),
)
# Claude refuses to start when this file is not JSON.
CONTENT = {".claude.json": b"{}\n"}


def looks_like_file(path: str) -> bool:
    name = os.path.basename(path)
    if name in FOLDER_NAMES or name.endswith((".d", "_cache")):
        return False
    _, dot, suffix = name.rpartition(".")
    return bool(dot and suffix[:1].isalpha()) or name in FILE_NAMES or (name.isupper() and len(name) > 3)


class Placeholders:
    """The ledger of one attempt's placeholders. Each running command holds a shared lock on it."""

    def __init__(self, ledger: str, tree: str) -> None:
        self._fd = os.open(ledger, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self._tree = tree

    def close(self) -> None:
        os.close(self._fd)

    def hold(self, paths: list[str]) -> list[str]:
        """Creates those of `paths` that are missing, and returns every placeholder that now stands."""
        fcntl.flock(self._fd, fcntl.LOCK_SH)
        for path in paths:
            if not os.path.lexists(path) and os.path.realpath(path) == path:
                try:
                    self._create(path, is_file=looks_like_file(path))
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

    def _create(self, path: str, *, is_file: bool) -> None:
        if not os.path.lexists(parent := os.path.dirname(path)):
            self._create(parent, is_file=False)
        # Listed first, so that a kill at any moment leaves nothing unlisted.
        os.write(self._fd, os.fsencode(path.removeprefix(self._tree + "/")) + b"\0")
        if not is_file:
            os.makedirs(path, exist_ok=True)
            return
        with open(path, "xb", buffering=0) as file:
            file.write(CONTENT.get(os.path.basename(path), b""))
            os.utime(file.fileno(), ns=(UNTOUCHED_NS, UNTOUCHED_NS))


def _remove_if_untouched(path: str) -> None:
    try:
        found = os.lstat(path)
        if os.path.isdir(path):
            os.rmdir(path)
        elif (found.st_mtime_ns, found.st_size) == (UNTOUCHED_NS, len(CONTENT.get(os.path.basename(path), b""))):
            os.unlink(path)
    except OSError:
        pass  # Gone already, or a folder that now holds something.

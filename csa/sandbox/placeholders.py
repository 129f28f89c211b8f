"""Stand-ins for missing paths, since the kernel can open or guard only what exists.

In the tree they last while a command runs, so that the worker's own file tools find the path free between commands.
A scope needs one only where there is no write layer.
"""

import os
from contextlib import suppress

from csa.system.files import parents, read_regular, remove_tree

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
    """Some placeholders, which a file lists for whoever sweeps up. `window` leads to the files that commands see."""

    def __init__(self, list_file: str, tree: str, window: str = "") -> None:
        self._list_file = list_file
        self._tree = tree
        self._window = window

    def create(self, wanted: dict[str, bytes | None]) -> None:
        """Makes the missing ones of these paths: a file with that content, or a folder for None."""
        for path, content in wanted.items():
            if not os.path.lexists(self._window + path) and not leads_through_link(path, self._window):
                # The user may have no right to. Then neither has a command.
                with suppress(OSError):
                    self._create(path, content)

    def folders(self) -> list[str]:
        return [path for path in self._listed() if os.path.isdir(self._window + path)]

    def drop(self) -> None:
        """Removes those that are untouched."""
        for path in sorted(self._listed(), reverse=True):
            if not leads_through_link(path, self._window):
                _remove_if_untouched(self._window + path)
        remove_tree(self._list_file)

    def _listed(self) -> list[str]:
        entries = os.fsdecode(read_regular(self._list_file)).split("\0")[:-1]
        return [os.path.join(self._tree, entry) for entry in entries]

    def _create(self, path: str, content: bytes | None) -> None:
        parent = os.path.dirname(path)
        if not os.path.lexists(self._window + parent):
            self._create(parent, None)
        # Listed first, so that a kill at any moment leaves nothing unlisted.
        with open(self._list_file, "ab") as listing:
            listing.write(os.fsencode(path.removeprefix(self._tree + "/")) + b"\0")
        if content is None:
            os.mkdir(self._window + path)
            return
        with open(self._window + path, "xb", buffering=0) as file:
            file.write(content)
            os.utime(file.fileno(), ns=(UNTOUCHED_NS, UNTOUCHED_NS))


def leads_through_link(path: str, window: str) -> bool:
    return any(os.path.islink(window + step) for step in (*parents(path)[1:], path))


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

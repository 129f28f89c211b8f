"""What the user's git configuration says about a repository."""

import os
import re

from csa.git.run import git, split_paths
from csa.system.files import read_regular

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class GitConfig:
    """The configuration that is in effect in one repository, includes and all."""

    def __init__(self, tree: str, git_dir: str) -> None:
        command = ("config", "--list", "--includes", "--show-scope", "-z")
        fields = split_paths(git(tree, f"--git-dir={git_dir}", *command, timeout_s=30))
        self._tree = tree
        # Scope, key and value. A later entry overrides an earlier one.
        self.entries: list[tuple[str, str, str]] = []
        for scope, entry in zip(fields[::2], fields[1::2], strict=True):
            key, has_value, value = entry.partition("\n")
            if not has_value:
                value = "true"
            # The command line's settings are csa's own or the caller's, and no file holds them.
            if scope != "command":
                self.entries.append((scope, key, value))

    def get(self, name: str, default: str = "") -> str:
        for _, key, value in reversed(self.entries):
            if key == name:
                return value
        return default

    @property
    def object_format(self) -> str:
        if ("local", "extensions.objectformat", "sha256") in self.entries:
            return "sha256"
        return "sha1"

    @property
    def has_custom_filter(self) -> bool:
        """Whether a filter other than Git LFS is defined."""
        return any(re.match(r"filter\.(?!lfs\.)", key) for _, key, _ in self.entries)

    @property
    def has_local_include(self) -> bool:
        """Whether the repository's own config includes another file, which may lie in the working tree."""
        return any(scope in ("local", "worktree") and key.startswith("include") for scope, key, _ in self.entries)

    def excludes(self, common_dir: str) -> bytes:
        """The user's ignore rules and then the repository's, which is the order in which they override each other."""
        return self._rules("core.excludesfile", "ignore", f"{common_dir}/info/exclude")

    def attributes(self, common_dir: str) -> bytes:
        """The user's attribute rules and then the repository's."""
        return self._rules("core.attributesfile", "attributes", f"{common_dir}/info/attributes")

    def _rules(self, key: str, default_name: str, repository_file: str) -> bytes:
        default = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git", default_name)
        user_file = os.path.join(self._tree, os.path.expanduser(self.get(key, default)))
        rules = b""
        for path in (user_file, repository_file):
            # Git skips the mark only at the start of a file, and here two files become one.
            rules += read_regular(path).removeprefix(_BYTE_ORDER_MARK) + b"\n"
        return rules

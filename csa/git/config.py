"""What the user's git configuration says about a repository."""

import os
import re

from csa.git.run import git, split_paths
from csa.system.files import read_regular

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class GitConfig:
    """The effective configuration, includes and all, as (scope, key, value) in git's order of precedence."""

    def __init__(self, tree: str, git_dir: str) -> None:
        listing = git(
            tree, f"--git-dir={git_dir}", "config", "--list", "--includes", "--show-scope", "-z", timeout_s=30
        )
        fields = split_paths(listing)
        self._tree = tree
        self.entries = []
        for scope, entry in zip(fields[::2], fields[1::2], strict=True):
            key, has_value, value = entry.partition("\n")
            # The command line's settings are csa's own or the caller's, and no file holds them.
            if scope != "command":
                self.entries.append((scope, key, value if has_value else "true"))

    def get(self, name: str, default: str = "") -> str:
        return next((value for _, key, value in reversed(self.entries) if key == name), default)

    @property
    def object_format(self) -> str:
        return "sha256" if ("local", "extensions.objectformat", "sha256") in self.entries else "sha1"

    @property
    def has_custom_filter(self) -> bool:
        return any(re.match(r"filter\.(?!lfs\.)", key) for _, key, _ in self.entries)

    def excludes(self, common_dir: str) -> bytes:
        """The user's ignore rules and then the repository's, which is the order in which they override each other."""
        return self._rules("core.excludesfile", "ignore", f"{common_dir}/info/exclude")

    def attributes(self, common_dir: str) -> bytes:
        return self._rules("core.attributesfile", "attributes", f"{common_dir}/info/attributes")

    def _rules(self, key: str, default_name: str, repository_file: str) -> bytes:
        default = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git", default_name)
        user_file = os.path.join(self._tree, os.path.expanduser(self.get(key, default)))
        return b"".join(
            read_regular(path).removeprefix(_BYTE_ORDER_MARK) + b"\n" for path in (user_file, repository_file)
        )

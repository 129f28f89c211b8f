"""The user's commit hooks, for `apply --commit` and `apply --branch`. csa runs them nowhere else.

Those that may refuse a commit run in a scratch repository that looks like the user's just before `git commit`. So a
hook that fails, rewrites files or is killed has changed neither the user's tree nor their index.
"""

import os
import re
import shutil
import stat
import subprocess
from collections.abc import Mapping
from contextlib import suppress

from csa.errors import Refusal
from csa.git.config import GitConfig
from csa.git.queries import ask
from csa.git.run import clean_environment, git, git_dirs, quote, split_paths
from csa.scope import is_internal
from csa.system.files import is_folder, names_in, read_bytes, write_file
from csa.system.temporary import nameless_file
from csa.system.text import last_lines
from csa.worktrees.merge import has_real_folders

_BEFORE_COMMIT = ("pre-commit", "prepare-commit-msg", "commit-msg")
_OUTPUT_BYTES = 2000
_MAX_COPIES = 2000
_MAX_COPY_BYTES = 1 << 20
_SUBMODULE_MODE = "160000 "
# The folders of a git folder that say where its own refs and worktrees are.
_NOT_SHARED = ("logs", "reftable", "worktrees")


class Hooks:
    """The hooks that are installed for the tree `source`. A task's edit of one is not among them yet."""

    def __init__(self, source: str) -> None:
        own, self._common = git_dirs(source)
        self._source = source
        self._config = GitConfig(source, own)
        chosen = self._config.get("core.hookspath", f"{self._common}/hooks")
        self._folder = os.path.join(source, os.path.expanduser(chosen))
        # From git 2.54, a config can define hooks too.
        self._has_configured = any(re.fullmatch(r"hook\..+\.command", key) for _, key, _ in self._config.entries)

    @property
    def check_commits(self) -> bool:
        return any(self._command(name) for name in _BEFORE_COMMIT)

    def check(self, scratch: str, ref: str, parent: str, tree_id: str, message: bytes) -> bytes:
        """Runs the hooks on `tree_id`, which is checked out in `scratch`. Returns the message as they leave it."""
        self._make_repository(scratch, ref, parent, tree_id)
        self._copy_untracked(scratch)
        self._link_the_rest(scratch)
        file = f"{scratch}/.git/COMMIT_EDITMSG"
        write_file(file, message)
        env = {"GIT_INDEX_FILE": ".git/index", "GIT_EDITOR": ":"}
        for name, arguments in zip(_BEFORE_COMMIT, ((), (file, "message"), (file,)), strict=True):
            if complaint := self.run(name, scratch, env, *arguments):
                hint = (
                    "Nothing was changed. Resume the task with that output as its prompt, or apply it with no commit."
                )
                raise Refusal("hook_failed", f"Your {name} hook refused the commit. {complaint}", hint)
        return read_bytes(file)

    def run(self, name: str, cwd: str, env: Mapping[str, str], *arguments: str) -> str | None:
        """Runs a hook, if there is one. If it fails, this returns its exit code and the end of its output."""
        command = self._command(name)
        if not command:
            return None
        # A file, since a program that the hook leaves running would hold a pipe open.
        with open(nameless_file(), "rb") as output:
            code = subprocess.call(
                [*command, *arguments],
                cwd=cwd,
                env={**clean_environment(os.environ), **env, "PWD": cwd},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            output.seek(max(0, output.seek(0, os.SEEK_END) - _OUTPUT_BYTES))
            said = last_lines(output.read().decode(errors="replace").strip(), _OUTPUT_BYTES)
        if code == 0:
            return None
        return f"It exited with {code}.\n{said}".strip()

    def _command(self, name: str) -> list[str]:
        if self._has_configured:
            return ["git", "hook", "run", "--ignore-missing", name, "--"]
        file = f"{self._folder}/{name}"
        if not os.path.isfile(file) or not os.access(file, os.X_OK):
            return []
        # Through a shell, which like git runs a script that has no `#!` line.
        return ["/bin/sh", "-c", 'exec "$0" "$@"', file]

    def _make_repository(self, scratch: str, ref: str, parent: str, tree_id: str) -> None:
        """It reads the user's objects and settings, and has refs of its own."""
        git_dir = f"{scratch}/.git"
        git(scratch, "init", "--quiet", "--template=", f"--object-format={self._config.object_format}")
        write_file(f"{git_dir}/objects/info/alternates", quote(f"{self._common}/objects") + b"\n")
        for name in names_in(self._common):
            is_shared = name == "shallow" or (os.path.isdir(f"{self._common}/{name}") and name not in _NOT_SHARED)
            if is_shared and not os.path.lexists(f"{git_dir}/{name}"):
                os.symlink(f"{self._common}/{name}", f"{git_dir}/{name}")
        listing = (
            "for-each-ref",
            "--format=update %(refname) %(objectname)",
            "refs/heads",
            "refs/remotes",
            "refs/tags",
        )
        if refs := ask(self._source, *listing):
            git(scratch, "update-ref", "--stdin", stdin=os.fsencode(f"{refs}\n"))
        git(scratch, "update-ref", "--no-deref", ref, parent)
        if ref != "HEAD":
            git(scratch, "symbolic-ref", "HEAD", ref)
        git(scratch, "read-tree", tree_id)
        self._configure(scratch)
        git(scratch, "update-index", "-q", "--refresh", ok=(0, 1))

    def _configure(self, scratch: str) -> None:
        settings = b"[include]\npath = %s\n" % quote(f"{self._common}/config")
        settings += b"[core]\nbare = false\nsparseCheckout = false\nhooksPath = %s\n" % quote(self._folder)
        # The identity may come from an `includeIf` that goes by where the repository is.
        for name in ("name", "email"):
            if value := self._config.get(f"user.{name}"):
                settings += b"[user]\n%s = %s\n" % (name.encode(), quote(value))
        with open(f"{scratch}/.git/config", "ab") as file:
            file.write(settings)

    def _copy_untracked(self, scratch: str) -> None:
        """Through a link, a hook that formats all that git does not ignore would rewrite the user's own files."""
        paths = split_paths(git(self._source, "ls-files", "-z", "--others", "--exclude-standard"))
        for path in paths[:_MAX_COPIES]:
            if is_internal(path) or not _is_free(scratch, path):
                continue
            with suppress(FileNotFoundError, PermissionError):
                found = os.lstat(f"{self._source}/{path}")
                if stat.S_ISREG(found.st_mode) and found.st_size <= _MAX_COPY_BYTES:
                    os.makedirs(os.path.dirname(f"{scratch}/{path}"), exist_ok=True)
                    shutil.copy(f"{self._source}/{path}", f"{scratch}/{path}")

    def _link_the_rest(self, scratch: str) -> None:
        """A hook needs the user's installed tools and submodules."""
        entries = split_paths(git(self._source, "ls-files", "-z", "--others", "--directory"))
        for entry in split_paths(git(self._source, "ls-files", "-z", "--stage")):
            path = entry.partition("\t")[2]
            if entry.startswith(_SUBMODULE_MODE) and is_folder(f"{self._source}/{path}"):
                entries.append(f"{path}/")
        for entry in entries:
            path = entry.removesuffix("/")
            if is_internal(path) or not has_real_folders(scratch, path):
                continue
            if entry.endswith("/") and not os.path.lexists(f"{scratch}/{path}"):
                # It is made, not linked, or `name/` would not ignore it.
                os.makedirs(f"{scratch}/{path}")
            self._link(scratch, path)

    def _link(self, scratch: str, path: str) -> None:
        """Links the path, or what the scratch folder of that name lacks."""
        theirs, ours = f"{self._source}/{path}", f"{scratch}/{path}"
        if not os.path.lexists(ours):
            os.symlink(theirs, ours)
        elif is_folder(ours) and is_folder(theirs) and os.access(theirs, os.R_OK):
            for name in names_in(theirs):
                if name != ".git":
                    self._link(scratch, f"{path}/{name}")


def _is_free(tree: str, path: str) -> bool:
    """Whether a file can be made there, with its folders, through no link and in place of nothing."""
    while not os.path.lexists(f"{tree}/{os.path.dirname(path)}"):
        path = os.path.dirname(path)
    return has_real_folders(tree, path) and not os.path.lexists(f"{tree}/{path}")

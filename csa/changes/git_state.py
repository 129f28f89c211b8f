"""The parts of a git folder that decide what git does next: HEAD, hooks, `info/exclude` and some config keys."""

import os
import re
from hashlib import sha256

from csa.changes.file_state import MAX_COPY_BYTES, fingerprint, read_state
from csa.changes.walk import Walker, sign
from csa.git.config import GitConfig
from csa.git.run import RUNS_PATTERN, GitError, GitProcess, find_git_dirs, git
from csa.scope import contains, is_internal
from csa.system.files import read_regular
from csa.types.record import Record

# The names that a report gives them.
HEAD = "HEAD"
CONFIG = ".git/config"
EXCLUDE = ".git/info/exclude"
HOOKS = ".git/hooks/"

_RUNS_A_PROGRAM = r"""
    core\.(fsmonitor|hookspath|sshcommand|gitproxy|askpass|editor|pager|alternaterefscommand|worktree)
  | (alias|pager|hook|include|includeif|sendemail|instaweb)\..* | sequence\.editor | interactive\.difffilter
  | filter\..*\.(clean|smudge|process) | diff\.external | diff\..*\.(command|textconv) | merge\..*\.driver
  | (diff|merge)\.(gui)?tool | (difftool|mergetool|browser|man|guitool)\..*\.(cmd|path) | web\.browser
  | (help\.browser|man\.viewer) | credential\.(.*\.)?helper | gpg\.(.*\.)?(program|defaultkeycommand)
  | trailer\..*\.(cmd|command) | tar\..*\.command | uploadpack\.packobjectshook | gc\.recentobjectshook
  | imap\.tunnel | init\.templatedir | protocol\.(.*\.)?allow | submodule\..*\.update
  | remote\..*\.(uploadpack|receivepack|vcs) | lfs\.(customtransfer|extension)\..* | lfs\.standalonetransferagent
"""
_REDIRECTS_A_REMOTE = r"""
    remote\..*\.(url|pushurl|proxy|push|mirror|lfsurl|lfspushurl) | remote\.pushdefault | branch\..*\.pushremote
  | url\..*\.(push)?insteadof | submodule\..*\.url | lfs\.(push)?url
  | http\.(.*\.)?(proxy|curloptresolve|sslverify|sslcainfo|sslcapath)
"""
_WATCHED_KEY = f"(?xs){_RUNS_A_PROGRAM}|{_REDIRECTS_A_REMOTE}"

# A folder named by core.hooksPath may hold other files too, so only those that git would run count there.
_HOOK_NAME = r"""(?x)
    (pre|post)-(applypatch|commit|merge|merge-commit|rebase|checkout|push|receive|update|rewrite|auto-gc|index-change)
  | (applypatch|commit|prepare-commit)-msg | update | proc-receive | reference-transaction | push-to-checkout
  | sendemail-validate | fsmonitor-watchman | p4-[a-z-]+
"""
# The first word of each command in a line, or the script that an interpreter is given there.
_SCRIPT_IN_COMMAND = r"""(?x)
    (?:^|[;&|]) \s* (?:exec\s+)?
    (?P<interpreter> (?:\S*/)? (?:\.|(?:ba|da|z)?sh|python[\d.]*|node|ruby|perl) (?:\s+-\S+)* \s+ )?
    (?P<script> "[^"]*" | '[^']*' | [^\s;&|]+ )
"""


# The hooks that Git LFS and husky write. Each only hands over to its tool; the quoted message cannot run anything.
LFS_HOOK = "lfs"
HUSKY_HOOK = "husky"
_STANDARD_HOOKS = {
    LFS_HOOK: rb"#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 \|\| "
    rb"""\{ (echo|printf) >&2( "([^"$`\\]|\\n)*")+; exit 2; \}\n"""
    rb"""git lfs [a-z-]+ "\$@"\n?""",
    HUSKY_HOOK: rb"""#!/usr/bin/env sh\n\. "(\$\(dirname "\$0"\)|\$\{0%/\*\})/h"\n?""",
}
_MAX_STANDARD_HOOK_BYTES = 1000
HUSKY_FOLDER = ".husky/_"


class GitState(Record):
    """One repository's HEAD, hooks, `info/exclude` and watched config keys, at one moment."""

    # A fingerprint for HEAD, each hook and `info/exclude`.
    files: dict[str, str] = {}
    # A digest for each watched key.
    config: dict[str, str] = {}
    # The extra hooks folder that was looked in.
    hooks_path: str = ""
    # The hooks that Git LFS or husky wrote, and which of the two.
    standard: dict[str, str] = {}
    # The hooks, and CONFIG, that an edit to a file of the working tree can change.
    editable: list[str] = []

    def differences(self, other: "GitState") -> set[str]:
        """The names of the files and config keys that differ, HEAD aside."""
        own = self.files | self.config
        others = other.files | other.config
        return {name for name, _ in own.items() ^ others.items()} - {HEAD}


def config_digest(key: str, value: str, earlier: str = "") -> str:
    return sha256(os.fsencode(f"{earlier}\0{key}\0{value}")).hexdigest()


def read_git_state(tree: str, own: str, common: str, settings: GitConfig, *, hooks_path: str, nested: bool) -> GitState:
    """Reads the state of the repository at `tree`. `hooks_path` is the extra hooks folder to look in, if any."""
    with GitProcess(tree, f"--git-dir={own}", "rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--") as asked:
        state = _read_shared(tree, common, settings, hooks_path, nested)
        try:
            state.files[HEAD] = os.fsdecode(_head(tree, own, asked.finish(ok=(0, 128)).splitlines()))
        except GitError:
            state.files[HEAD] = "unreadable"
    return state


def _head(tree: str, own: str, answer: list[bytes]) -> bytes:
    """The branch, if there is one, and the commit, if there is one."""
    match answer:
        case [commit, b"HEAD", b"--"]:
            return b"@" + commit
        case [commit, branch, b"--"]:
            return branch + b"@" + commit
    # There is no commit yet, or some branch or tag is named HEAD.
    branch = git(tree, f"--git-dir={own}", "symbolic-ref", "-q", "HEAD", ok=(0, 1))
    commit = git(tree, f"--git-dir={own}", "rev-parse", "-q", "--verify", "HEAD", ok=(0, 1))
    return branch.strip() + b"@" + commit.strip()


def reread_git_state(tree: str, before: GitState, *, nested: bool, with_head: bool = True) -> GitState:
    """Reads the state again, in the hooks folder of `before`, from a repository that may have been broken since."""
    folders = find_git_dirs(tree)
    if folders is None:
        return GitState()
    own, common = folders
    try:
        settings = GitConfig(tree, own)
    except GitError:
        # Every other git command would stumble, or hang, on the same config.
        return before.copy(config={"(unreadable)": ""})
    hooks_path = before.hooks_path
    # husky is allowed to set this, so the hooks that it brings into play have to be looked at.
    if not hooks_path and settings.get("core.hookspath") == HUSKY_FOLDER:
        hooks_path = HUSKY_FOLDER
    if not with_head:
        return _read_shared(tree, common, settings, hooks_path, nested)
    return read_git_state(tree, own, common, settings, hooks_path=hooks_path, nested=nested)


def _read_shared(tree: str, common: str, settings: GitConfig, hooks_path: str, nested: bool) -> GitState:
    """All but HEAD: what every worktree of the repository has in common."""
    state = GitState(_exclude(common), _watched_config(settings, nested=nested), hooks_path)
    if settings.has_local_include:
        state.editable.append(CONFIG)
    top = os.path.realpath(tree)
    hooks = _find_hooks(top, common, hooks_path) | _configured_hooks(top, settings, nested=nested)
    for name, path in hooks.items():
        state.files[name] = _hook_fingerprint(path)
        real = os.path.realpath(path)
        if contains(top, real) and not is_internal(os.path.relpath(real, top)):
            state.editable.append(name)
        text = read_regular(path, _MAX_STANDARD_HOOK_BYTES)
        for tool, pattern in _STANDARD_HOOKS.items():
            if len(text) < _MAX_STANDARD_HOOK_BYTES and re.fullmatch(pattern, text):
                state.standard[name] = tool
    return state


def _find_hooks(top: str, common: str, hooks_path: str) -> dict[str, str]:
    """Each hook's path, by the name that a report gives it."""
    default = f"{common}/hooks"
    hooks = {}
    for name in _files_in(default):
        if not name.endswith(".sample"):
            hooks[HOOKS + name] = f"{default}/{name}"
    folder = os.path.normpath(os.path.join(top, os.path.expanduser(hooks_path)))
    if not hooks_path or os.path.realpath(folder) == os.path.realpath(default):
        return hooks
    if os.path.isdir(folder) and os.access(folder, os.R_OK):
        for name in os.listdir(folder):
            if re.fullmatch(_HOOK_NAME, name):
                hooks[f"{folder}/{name}".removeprefix(f"{top}/")] = f"{folder}/{name}"
    return hooks


def _configured_hooks(top: str, settings: GitConfig, *, nested: bool) -> dict[str, str]:
    """The scripts that `hook.NAME.command` runs. Each counts as a hook, since git will run it for the user."""
    hooks = {}
    for scope, key, value in settings.entries:
        if not re.fullmatch(r"(?s)hook\..*\.command", key) or (nested and scope in ("system", "global")):
            continue
        for found in re.finditer(_SCRIPT_IN_COMMAND, value):
            path = os.path.normpath(os.path.join(top, os.path.expanduser(found["script"].strip("'\""))))
            if (found["interpreter"] or "/" in found["script"]) and os.path.isfile(path):
                hooks[path.removeprefix(f"{top}/")] = path
    return hooks


def _files_in(folder: str) -> list[str]:
    try:
        return Walker(folder).list_files()
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError:
        # The folder cannot be listed, so it stands for its hooks.
        return ["."]


def _hook_fingerprint(path: str) -> str:
    """A hook's fingerprint. A link counts as the file that it leads to, since that is what git would run."""
    target = os.path.realpath(path)
    try:
        return fingerprint(read_state(target, sign(os.lstat(target)))[0])
    except OSError:
        return f"leads to {target}"


def _exclude(common: str) -> dict[str, str]:
    """The entry of `GitState.files` for `info/exclude`, if that has any rules."""
    lines = read_regular(f"{common}/info/exclude", MAX_COPY_BYTES).splitlines()
    # Another csa run may add its own line at any time.
    rules = [line for line in lines if line and line != RUNS_PATTERN]
    if not rules:
        return {}
    return {EXCLUDE: sha256(b"\n".join(rules)).hexdigest()}


def _watched_config(settings: GitConfig, *, nested: bool) -> dict[str, str]:
    digests: dict[str, str] = {}
    for scope, key, value in settings.entries:
        if nested and scope in ("system", "global"):
            continue  # The top repository answers for these.
        if _is_watched(key, value):
            # A URL in a key may hold a password, so only the digest keeps it.
            name = re.sub(r"(?s)\..*[:@].*\.", ".*.", key)
            digests[name] = config_digest(key, value, digests.get(name, ""))
    return digests


def _is_watched(key: str, value: str) -> bool:
    if key.startswith("branch.") and key.endswith(".remote"):
        # `git push -u` sets this to a remote's name, which is harmless. It can also be an address.
        return ":" in value or "/" in value
    return re.fullmatch(_WATCHED_KEY, key) is not None

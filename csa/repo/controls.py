"""The parts of a git folder that decide what git does next: HEAD, hooks, `info/exclude` and some config keys."""

import os
import re
from hashlib import sha256

from csa.record import Record
from csa.repo.disk import read_regular
from csa.repo.git import RUNS_PATTERN, GitError, Job, find_git_dirs
from csa.repo.image import MAX_COPY_BYTES, fingerprint, read_image
from csa.repo.settings import Settings
from csa.repo.walk import Walker, sign

HEAD, CONFIG, EXCLUDE, HOOKS = "HEAD", ".git/config", ".git/info/exclude", ".git/hooks/"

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


class Controls(Record):
    """`files` has a fingerprint for HEAD, each hook and `info/exclude`, and `config` a digest for each watched key."""

    files: dict[str, str] = {}
    config: dict[str, str] = {}
    hooks_path: str = ""


def read_controls(tree: str, own: str, common: str, settings: Settings, *, hooks_path: str, nested: bool) -> Controls:
    """`hooks_path` is the extra hooks folder to look in, if any."""
    with (
        Job(tree, f"--git-dir={own}", "symbolic-ref", "-q", "HEAD") as branch,
        Job(tree, f"--git-dir={own}", "rev-parse", "-q", "--verify", "HEAD") as commit,
    ):
        files = {**_hooks(tree, common, hooks_path), **_exclude(common)}
        config = _watched_config(settings, nested=nested)
        try:
            files[HEAD] = os.fsdecode(b"@".join(job.finish(ok=(0, 1)).strip() for job in (branch, commit)))
        except GitError:
            files[HEAD] = "unreadable"
    return Controls(files, config, hooks_path)


def reread_controls(tree: str, before: Controls, *, nested: bool) -> Controls:
    if not (folders := find_git_dirs(tree)):
        return Controls()
    try:
        settings = Settings(tree, folders[0])
    except GitError:
        # Every other git command would stumble, or hang, on the same config.
        return before.copy(config={"(unreadable)": ""})
    return read_controls(tree, *folders, settings, hooks_path=before.hooks_path, nested=nested)


def _hooks(tree: str, common: str, hooks_path: str) -> dict[str, str]:
    default = f"{common}/hooks"
    found = [(name, f"{default}/{name}") for name in _files_in(default) if not name.endswith(".sample")]
    if hooks_path:
        folder = os.path.join(tree, os.path.expanduser(hooks_path))
        names = os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else []
        found += [(name, f"{folder}/{name}") for name in names if re.fullmatch(_HOOK_NAME, name)]
    hooks: dict[str, str] = {}
    for name, path in found:
        hooks[HOOKS + name] = hooks.get(HOOKS + name, "") + _hook_fingerprint(path)
    return hooks


def _files_in(folder: str) -> list[str]:
    try:
        return Walker(folder).list_files()
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError:
        return ["."]


def _hook_fingerprint(path: str) -> str:
    """A hook that is a link counts as the file that it leads to, since that is what git would run."""
    target = os.path.realpath(path)
    try:
        return fingerprint(read_image(target, sign(os.lstat(target)))[0])
    except OSError:
        return f"leads to {target}"


def _exclude(common: str) -> dict[str, str]:
    # Another csa run may add its own line at any time.
    path = f"{common}/info/exclude"
    lines = [line for line in read_regular(path, MAX_COPY_BYTES).splitlines() if line and line != RUNS_PATTERN]
    return {EXCLUDE: sha256(b"\n".join(lines)).hexdigest()} if lines else {}


def _watched_config(settings: Settings, *, nested: bool) -> dict[str, str]:
    digests: dict[str, str] = {}
    for scope, key, value in settings.entries:
        if _is_watched(key, value) and not (nested and scope in ("system", "global")):
            # A URL in a key may hold a password, so only the digest keeps it.
            name = re.sub(r"(?s)\..*[:@].*\.", ".*.", key)
            digests[name] = sha256(os.fsencode(f"{digests.get(name, '')}\0{key}\0{value}")).hexdigest()
    return digests


def _is_watched(key: str, value: str) -> bool:
    if key.startswith("branch.") and key.endswith(".remote"):
        # `git push -u` sets this to a remote's name, which is harmless. It can also be an address.
        return ":" in value or "/" in value
    return re.fullmatch(_WATCHED_KEY, key) is not None

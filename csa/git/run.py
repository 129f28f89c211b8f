"""The one wrapper for git. No call made here takes an optional lock or runs a hook or a file-system monitor."""

import errno
import fcntl
import os
import select
import shlex
import signal
import subprocess
import time
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import pairwise

from csa.errors import Refusal
from csa.scope import RUNS_FOLDER
from csa.system.files import FULL_DISK, LIMITS, RAISE_LIMITS, read_regular, write_all
from csa.system.temporary import memory_file
from csa.types.options import PROVIDERS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

OLDEST_GIT = (2, 34)
RUNS_PATTERN = f"{RUNS_FOLDER}/".encode()

# Git waits for ever on a FIFO that stands where it expects a file.
TIMEOUT_S = 600.0

_REPOSITORY_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_ATTR_SOURCE",
        "GIT_COMMON_DIR",
        "GIT_CONFIG",
        "GIT_DIR",
        "GIT_GLOB_PATHSPECS",
        "GIT_GRAFT_FILE",
        "GIT_ICASE_PATHSPECS",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_INTERNAL_SUPER_PREFIX",
        "GIT_LITERAL_PATHSPECS",
        "GIT_NAMESPACE",
        "GIT_NOGLOB_PATHSPECS",
        "GIT_NO_REPLACE_OBJECTS",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_QUARANTINE_PATH",
        "GIT_REPLACE_REF_BASE",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    }
)
# Before git 2.36 `core.fsmonitor=false` names a program; an empty value turns it off in every version.
_OPTIONS = ("--no-pager", "--no-optional-locks", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=")
# From git 2.54 the config can define hooks too. These are the events of the commands that csa runs.
_HOOK_EVENTS = ("reference-transaction", "post-checkout", "post-index-change", "pre-auto-gc")
# That one version can switch a hook off only by its name, and not by its event.
_NAMES_ONLY = b"git version 2.54."
_RUNS_NO_HOOK = frozenset(
    (
        *("--version", "cat-file", "check-attr", "check-ignore", "config", "diff-files", "diff-index", "diff-tree"),
        *("for-each-ref", "log", "ls-files", "ls-tree", "merge-base", "rev-list", "rev-parse"),
    )
)
_VARIABLES = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_FLUSH": "0", "CSA_FALSE": "false"}
_COMPLAINT_BYTES = 2000
_MAX_POINTER_BYTES = 8192


class GitError(Exception):
    """Git could not be run, or failed. The message is git's own."""


def clean_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """`environ` without the variables that would point git at another repository, as they do inside a hook."""
    return {name: value for name, value in environ.items() if name not in _REPOSITORY_VARIABLES}


class GitProcess:
    """A git command that runs while the caller does something else. Use it in a `with` block.

    `env` is the whole environment, by default the caller's own, cleaned. `stdin` is the input, and `stdout`
    a descriptor to write to; either may be `subprocess.PIPE`, for `pipe`.
    """

    def __init__(
        self,
        cwd: str,
        *args: str,
        env: Mapping[str, str] | None = None,
        stdin: bytes | int = b"",
        stdout: int | None = None,
    ) -> None:
        if signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN:
            # The kernel would discard git's exit code, and every failure would pass for a success.
            raise GitError("this process ignores SIGCHLD; set it back to its default before calling csa")
        if env is None:
            env = clean_environment(os.environ)
        argv = ["git", *_OPTIONS, *_hooks_off(cwd, args, env), *args]
        self._output = memory_file()
        if stdout is None:
            stdout = self._output
        source = memory_file()
        try:
            if isinstance(stdin, bytes):
                write_all(source, stdin)
                os.lseek(source, 0, os.SEEK_SET)
                stdin = source
            self._process = subprocess.Popen(
                argv,
                cwd=cwd,
                env={**env, **_VARIABLES},
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            os.close(self._output)
            if error.errno in LIMITS:
                raise
            raise GitError(f"cannot run git: {error}") from None
        finally:
            os.close(source)

    def __enter__(self) -> "GitProcess":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._output)
        self._process.kill()
        try:
            self._process.__exit__(None, None, None)
        except BrokenPipeError:
            self._process.wait()

    @property
    def exit_code(self) -> int:
        return self._process.wait()

    @property
    def pipe(self) -> "IO[bytes]":
        pipe = self._process.stdin or self._process.stdout
        assert pipe
        return pipe

    def finish(self, *, ok: Container[int] = (0,), timeout_s: float = TIMEOUT_S) -> bytes:
        """Waits for git and returns what it printed. `ok` holds the exit codes that are no failure."""
        complaint = self._complaint(time.monotonic() + timeout_s)
        if self._process.wait() not in ok:
            for number in (*FULL_DISK, errno.EMFILE, errno.EFBIG):
                if os.strerror(number) in complaint:
                    raise OSError(number, os.strerror(number))
            if self.exit_code == -signal.SIGXFSZ:
                raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
            raise GitError(complaint or f"git ended with code {self._process.returncode}")
        with open(self._output, "rb", buffering=0, closefd=False) as output:
            output.seek(0)
            return output.readall()

    def _complaint(self, deadline: float) -> str:
        """Reads git's stderr until git has ended, and returns the last of it."""
        assert self._process.stderr
        descriptor = self._process.stderr.fileno()
        poller = select.poll()
        poller.register(descriptor, select.POLLIN)
        text = b""
        while time.monotonic() < deadline:
            # A checkout filter may leave a daemon holding the pipe, so silence also asks whether git has ended.
            if poller.poll(500):
                if chunk := os.read(descriptor, 65536):
                    text = (text + chunk)[-_COMPLAINT_BYTES:]
                    continue
            elif self._process.poll() is None:
                continue
            return text.decode(errors="replace").strip()
        raise GitError("git did not finish in time")


def git(
    cwd: str,
    *args: str,
    env: Mapping[str, str] | None = None,
    stdin: bytes | int = b"",
    stdout: int | None = None,
    ok: Container[int] = (0,),
    timeout_s: float = TIMEOUT_S,
) -> bytes:
    """Runs git to its end, and returns what it printed. The arguments are those of `GitProcess` and its `finish`."""
    with GitProcess(cwd, *args, env=env, stdin=stdin, stdout=stdout) as job:
        return job.finish(ok=ok, timeout_s=timeout_s)


def _hooks_off(cwd: str, args: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """The options that keep a command from running the hooks in git's config. Unlike `-c`, they take any name."""
    command = _subcommand(args)
    names = list(_HOOK_EVENTS)
    # See `private_environment`, under which there is no config of the user's.
    is_private = env.get("XDG_CONFIG_HOME") == os.devnull and env.get("GIT_CONFIG_GLOBAL") == os.devnull
    only_asks = command in _RUNS_NO_HOOK or (command == "symbolic-ref" and args[-1] == "HEAD")
    if is_private or only_asks:
        return []
    if _version(env.get("PATH", os.defpath)).startswith(_NAMES_ONLY):
        query = (*args[: args.index(command)], "config", "-z", "--name-only", "--get-regexp", r"^hook\..*\.event$")
        for key in split_paths(git(cwd, *query, env=env, ok=(0, 1))):
            names.append(key.removeprefix("hook.").removesuffix(".event"))
    return [f"--config-env=hook.{name}.enabled=CSA_FALSE" for name in names]


def _subcommand(args: Sequence[str]) -> str:
    for before, word in pairwise(("", *args)):
        if not word.startswith("-") and before not in ("-c", "-C"):
            return word
    return args[-1]


@cache
def _version(path: str) -> bytes:
    """That of the git on this PATH."""
    return git("/", "--version", env={"PATH": path})


@contextmanager
def refusing(code: str, action: str, hint: str, also: type[Exception] = GitError) -> Iterator[None]:
    """Turns a failure of git or of the file system into a refusal."""
    try:
        yield
    except (GitError, OSError, also) as error:
        number = getattr(error, "errno", None) or getattr(error.__cause__, "errno", None)
        if number in LIMITS:
            raise Refusal("resource_limit", f"Cannot {action}: {os.strerror(number)}.", RAISE_LIMITS) from error
        if number in FULL_DISK:
            raise Refusal("disk_full", f"Cannot {action}: the disk is full.", "Free some space, then retry.") from error
        raise Refusal(code, f"Cannot {action}: {error}", hint) from error


def split_paths(output: bytes) -> list[str]:
    """The entries of a `-z` listing."""
    return os.fsdecode(output).split("\0")[:-1]


def join_paths(paths: Iterable[str]) -> bytes:
    """The input for a `-z` option."""
    return os.fsencode("\0".join([*paths, ""]))


def quote(path: str) -> bytes:
    """A path in git's C-style quotes, for inputs that have no `-z`."""
    escaped = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
    return b'"%s"' % escaped


def read_git_pointer(file: str) -> str | None:
    """The path that a `.git` file names, or a worktree's `gitdir` or `commondir`. None if there is no such file."""
    text = read_regular(file, _MAX_POINTER_BYTES).removeprefix(b"gitdir: ").rstrip(b"\r\n").replace(b"\0", b"")
    if not text:
        return None
    return os.path.join(os.path.dirname(file), os.fsdecode(text))


def find_git_dirs(tree: str) -> tuple[str, str] | None:
    """The tree's own git folder and the one that it shares with its worktrees. Never looks above `tree`."""
    own = read_git_pointer(f"{tree}/.git") or f"{tree}/.git"
    if not os.path.lexists(f"{own}/HEAD"):
        return None
    common = read_git_pointer(f"{own}/commondir") or own
    return os.path.realpath(own), os.path.realpath(common)


def git_dirs(tree: str) -> tuple[str, str]:
    """`find_git_dirs`, for a tree that has to be a repository."""
    folders = find_git_dirs(tree)
    if folders is None:
        raise GitError(f"{tree} is not the top of a git repository")
    return folders


def common_dir(tree: str) -> str:
    """The git folder that `tree` shares with its worktrees."""
    return git_dirs(tree)[1]


def require_repository(tree: str) -> None:
    """Refuses unless git works in `tree`, and takes it for the top of a working tree."""
    try:
        top = os.fsdecode(git(tree, "rev-parse", "--show-toplevel", timeout_s=30).removesuffix(b"\n"))
    except GitError as error:
        raise _why_git_fails(tree, str(error)) from None
    if os.path.realpath(top) != os.path.realpath(tree):
        hint = "Repair or remove its .git, or unset core.worktree."
        raise Refusal("not_a_repository", f"Git takes {top} for the top of the working tree, not {tree}.", hint)


def require_own_runs(root: str) -> None:
    """Refuses if git tracks run records. Any that came with a clone could name any verdict, or folder to remove."""
    names = [f"{RUNS_FOLDER}/{name}" for name in ("wt", "index", *PROVIDERS)]
    with refusing("git_failed", "list the tracked files", "Run `git status` there, and fix what it reports."):
        tracked = split_paths(git(root, "ls-files", "-z", "--", *names))
    if tracked:
        hint = f"Remove them with `git rm -r {RUNS_FOLDER}`; add `--cached` if they are your own runs."
        raise Refusal("runs_tracked", f"Git tracks files that only csa may write, such as {tracked[0]}.", hint)


def _why_git_fails(tree: str, complaint: str) -> Refusal:
    try:
        git("/", "--version")
    except GitError as error:
        if str(error).startswith("cannot run git"):
            hint = "Install git {}.{} or later and put it on PATH.".format(*OLDEST_GIT)
            return Refusal("git_missing", "csa needs git, and cannot find it.", hint)
    if "safe.directory" in complaint:
        hint = f"If you trust it, run: git config --global --add safe.directory {shlex.quote(tree)}"
        return Refusal("dubious_ownership", f"Git will not work in {tree}, which belongs to another user.", hint)
    hint = "Run csa in a repository where `git status` works, or create one with `git init`."
    return Refusal("not_a_repository", f"Git cannot work in {tree}: {complaint}", hint)


def exclude_runs_folder(tree: str) -> None:
    """Adds the runs folder to `info/exclude`, once. A read-only `.git` is left as it is."""
    if find_git_dirs(tree) is None:
        return
    path = f"{common_dir(tree)}/info/exclude"
    if RUNS_PATTERN in read_regular(path).splitlines():
        return
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o666), "ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            rules = read_regular(path)
            if RUNS_PATTERN in rules.splitlines():
                return
            if rules and not rules.endswith(b"\n"):
                file.write(b"\n")
            file.write(RUNS_PATTERN + b"\n")
    except OSError:
        pass

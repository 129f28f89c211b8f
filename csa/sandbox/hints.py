"""Recognises, in a command's output, something that the sandbox blocked."""

import os
import re
import shlex
from collections.abc import Iterator

from csa.permissions.judgement import printable
from csa.sandbox.spec import within
from csa.scope import RUNS_FOLDER, contains, is_internal, protector
from csa.system.text import one_line, some
from csa.types.task import Confinement

LONGEST_LINE = 1000
MAX_SCOPES_NAMED = 5
READ_ONLY = re.compile(r"read-only file system|\bEROFS\b|device or resource busy|\bEBUSY\b", re.IGNORECASE)
DENIED = re.compile(r"permission denied|\bEACCES\b", re.IGNORECASE)
NO_ROUTE = re.compile(
    r"network is unreachable|\bENETUNREACH\b|\bEAI_AGAIN\b|getaddrinfo ENOTFOUND|could not resolve host"
    r"|temporary failure (in name resolution|resolving)|name or service not known|failed to lookup address",
    re.IGNORECASE,
)
REFUSED = re.compile(r"connection refused|\bECONNREFUSED\b|(couldn't|could not|failed to) connect", re.IGNORECASE)
QUOTED = re.compile(r"""(?<!\w)['"`\u2018]([^'"`\u2018\u2019]+)['"`\u2019]""")
BEFORE_ERROR = re.compile(r"(?:^|: )(?:[^:/]*(?:file|create|open|mkdir|remove) )?([^:]+): $")
# One that starts the line is the name of the program.
ABSOLUTE = re.compile(r"(?!^)(?:(?<![\w/.:])|(?<=unix://))/[^\s:'\"`,)\u2019]+")
# Node prints an error's code and message in quotes.
NOT_A_PATH = re.compile(r"E[A-Z]+|(?i:read-only file system|permission denied)")
# Tools carry on without these, so naming one would mislead.
CACHES = re.compile(r"__pycache__|\.pytest_cache|pytest-cache-files-")


def blocked_hint(output: str, confinement: Confinement, cwd: str) -> str | None:
    """A sentence that names what the sandbox blocked, and the flag that would allow it. None if nothing shows."""
    lines = [line[:LONGEST_LINE] for line in reversed(output.splitlines()) if not CACHES.search(line)]
    hints = [hint for line in lines if (hint := _path_hint(line, confinement, cwd))]
    if hints:
        # One that the caller can act on is worth more than one that says that nothing can be done.
        return min(hints, key=lambda hint: "no flag" in hint)
    if confinement.network:
        return None
    if any(map(NO_ROUTE.search, lines)):
        return "The sandbox blocked a network connection; --allow-network would allow it."
    if any(map(REFUSED.search, lines)):
        return (
            "A connection failed, and a sandboxed command reaches only servers it starts; --allow-network lifts that."
        )
    return None


def _path_hint(line: str, confinement: Confinement, cwd: str) -> str | None:
    if error := READ_ONLY.search(line):
        busy = "busy" in error.group().lower()
        hints = (_write_hint(path, confinement, cwd, busy=busy) for path in _paths(line, error.start(), cwd))
        return next(filter(None, hints), None)
    if error := DENIED.search(line) or REFUSED.search(line):
        for path in _paths(line, error.start(), cwd):
            shown = _quote(path)
            if _is_closed(path, confinement.hidden, confinement):
                return f"The sandbox hides {shown}, as it does all credentials and run records; no flag shows it."
            if path.endswith((".sock", ".socket")) and not within(confinement.writable, path):
                return f"The sandbox blocked a connection to a socket; --allow-write {shown} would allow it."
    return None


def _paths(line: str, error_at: int, cwd: str) -> Iterator[str]:
    """The paths that an error message may be about. Of two, the later is the destination."""
    quoted = [name for name in QUOTED.findall(line) if not NOT_A_PATH.fullmatch(name)]
    names = quoted[::-1] or [*BEFORE_ERROR.findall(line[:error_at]), *ABSOLUTE.findall(line)[::-1]]
    for name in names:
        # The quotes may hold a whole phrase or an address.
        if (" /" in name or "unix://" in name) and (inner := ABSOLUTE.search(name)):
            name = inner.group()
        yield os.path.normpath(os.path.join(cwd, name))


def _write_hint(path: str, confinement: Confinement, cwd: str, *, busy: bool) -> str | None:
    blocked = f"The sandbox blocked a write to {_quote(path)}"
    never = f"{blocked}; no flag opens .git, the run records, settings or credentials."
    is_closed = _is_closed(path, [*confinement.read_only, *confinement.hidden], confinement)
    is_open = within(confinement.writable, path)
    tree = _tree_of(cwd, confinement)
    in_tree = tree is not None and contains(tree, path)
    if in_tree:
        relative = os.path.relpath(path, tree)
        if is_internal(relative):
            return never
        guard = protector(relative, ignored=True)
        if guard and (is_closed or not is_open):
            return f"{blocked}, which is protected; --scope {scope_flag(f'{tree}/{guard}', cwd)} would allow it."
    elif is_closed:
        return never
    parent = os.path.dirname(path)
    if path in confinement.writable:
        flag = f"--allow-write {_quote(parent)}"
        if in_tree:
            flag = f"--scope {scope_flag(parent, cwd)}"
        return f"The sandbox lets {_quote(path)} be changed in place, not removed or replaced; {flag} would allow that."
    if busy or is_open:
        return None
    needed = path
    if _is_scratch_file(path):
        needed = parent
    if in_tree:
        scope = scope_flag(needed, cwd)
        return f"{blocked}; --scope {scope} would allow it, or --allow-write for output that git ignores."
    return f"{blocked}; --allow-write {_quote(needed)} would allow it."


def scope_flag(path: str, cwd: str) -> str:
    """An absolute path as `--scope` takes it, which is from the working directory."""
    relative = os.path.relpath(path, cwd)
    if relative.startswith(("-", "~")):
        relative = f"./{relative}"
    return _quote(relative)


def discard_hint(paths: list[str], tree: str, cwd: str) -> str:
    """A sentence that names the discarded `paths`, relative to `tree`, and the scopes that would keep them."""
    lead = f"The sandbox discarded writes outside the scopes, to {some([one_line(path) for path in paths])}"
    needed = [protector(path, ignored=True) or path for path in paths if not is_internal(path)]
    if not needed:
        return f"{lead}; no flag opens .git or the run records."
    scopes = list(dict.fromkeys(needed))
    if len(scopes) > MAX_SCOPES_NAMED:
        scopes = sorted({protector(path, ignored=True) or path.partition("/")[0] for path in scopes})
    flags = " ".join(f"--scope {scope_flag(f'{tree}/{scope}', cwd)}" for scope in scopes[:MAX_SCOPES_NAMED])
    return f"{lead}; {flags} would keep them."


def _is_scratch_file(path: str) -> bool:
    """Whether the name is made up anew at each try, so that only its folder is worth naming."""
    return re.search(r"/sed\w{6}$|[./]tmp[^/]*$", path) is not None


def _is_closed(path: str, guards: list[str], confinement: Confinement) -> bool:
    """Whether the deepest folder that speaks for `path` is one of `guards`, and not a writable one."""

    def depth(folders: list[str]) -> int:
        return max((len(folder) for folder in folders if contains(folder, path)), default=0)

    return depth(guards) >= max(depth(confinement.writable), 1)


def _tree_of(cwd: str, confinement: Confinement) -> str | None:
    trees = (os.path.dirname(path) for path in confinement.read_only if os.path.basename(path) == ".git")
    around = sorted(tree for tree in trees if contains(tree, cwd))
    # A worktree lies inside the main tree, and so may a submodule, which is not the run's tree.
    for tree in around:
        if f"/{RUNS_FOLDER}/" in tree:
            return tree
    return next(iter(around), None)


def _quote(text: str) -> str:
    return shlex.quote(printable(text))

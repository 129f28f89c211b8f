"""What the sandbox refused, as notes. Each has the value `flags`: the words that would allow it, if any would."""

import os
import re
import shlex
from collections.abc import Iterator

from csa.permissions.judgement import printable
from csa.sandbox import proxy
from csa.sandbox.placeholders import looks_like_file
from csa.sandbox.sockets import is_socket
from csa.sandbox.spec import within
from csa.scope import RUNS_FOLDER, contains, covers, is_internal, protector
from csa.system.text import one_line, some
from csa.types.notes import Note, note
from csa.types.record import Record
from csa.types.task import Confinement

LONGEST_LINE = 1000
MAX_SCOPES_NAMED = 5
READ_ONLY = re.compile(r"read-only file system|\bEROFS\b|device or resource busy|\bEBUSY\b", re.IGNORECASE)
DENIED = re.compile(r"permission denied|\bEACCES\b", re.IGNORECASE)
NO_ROUTE = re.compile(r"network is unreachable|\bENETUNREACH\b", re.IGNORECASE)
NO_SERVER = re.compile(
    r"connection refused|\bECONNREFUSED\b|(couldn't|could not|failed to) connect|no such file|\bENOENT\b", re.IGNORECASE
)
WRITES_A_FILE = re.compile(r"^(\S*sh|touch|tee): |regular file|\bopen ")
QUOTED = re.compile(r"""(?<!\w)['"`\u2018]([^'"`\u2018\u2019]+)['"`\u2019]""")
BEFORE_ERROR = re.compile(r"(?:^|: )(?:[^:/]*(?:file|create|open|mkdir|remove) )?([^:]+): $")
# One that starts the line is the name of the program.
ABSOLUTE = re.compile(r"(?!^)(?:(?<![\w/.:])|(?<=unix://))/[^\s:'\"`,)\u2019]+")
# Node prints an error's code and message in quotes.
NOT_A_PATH = re.compile(r"E[A-Z]+|(?i:read-only file system|permission denied)")
# Tools carry on without these, so naming one would mislead.
CACHES = re.compile(r"__pycache__|\.pytest_cache|pytest-cache-files-")


class Setting(Record):
    """Where the commands ran. Paths are absolute."""

    confinement: Confinement
    tree: str
    # The folder of the tree from which `--scope` is meant.
    workdir: str
    # In a view, the other path of the tree.
    users_path: str | None = None
    # Relative to the tree.
    protect: list[str] = []

    def in_tree(self, path: str) -> str:
        if self.users_path is None or not contains(self.users_path, path) or contains(self.tree, path):
            return path
        if contains(f"{self.users_path}/{RUNS_FOLDER}", path):
            return path
        return self.tree + path.removeprefix(self.users_path)

    def scope(self, path: str) -> list[str]:
        """The flag that makes an absolute path a scope."""
        relative = os.path.relpath(path, self.workdir)
        if relative.startswith(("-", "~")):
            relative = f"./{relative}"
        return ["--scope", relative]


def _refusal(code: str, template: str, flags: list[str], **values: object) -> Note:
    return note(code, template, flags=flags, flag=shlex.join(map(printable, flags)), **values)


def refused_port(port: int) -> Note:
    text = "The sandbox kept a command from the server on port {port}; {flag} would allow it."
    return _refusal("refused_port", text, ["--allow-port", str(port)], port=port)


def refused_socket(path: str) -> Note:
    text = "The sandbox blocked a connection to a socket; {flag} would allow it."
    return _refusal("refused_socket", text, ["--allow-write", path], path=path)


def refused_host(host: str, outcome: str) -> Note:
    """`outcome` is the proxy's. A host that it allows was refused only to a command that did not ask it."""
    if outcome == proxy.NOT_NAMED:
        text = "The sandbox kept a command from {host}; {flag} would allow it."
        flags = ["--allow-domain", host]
    elif outcome == proxy.LOCAL:
        text = "{host} leads to a loopback or link-local address, which no allowed domain may; {flag} would reach it."
        flags = ["--allow-network"]
    else:
        text = "A command tried to reach {host} without the sandbox's proxy; {flag} would allow it."
        flags = ["--allow-network"]
    return _refusal("refused_host", text, flags, host=host)


def refused_variable(name: str) -> Note:
    text = "The project names {name}, which the sandbox kept from its commands; {flag} would pass it on."
    return _refusal("refused_variable", text, ["--allow-env", name], name=name)


def discarded_writes(paths: list[str], setting: Setting) -> Note:
    """`paths` are relative to the tree."""
    lead = "The sandbox discarded writes outside the scopes, to {paths}"
    shown = some([one_line(path) for path in paths])
    needed = []
    for path in paths:
        if not is_internal(path) and not covers(setting.protect, path):
            needed.append(protector(path, ignored=True) or path)
    if not needed:
        text = lead + "; no flag opens .git, the run records or what --protect names."
        return _refusal("discarded_writes", text, [], paths=shown)
    scopes = list(dict.fromkeys(needed))
    if len(scopes) > MAX_SCOPES_NAMED:
        scopes = sorted({protector(path, ignored=True) or path.partition("/")[0] for path in scopes})
    flags = []
    for scope in scopes[:MAX_SCOPES_NAMED]:
        flags += setting.scope(f"{setting.tree}/{scope}")
    return _refusal("discarded_writes", lead + "; {flag} would keep them.", flags, paths=shown)


def discarded_in_home(path: str, *, is_file: bool) -> Note:
    text = "The sandbox discarded a write to {path}; {flag} would keep it."
    return _refusal("discarded_writes", text, ["--allow-write", _to_allow(path, is_file)], path=_quote(path))


def shown_by_output(output: str, setting: Setting) -> Note | None:
    """What a command's output shows the sandbox to have blocked, if anything."""
    lines = [line[:LONGEST_LINE] for line in reversed(output.splitlines()) if not CACHES.search(line)]
    found = [refusal for line in lines if (refusal := _about_a_path(line, setting))]
    if found:
        # One that the caller can act on is worth more than one that says that nothing can be done.
        return max(found, key=lambda refusal: bool(refusal.values["flags"]))
    if not setting.confinement.network and any(map(NO_ROUTE.search, lines)):
        text = "The sandbox blocked a network connection; {flag} would allow it."
        return _refusal("refused_network", text, ["--allow-network"])
    return None


def _about_a_path(line: str, setting: Setting) -> Note | None:
    confinement = setting.confinement
    if error := READ_ONLY.search(line):
        refusals = (_about_a_write(path, line, setting) for path in _paths(line, error.start(), setting))
        return next(filter(None, refusals), None)
    denial = DENIED.search(line)
    if error := denial or NO_SERVER.search(line):
        for path in _paths(line, error.start(), setting):
            if _is_closed(path, confinement.hidden, confinement):
                if denial:
                    text = "The sandbox hides {path}, as it does all credentials and run records; no flag shows it."
                    return _refusal("refused_read", text, [], path=_quote(path))
            elif is_socket(path) and not within(confinement.writable, os.path.realpath(path)):
                return refused_socket(os.path.realpath(path))
    return None


def _paths(line: str, error_at: int, setting: Setting) -> Iterator[str]:
    """The paths that an error message may be about. Of two, the later is the destination."""
    quoted = [name for name in QUOTED.findall(line) if not NOT_A_PATH.fullmatch(name)]
    names = quoted[::-1] or [*BEFORE_ERROR.findall(line[:error_at]), *ABSOLUTE.findall(line)[::-1]]
    for name in names:
        # The quotes may hold a whole phrase or an address.
        if (" /" in name or "unix://" in name) and (inner := ABSOLUTE.search(name)):
            name = inner.group()
        yield setting.in_tree(os.path.normpath(os.path.join(setting.workdir, name.replace("\0", ""))))


def _about_a_write(path: str, line: str, setting: Setting) -> Note | None:
    def blocked(ending: str, flags: list[str]) -> Note:
        return _refusal("refused_write", "The sandbox blocked a write to {path}" + ending, flags, path=_quote(path))

    confinement, tree = setting.confinement, setting.tree
    never = "; no flag opens .git, the run records, settings or credentials."
    is_closed = _is_closed(path, [*confinement.read_only, *confinement.hidden], confinement)
    is_open = within(confinement.writable, path)
    in_tree = contains(tree, path)
    if in_tree:
        relative = os.path.relpath(path, tree)
        if is_internal(relative):
            return blocked(never, [])
        if covers(setting.protect, relative):
            return blocked(", which --protect holds.", [])
        guard = protector(relative, ignored=True)
        if guard and (is_closed or not is_open):
            return blocked(", which is protected; {flag} would allow it.", setting.scope(f"{tree}/{guard}"))
    elif is_closed:
        return blocked(never, [])
    is_mount_point = path in confinement.writable
    if not is_mount_point and (is_open or re.search("resource busy|EBUSY", line)):
        return None
    needed = path
    if is_mount_point or _is_scratch_file(path):
        needed = os.path.dirname(path)
    flags = ["--allow-write", needed]
    if WRITES_A_FILE.search(line) and needed == path:
        flags = ["--allow-write", _to_allow(path, is_file=True)]
    if in_tree:
        flags = setting.scope(needed)
    if is_mount_point:
        return blocked(", which can be changed in place, not removed or replaced; {flag} would allow that.", flags)
    return blocked("; {flag} would allow it.", flags)


def _to_allow(path: str, is_file: bool) -> str:
    """Its folder, if `--allow-write` would take a missing file for a folder or the other way round."""
    if os.path.lexists(path) or looks_like_file(path) == is_file or os.path.dirname(path) == "/":
        return path
    return os.path.dirname(path)


def _is_scratch_file(path: str) -> bool:
    """Whether the name is made up anew at each try, so that only its folder is worth naming."""
    return re.search(r"/sed\w{6}$|[./]tmp[^/]*$", path) is not None


def _is_closed(path: str, guards: list[str], confinement: Confinement) -> bool:
    """Whether the deepest folder that speaks for `path` is one of `guards`, and not a writable one."""

    def depth(folders: list[str]) -> int:
        return max((len(folder) for folder in folders if contains(folder, path)), default=0)

    return depth(guards) >= max(depth(confinement.writable), 1)


def _quote(text: str) -> str:
    return shlex.quote(printable(text))

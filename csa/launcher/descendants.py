"""Owning a process tree. Agents run their commands in new sessions, so a process group is not enough."""

import ctypes
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from csa.system.process import environment_of, is_alive, parent_and_start
from csa.types.task import Process

TERM_GRACE_SECONDS = 2.0
GIVE_UP_SECONDS = 15.0
_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36

_libc = ctypes.CDLL(None, use_errno=True)
Found = dict[int, int]  # process id -> start time


def _prctl(option: int, value: int) -> None:
    if _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))) != 0:
        raise OSError(ctypes.get_errno(), "prctl failed")


def adopt_orphans() -> None:
    _prctl(_SET_CHILD_SUBREAPER, 1)


def die_with(parent: int) -> None:
    """Runs in a new child. SIGTERM, unlike SIGKILL, lets an agent end its current command."""
    _prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGTERM)
    if os.getppid() != parent:
        os._exit(1)


def exited_child() -> int | None:
    """A child that waits to be reaped, left unreaped."""
    try:
        found = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return None
    return found.si_pid if found else None


def parents_of_all() -> dict[int, int]:
    return {pid: parent for pid, (parent, _) in _table().items()}


def cpu_ticks() -> dict[int, int]:
    """The processor time that each of the launcher's descendants, and the children it has reaped, has used."""
    ticks = {}
    for pid in _families(_table(), [os.getpid()]).keys() - {os.getpid()}:
        with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
            ticks[pid] = sum(map(int, stat.read().rpartition(b")")[2].split()[11:15]))
    return ticks


@contextmanager
def paused_below(parent: int) -> Iterator[None]:
    """Stops the descendants of a process for the length of the block."""
    stopped: Found = {}
    deadline = time.monotonic() + TERM_GRACE_SECONDS
    try:
        while time.monotonic() < deadline:
            were_still = all(map(_is_still, stopped))
            found = _families(_table(), [parent])
            found.pop(parent, None)
            if were_still and found.keys() <= stopped.keys():
                break
            stopped.update(found)
            for pid, started in found.items():
                _signal(pid, started, signal.SIGSTOP)
        yield
    finally:
        for pid, started in stopped.items():
            _signal(pid, started, signal.SIGCONT)


def _is_still(pid: int) -> bool:
    """Whether none of its threads can go on. One that waits for a stopped child of `vfork` is in state D."""
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/stat", "rb") as stat:
                if stat.read().rpartition(b")")[2][1:2] in (b"R", b"S"):
                    return False
    return True


def end_descendants(reap: Callable[[], None]) -> list[int]:
    """For the launcher. Returns the processes that could not be ended."""

    def find() -> Found:
        reap()
        # A scan can miss a process that keeps forking and exiting. The kernel's list of children cannot.
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return {}
        found = _families(_table(), [os.getpid()])
        del found[os.getpid()]
        return found or {os.getpid(): -1}

    return _end_all(find)


def sweep(nonce: str, worker: Process | None, variable: str = "") -> list[int]:
    """For a run whose launcher is gone: ends what carries its marker, in any variable or the named one."""
    if len(nonce) < 16:
        # From a damaged record, and so short that a stranger's environment could hold it.
        return []
    marker = f"{variable}={nonce}\0".encode()
    known: Found = {}

    def find() -> Found:
        table = _table()
        roots = []
        for pid, (_, start) in table.items():
            if known.get(pid) == start or marker in environment_of(pid):
                roots.append(pid)
        if worker is not None and is_alive(worker):
            roots.append(worker.pid)
        found = _families(table, roots)
        found.pop(os.getpid(), None)
        known.update(found)
        return found

    return _end_all(find)


def _table() -> dict[int, tuple[int, int]]:
    """The parent and the start time of every live process."""
    table = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if entry := parent_and_start(pid):
            table[pid] = entry
    return table


def _families(table: dict[int, tuple[int, int]], roots: Iterable[int]) -> Found:
    """The roots and all their descendants."""
    children: dict[int, list[int]] = {}
    for pid, (parent, _) in table.items():
        children.setdefault(parent, []).append(pid)
    found: Found = {}
    queue = [pid for pid in roots if pid in table]
    while queue:
        pid = queue.pop()
        found[pid] = table[pid][1]
        queue += (child for child in children.get(pid, []) if child not in found)
    return found


def _end_all(find: Callable[[], Found]) -> list[int]:
    """Asks each process to end, and then kills it. Returns those that are left."""
    began = time.monotonic()
    warned = set()
    while (found := find()) and (waited := time.monotonic() - began) < GIVE_UP_SECONDS:
        for pid, started in found.items():
            if waited >= TERM_GRACE_SECONDS:
                _signal(pid, started, signal.SIGKILL)
            elif pid not in warned:
                warned.add(pid)
                _signal(pid, started, signal.SIGTERM)
        time.sleep(min(0.002 + waited / 4, 0.05))
    return sorted(found)


def _signal(pid: int, started: int, number: int) -> None:
    entry = parent_and_start(pid)
    if entry and entry[1] == started:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)

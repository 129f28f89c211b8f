"""Landlock closes what read-only mounts leave open: FIFOs, devices, sockets, signals, tracing and mounting."""

import os
import stat

from csa.sandbox import kernel

# The first ABI refuses every rename between two folders, which breaks ordinary tools.
OLDEST_ABI = 2
TRUNCATE_ABI = 3
SIGNAL_ABI = 6
SOCKET_ABI = 9

WRITE_FILE = 1 << 1
CHANGE_ENTRIES = sum(1 << bit for bit in (4, 5, 7, 8, 9, 10, 12, 13))
MAKE_DEVICES = 1 << 6 | 1 << 11
TRUNCATE = 1 << 14
CONNECT = 1 << 16
WRITE = WRITE_FILE | TRUNCATE | CHANGE_ENTRIES
FILE_RIGHTS = WRITE_FILE | TRUNCATE | CONNECT
ABSTRACT_SOCKETS, SIGNALS = 1, 2

ASK_VERSION = 1
RULE_PATH_BENEATH = 1
PR_SET_NO_NEW_PRIVS = 38


def abi_version() -> int:
    """The kernel's version of Landlock, or 0 where it has none or has it switched off."""
    try:
        return kernel.call("syscall", kernel.LANDLOCK_CREATE_RULESET, None, 0, ASK_VERSION)
    except OSError:
        return 0


def restrict(abi: int, grants: list[tuple[int, int]], scopes: int) -> None:
    """Leaves this process and its descendants only the granted rights, each below an open file or folder.

    `scopes` are the kinds of thing that they may then reach only among themselves.
    """
    handled = WRITE_FILE | CHANGE_ENTRIES | MAKE_DEVICES
    if abi >= TRUNCATE_ABI:
        handled |= TRUNCATE
    if abi >= SOCKET_ABI:
        handled |= CONNECT
    if abi < SIGNAL_ABI:
        scopes = 0
    request = kernel.pack("3Q", handled, 0, scopes)
    ruleset = kernel.call("syscall", kernel.LANDLOCK_CREATE_RULESET, request, len(request), 0)
    for fd, rights in grants:
        if rights & handled:
            _grant(ruleset, fd, rights & handled)
    _grant_own_output(ruleset, (WRITE_FILE | TRUNCATE) & handled)
    kernel.call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    kernel.call("syscall", kernel.LANDLOCK_RESTRICT_SELF, ruleset, 0)


def _grant(ruleset: int, fd: int, rights: int) -> None:
    if not stat.S_ISDIR(os.fstat(fd).st_mode):
        rights &= FILE_RIGHTS
    kernel.call("syscall", kernel.LANDLOCK_ADD_RULE, ruleset, RULE_PATH_BENEATH, kernel.pack("=Qi", rights, fd), 0)


def _grant_own_output(ruleset: int, rights: int) -> None:
    """Lets the command open the files behind its stdout and stderr again, as `> /dev/stderr` does."""
    for fd in (1, 2):
        try:
            _grant(ruleset, fd, rights)
        except OSError:
            pass  # A pipe or a socket takes no rule, and needs none.

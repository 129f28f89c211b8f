"""Closes vsock, which no namespace covers. It leads to a virtual machine's host, and on WSL starts Windows programs."""

import errno
import os

from csa.sandbox import kernel
from csa.sandbox.kernel import JUMP_IF_EQUAL, KEEP_BITS, LOAD_WORD, RETURN

AF_VSOCK = 40
PR_SET_SECCOMP, MODE_FILTER = 22, 2
ALLOW, FAIL_WITH = 0x7FFF0000, 0x50000
# Offsets in what the filter is given.
NUMBER, ARCHITECTURE, FIRST_ARGUMENT = 0, 4, 16
# The number of `socket` for each architecture that a machine runs, by the kernel's code for it.
SOCKET_CALLS = {
    "x86_64": {0xC000003E: 41, 0x40000003: 359},
    "aarch64": {0xC00000B7: 198, 0x40000028: 281},
}
X32_BIT = 0x40000000
I386, SOCKETCALL, IO_URING_SETUP = 0x40000003, 102, 425


def close_vsock(*, thoroughly: bool) -> None:
    """`thoroughly` also refuses the calls that can make a socket without showing its family, at a cost to others."""
    program = []
    for architecture, socket_call in SOCKET_CALLS.get(os.uname().machine, {}).items():
        unseen = []
        if thoroughly:
            unseen.append(IO_URING_SETUP)
        if thoroughly and architecture == I386:
            unseen.append(SOCKETCALL)
        rules = _rules(socket_call, unseen)
        program += [(LOAD_WORD, 0, 0, ARCHITECTURE), (JUMP_IF_EQUAL, 0, len(rules), architecture), *rules]
    program.append((RETURN, 0, 0, ALLOW))
    instructions, request = kernel.bpf_program(program)
    kernel.call("prctl", PR_SET_SECCOMP, MODE_FILTER, request, 0, 0)
    del instructions


def _rules(socket_call: int, unseen: list[int]) -> list[tuple[int, int, int, int]]:
    rules = [(LOAD_WORD, 0, 0, NUMBER), (KEEP_BITS, 0, 0, 0xFFFFFFFF ^ X32_BIT)]
    for number in unseen:
        rules += [(JUMP_IF_EQUAL, 0, 1, number), (RETURN, 0, 0, FAIL_WITH | errno.ENOSYS)]
    return [
        *rules,
        (JUMP_IF_EQUAL, 0, 3, socket_call),
        (LOAD_WORD, 0, 0, FIRST_ARGUMENT),
        (JUMP_IF_EQUAL, 0, 1, AF_VSOCK),
        (RETURN, 0, 0, FAIL_WITH | errno.EPERM),
        (RETURN, 0, 0, ALLOW),
    ]

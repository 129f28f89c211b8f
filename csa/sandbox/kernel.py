"""System calls that the standard library does not wrap. Their numbers are the same on x86_64 and aarch64."""

# The C halves of `ctypes` and `struct`. The Python halves would add a tenth to the cost of every command.
import _ctypes
import _struct
import os

OPEN_TREE, MOVE_MOUNT, MOUNT_SETATTR = 428, 429, 442
LANDLOCK_CREATE_RULESET, LANDLOCK_ADD_RULE, LANDLOCK_RESTRICT_SELF = 444, 445, 446

AT_FDCWD = -100
AT_SYMLINK_NOFOLLOW, AT_NO_AUTOMOUNT, AT_EMPTY_PATH, AT_RECURSIVE = 0x100, 0x800, 0x1000, 0x8000
OPEN_TREE_CLONE = 1
MOVE_MOUNT_F_EMPTY_PATH = 4
MS_NOSUID, MS_PRIVATE = 2, 1 << 18
READ_ONLY, NO_DEVICES = 1, 4
# Instructions of classic BPF.
LOAD_WORD, LOAD_HALF, LOAD_BYTE, KEEP_BITS, JUMP_IF_EQUAL, JUMP_IF_ANY, RETURN = 0x20, 0x28, 0x30, 0x54, 0x15, 0x45, 6

pack = _struct.pack


class _Long(_ctypes._SimpleCData):  # type: ignore[type-arg]
    """What `ctypes` calls `c_long`."""

    _type_ = "l"


class _Function(_ctypes.CFuncPtr):
    """A C function that returns an int and sets errno."""

    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO


_LIBC = _ctypes.dlopen(None, os.RTLD_LOCAL)  # type: ignore[arg-type]


def call(function: str, *arguments: int | bytes | None, path: str | None = None) -> int:
    """Calls into the C library, and raises OSError on failure."""
    widened: list[object] = []
    for value in arguments:
        if isinstance(value, int):
            # Variadic functions read whole registers, which a C int would only half fill.
            widened.append(_Long(value))
        else:
            widened.append(value)
    result: int = _Function(_ctypes.dlsym(_LIBC, function))(*widened)
    if result < 0:
        code = _ctypes.get_errno()
        raise OSError(code, os.strerror(code), path)
    return result


def clone_mount(path: str, folder_fd: int = AT_FDCWD) -> int:
    """A detached copy of the mounts at and below `path`. A link is copied, not followed."""
    flags = OPEN_TREE_CLONE | os.O_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT
    return call("syscall", OPEN_TREE, folder_fd, os.fsencode(path), flags, path=path)


def attach_mount(mount_fd: int, path: str) -> None:
    call("syscall", MOVE_MOUNT, mount_fd, b"", AT_FDCWD, os.fsencode(path), MOVE_MOUNT_F_EMPTY_PATH, path=path)


def restrict_mount(path: str, attributes: int, folder_fd: int = AT_FDCWD, *, recursive: bool = True) -> None:
    """Adds attributes to a mount, and stops mounts made elsewhere from appearing below it."""
    request = pack("4Q", attributes, 0, MS_PRIVATE, 0)
    flags = AT_EMPTY_PATH
    if recursive:
        flags |= AT_RECURSIVE
    call("syscall", MOUNT_SETATTR, folder_fd, os.fsencode(path), flags, request, len(request), path=path)


def make_writable(path: str) -> None:
    """Undoes `restrict_mount` for one mount, and not for those below it."""
    request = pack("4Q", 0, READ_ONLY, 0, 0)
    call("syscall", MOUNT_SETATTR, AT_FDCWD, os.fsencode(path), AT_SYMLINK_NOFOLLOW, request, len(request), path=path)


def bpf_program(instructions: list[tuple[int, int, int, int]]) -> tuple[object, bytes]:
    """Each instruction is a code, how many to skip if it holds and if not, and a value.

    Returns the memory that holds them, which has to outlive the call, and the argument that points to it.
    """
    code = b"".join(pack("HBBI", *instruction) for instruction in instructions)
    words = memoryview(code).cast("l")
    memory = (_Long * len(words))(*words)
    return memory, pack("HP", len(instructions), _ctypes.addressof(memory))


def mount_new(kind: str, path: str, options: str) -> None:
    call("mount", kind.encode(), os.fsencode(path), kind.encode(), MS_NOSUID, options.encode(), path=path)

"""A command's view of the file system: all of it read-only, then one layer for each exception."""

import os
import stat

from csa.sandbox import kernel, landlock
from csa.sandbox.overlay import mount_layer, show_at
from csa.sandbox.spec import SandboxSpec, below, within

DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"]
DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}
SEALED = kernel.READ_ONLY | kernel.NO_DEVICES


class SandboxMounts:
    """Builds the view in the current mount namespace. `grants` is then what Landlock has to allow in it."""

    def __init__(self, spec: SandboxSpec) -> None:
        self.spec = spec
        self.grants: list[tuple[int, int]] = []
        self._needed = [*spec.visible, *spec.writable]
        self._copies: dict[str, int] = {}
        self._sealed_copies: dict[str, int] = {}

    def build(self) -> None:
        spec = self.spec
        kernel.restrict_mount("/", 0)
        for path in (*DEVICES, *spec.writable, *filter(None, [spec.private_tmp])):
            self._copy_while_writable(path)
        if spec.layer is not None and not spec.opens(spec.tree):
            self._prepare_layer(spec.layer)
        kernel.restrict_mount("/", SEALED)
        # A mount point cannot be renamed even when another mount covers it. So the writable copies, which lack
        # these mounts, are pinned without gaining a boundary that renames could not cross.
        for path in filter(self._exists, spec.pinned):
            _bind_read_only(path, path)
        layers = [
            *((path, self._open) for path in (*DEVICES, *spec.writable) if path in self._copies),
            *((path, self._seal) for path in spec.read_only),
            *((path, self._freeze) for path in spec.frozen),
            *((path, self._curtain) for path in spec.curtained),
            *((path, self._hide) for path in spec.hidden),
            *([("/tmp", self._replace_tmp)] if spec.private_tmp else []),
            ("/dev", self._replace_devices),
        ]
        for path, add_layer in sorted(layers, key=lambda layer: layer[0].count("/")):
            if self._exists(path):
                add_layer(path)
        if spec.mirror is not None:
            show_at(spec.mirror, spec.tree)

    def _prepare_layer(self, layer: str) -> None:
        """Makes the whole tree writable in appearance. Where the kernel cannot, it stays read-only."""
        spec = self.spec
        work = f"{layer}/work/{os.urandom(8).hex()}"
        try:
            mount_layer(work, [spec.bare_tree], f"{layer}/upper", work)
        except OSError:
            return
        self._copies[spec.tree] = kernel.clone_mount(work)
        kernel.restrict_mount("", kernel.NO_DEVICES, self._copies[spec.tree])
        spec.writable.insert(0, spec.tree)
        # The layer has none of the mounts in the tree, such as a view's way to the git folder.
        for path in spec.read_only:
            if below(spec.tree, path) and self._exists(path):
                self._sealed_copies[path] = kernel.clone_mount(path)

    def _exists(self, path: str) -> bool:
        try:
            os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        except PermissionError:
            if self.spec.opens(path):
                raise  # The command could restore the permission, and find the path unguarded.
            return False
        return True

    def _copy_while_writable(self, path: str) -> None:
        """Skips a path that is missing or now leads through a link, which would open some other place."""
        try:
            fd = os.open(path, os.O_PATH)
        except OSError:
            return
        if os.readlink(f"/proc/self/fd/{fd}") == path:
            copy = self._copies[path] = kernel.clone_mount("", fd)
            # A device takes writes on a read-only mount too, where its mode and owner are safe.
            is_device = stat.S_ISCHR(os.fstat(fd).st_mode)
            kernel.restrict_mount("", kernel.READ_ONLY if is_device else kernel.NO_DEVICES, copy)
        os.close(fd)

    def _open(self, path: str) -> None:
        kernel.attach_mount(self._copies[path], path)
        self.grants.append((self._copies[path], landlock.WRITE | landlock.CONNECT))

    def _seal(self, path: str) -> None:
        if path in self._sealed_copies:
            _attach_read_only(self._sealed_copies[path], path)
        elif self.spec.opens(path):
            _bind_read_only(path, path)

    def _freeze(self, folder: str) -> None:
        """A mount that hides a file is lost when the file is replaced, as a login is at each refresh."""
        if not (os.path.isdir(folder) and os.access(folder, os.R_OK | os.X_OK)):
            return
        names = os.listdir(folder)
        files = [name for name in names if (path := f"{folder}/{name}") in self.spec.hidden and os.path.isfile(path)]
        _replace_folder(folder, [name for name in names if name not in files])
        for name in files:
            os.mknod(f"{folder}/{name}")  # Stands in for the file, and is hidden in its turn.
        kernel.restrict_mount(folder, SEALED, recursive=False)

    def _curtain(self, folder: str) -> None:
        _replace_folder(folder, self._needed_below(folder))
        kernel.restrict_mount(folder, SEALED, recursive=False)

    def _hide(self, path: str) -> None:
        if os.path.isdir(path):
            self._curtain(path)
        else:
            # Not even root can open a device on a mount that allows none.
            _bind_read_only("/dev/null", path)

    def _replace_tmp(self, folder: str) -> None:
        copy = self._copies[self.spec.private_tmp or folder]
        # Commands write here, so a deeper mount point could be reached through a link of theirs.
        names = sorted({name.partition("/")[0] for name in self._needed_below(folder)})
        original = os.open(folder, os.O_PATH)
        kernel.attach_mount(copy, folder)
        _carry_over(original, folder, names)
        self.grants.append((copy, landlock.WRITE))

    def _replace_devices(self, folder: str) -> None:
        names = [name for name in self._needed_below(folder) if not name.startswith("pts/")]
        original = os.open(folder, os.O_PATH)
        kernel.mount_new("tmpfs", folder, "mode=755")
        for name, kind, options in (("shm", "tmpfs", "mode=1777"), ("pts", "devpts", "newinstance,ptmxmode=666")):
            os.mkdir(f"{folder}/{name}")
            kernel.mount_new(kind, f"{folder}/{name}", options)
            self.grants.append((os.open(f"{folder}/{name}", os.O_PATH), landlock.WRITE))
        _carry_over(original, folder, [*map(os.path.basename, DEVICES), *names])
        for name, target in DEVICE_LINKS.items():
            os.symlink(target, f"{folder}/{name}")
        kernel.restrict_mount(folder, kernel.READ_ONLY, recursive=False)

    def _needed_below(self, folder: str) -> list[str]:
        outermost: list[str] = []
        for path in sorted(self._needed):
            if below(folder, path) and not within(outermost, path):
                outermost.append(path)
        return [path[len(folder) + 1 :] for path in outermost]


def _bind_read_only(source: str, target: str) -> None:
    _attach_read_only(kernel.clone_mount(source), target)


def _attach_read_only(copy: int, target: str) -> None:
    kernel.restrict_mount("", SEALED, copy)
    kernel.attach_mount(copy, target)
    os.close(copy)


def _replace_folder(folder: str, names: list[str]) -> None:
    original = os.open(folder, os.O_PATH)
    kernel.mount_new("tmpfs", folder, f"mode={stat.S_IMODE(os.fstat(original).st_mode):o}")
    _carry_over(original, folder, names)


def _carry_over(original: int, folder: str, names: list[str]) -> None:
    """Shows entries of a folder that was just covered, read-only, in what covers it."""
    for name in names:
        try:
            copy = kernel.clone_mount(name, original)
            is_folder = stat.S_ISDIR(os.fstat(copy).st_mode)
        except OSError:
            continue  # Missing or unreachable, and leaving it out opens nothing.
        target = f"{folder}/{name}"
        os.makedirs(os.path.dirname(target), exist_ok=True)
        try:
            os.mkdir(target) if is_folder else os.mknod(target)
        except FileExistsError:
            pass  # The private /tmp keeps its mount points from one command to the next.
        _attach_read_only(copy, target)
    os.close(original)

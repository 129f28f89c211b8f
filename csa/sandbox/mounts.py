"""What a command sees of the file system: all of it read-only, and then one mount for each exception."""

import os
import stat

from csa.sandbox import kernel, landlock
from csa.sandbox.mount_steps import attach, bind, carry_over, cover, mount_overlay, show_at
from csa.sandbox.spec import SandboxSpec, below, outermost

DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"]
DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}
# Each holds a descriptor open.
MAX_GRANTS = 500
SEALED = kernel.READ_ONLY | kernel.NO_DEVICES


class SandboxMounts:
    """Makes a command's mounts in the current mount namespace."""

    def __init__(self, spec: SandboxSpec) -> None:
        self.spec = spec
        # What Landlock has to allow once `build` has run: an open file or folder, and the rights below it.
        self.grants: list[tuple[int, int]] = []
        self._needed = [*spec.visible, *spec.writable, *spec.caches]
        # Detached mounts by path: those to be written, and the read-only ones that the layer would cover.
        self._copies: dict[str, int] = {}
        self._sealed_copies: dict[str, int] = {}

    def build(self) -> None:
        spec = self.spec
        kernel.restrict_mount("/", 0)
        for path in (*DEVICES, *spec.writable):
            # The kernel drops a view's overlay when the user removes the folder beneath it.
            if path not in spec.environments or os.path.ismount(path):
                self._copy_while_writable(path)
        if spec.private_tmp:
            self._copy_while_writable(spec.private_tmp)
        if spec.layer is not None:
            self._prepare_layer(spec.layer)
        # A link notes that it was followed only on a writable mount.
        decoys = {path: kernel.clone_mount(link) for path, link in spec.decoys.items()}
        kernel.restrict_mount("/", SEALED)
        # A mount point cannot be renamed even when another mount covers it. So the writable copies, which lack
        # these mounts, are pinned without gaining a boundary that renames could not cross.
        for path in filter(self._exists, spec.pinned):
            bind(path, path, SEALED)
        self._add_exceptions()
        for path, decoy in decoys.items():
            self._close_socket(path, decoy)
        if spec.users_path is not None:
            show_at(spec.users_path, spec.tree, spec.users_runs)

    def _add_exceptions(self) -> None:
        """Mounts the outermost first, so that the deeper of two decides. On one path, the later kind here does."""
        spec = self.spec
        exceptions = [(path, self._open) for path in (*DEVICES, *spec.writable) if path in self._copies]
        exceptions += [(path, self._open_cache) for path in spec.caches]
        exceptions += [(path, self._seal) for path in spec.read_only]
        exceptions += [(path, self._freeze) for path in spec.frozen]
        exceptions += [(path, self._empty) for path in spec.emptied]
        exceptions += [(path, self._hide) for path in spec.hidden]
        if spec.private_tmp:
            exceptions.append(("/tmp", self._replace_tmp))
        exceptions.append(("/dev", self._replace_devices))
        exceptions.sort(key=lambda exception: exception[0].count("/"))
        for path, mount in exceptions:
            if self._exists(path):
                mount(path)

    def _prepare_layer(self, layer: str) -> None:
        """Makes the whole tree writable in appearance."""
        spec = self.spec
        work = f"{layer}/work/{os.urandom(8).hex()}"
        try:
            mount_overlay(work, [spec.bare_tree], f"{layer}/upper", work)
        except OSError:
            return  # As on a full disk. The tree stays read-only.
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
        """Keeps a writable copy of a path, unless it is missing or now leads through a link to some other place."""
        try:
            fd = os.open(path, os.O_PATH)
        except OSError:
            return
        if os.readlink(f"/proc/self/fd/{fd}") == path:
            copy = self._copies[path] = kernel.clone_mount("", fd)
            if stat.S_ISCHR(os.fstat(fd).st_mode):
                # A device takes writes on a read-only mount too, where its mode and owner are safe.
                kernel.restrict_mount("", kernel.READ_ONLY, copy)
            else:
                kernel.restrict_mount("", kernel.NO_DEVICES, copy)
        os.close(fd)

    def _open(self, path: str, /) -> None:
        kernel.attach_mount(self._copies[path], path)
        self.grants.append((self._copies[path], landlock.WRITE | landlock.CONNECT))

    def _open_cache(self, folder: str, /) -> None:
        if os.path.ismount(folder):
            kernel.make_writable(folder)
            self.grants.append((os.open(folder, os.O_PATH), landlock.WRITE))

    def _close_socket(self, path: str, decoy: int) -> None:
        try:
            is_in_sight = stat.S_ISSOCK(os.lstat(path).st_mode)
        except OSError:
            return
        if is_in_sight:
            attach(decoy, path)

    def _seal(self, path: str, /) -> None:
        if path in self._sealed_copies:
            attach(self._sealed_copies.pop(path), path, SEALED)
        elif self.spec.opens(path):
            bind(path, path, SEALED)

    def _freeze(self, folder: str, /) -> None:
        """Fixes the entries. A mount that hides a file is lost when the file is replaced, as a login often is."""
        if not (os.path.isdir(folder) and os.access(folder, os.R_OK | os.X_OK)):
            return
        kept, secrets = [], []
        for name in os.listdir(folder):
            path = f"{folder}/{name}"
            if path in self.spec.hidden and os.path.isfile(path):
                secrets.append(path)
            else:
                kept.append(name)
        cover(folder, kept, SEALED)
        for path in secrets:
            os.mknod(path)  # Stands in for the file, and is hidden in its turn.
        kernel.restrict_mount(folder, SEALED, recursive=False)

    def _empty(self, folder: str, /) -> None:
        cover(folder, self._needed_below(folder), SEALED)
        if folder.endswith("/.agent-runs"):
            _pose_as_repository(folder)
        kernel.restrict_mount(folder, SEALED, recursive=False)

    def _hide(self, path: str, /) -> None:
        if os.path.isdir(path):
            self._empty(path)
        else:
            # Not even root can open a device on a mount that allows none.
            bind("/dev/null", path, SEALED)

    def _replace_tmp(self, folder: str, /) -> None:
        copy = self._copies[self.spec.private_tmp or folder]
        # Commands write here, so a deeper mount point could be reached through a link of theirs.
        names = sorted({name.partition("/")[0] for name in self._needed_below(folder)})
        original = os.open(folder, os.O_PATH)
        kernel.attach_mount(copy, folder)
        self._allow_earlier_sockets(folder, names)
        carry_over(original, folder, names, SEALED)
        self.grants.append((copy, landlock.WRITE))

    def _allow_earlier_sockets(self, folder: str, real_names: list[str]) -> None:
        """For those that earlier commands have made. A rule on the folder would cover the real entries too."""
        for name in set(os.listdir(folder)).difference(real_names):
            try:
                entry = os.open(f"{folder}/{name}", os.O_PATH | os.O_NOFOLLOW)
            except FileNotFoundError:
                continue
            mode = os.fstat(entry).st_mode
            if (stat.S_ISDIR(mode) or stat.S_ISSOCK(mode)) and len(self.grants) < MAX_GRANTS:
                self.grants.append((entry, landlock.CONNECT))
            else:
                os.close(entry)

    def _replace_devices(self, folder: str, /) -> None:
        names = [name for name in self._needed_below(folder) if not name.startswith("pts/")]
        original = os.open(folder, os.O_PATH)
        kernel.mount_new("tmpfs", folder, "mode=755")
        for name, kind, options in (("shm", "tmpfs", "mode=1777"), ("pts", "devpts", "newinstance,ptmxmode=666")):
            os.mkdir(f"{folder}/{name}")
            kernel.mount_new(kind, f"{folder}/{name}", options)
            self.grants.append((os.open(f"{folder}/{name}", os.O_PATH), landlock.WRITE))
        carry_over(original, folder, [*map(os.path.basename, DEVICES), *names], SEALED)
        for name, target in DEVICE_LINKS.items():
            os.symlink(target, f"{folder}/{name}")
        kernel.restrict_mount(folder, kernel.READ_ONLY, recursive=False)

    def _needed_below(self, folder: str) -> list[str]:
        """The outermost paths in `folder` that have to stay in sight, relative to it."""
        needed = [path for path in self._needed if below(folder, path)]
        return [path[len(folder) + 1 :] for path in outermost(needed)]


def _pose_as_repository(folder: str) -> None:
    """`git clean -x` then passes the folder by, where it would fail to remove it."""
    for name in ("objects", "refs"):
        os.makedirs(f"{folder}/.git/{name}", exist_ok=True)
    with open(f"{folder}/.git/HEAD", "wb") as head:
        head.write(b"ref: refs/heads/main\n")

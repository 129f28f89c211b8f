"""Copy-on-write caches, by one rule: whatever is hidden in the home folder, whether or not it exists yet.

One overlay covers the whole home folder, so that a tool can start a hidden folder of its own. The other entries are
mounted again on top of it, and so stay read-only.
"""

import os
import stat
from contextlib import suppress
from hashlib import sha256

from csa.sandbox import kernel
from csa.sandbox.aliases import MountTable
from csa.sandbox.mount_steps import attach, bind, mount_overlay
from csa.sandbox.spec import below, outermost, within
from csa.system.files import is_folder, names_in
from csa.types.record import Record

# Go's is the one that is not hidden.
UNHIDDEN_CACHE = "go"
# Where `pip install --user` and its like put programs and libraries.
USERS_PREFIX = ".local"
# Of a link beside each layer, to the folder that it lies on.
ORIGIN_SUFFIX = ".of"


class CachePlan(Record):
    """Paths are absolute and free of links."""

    home: str
    # The home folder, and the caches that a link or a variable puts elsewhere.
    folders: list[str]
    # Holds what is written, for as long as the sandbox lasts.
    store: str
    secrets: list[str]
    # Shown as they really are, for the rest of the sandbox to open or guard.
    passed_through: list[str]
    # Installed programs stay read-only. Otherwise a pass could rest on one that the user will not have.
    installations: list[str]


def is_cache(name: str) -> bool:
    """Of an entry of the home folder."""
    return name.startswith(".") or name == UNHIDDEN_CACHE


def cache_folders(home: str) -> list[str]:
    folders = [home]
    for name in (".cache", UNHIDDEN_CACHE):
        folders.append(os.path.realpath(f"{home}/{name}"))
    if os.path.isabs(named := os.environ.get("XDG_CACHE_HOME", "")):
        folders.append(os.path.realpath(named))
    return outermost([folder for folder in folders if folder not in ("/", "/tmp") and os.path.isdir(folder)])


def installations(home: str) -> list[str]:
    folders = []
    for programs in (f"{home}/{USERS_PREFIX}/bin", *filter(os.path.isabs, os.get_exec_path())):
        prefix, name = os.path.split(os.path.realpath(programs))
        if name == "bin" and below(home, prefix):
            folders += [f"{prefix}/bin", f"{prefix}/lib"]
    return folders


def written_to(store: str, folder: str) -> str:
    """Where the writes to an overlaid folder are."""
    return f"{store}/{sha256(os.fsencode(folder)).hexdigest()[:16]}"


def layers_in(store: str) -> dict[str, str]:
    """Each folder that has had an overlay, and where the writes to it are."""
    links = [f"{store}/{name}" for name in names_in(store) if name.endswith(ORIGIN_SUFFIX)]
    return {os.readlink(link): link.removesuffix(ORIGIN_SUFFIX) for link in links}


def mount_caches(plan: CachePlan) -> list[str]:
    """Mounts the overlays in this process's namespace. Returns the folders that have one."""
    scratch = f"{plan.store}/work/{os.urandom(8).hex()}"
    os.makedirs(f"{scratch}/masks")
    kernel.mount_new("tmpfs", f"{scratch}/masks", "mode=700")
    mount_points = [mount.point for mount in MountTable().mounts]
    overlaid = []
    folders = list(plan.folders)
    for folder in folders:
        if within([*plan.passed_through, *plan.secrets, *plan.installations], folder):
            continue
        inner = [point for point in mount_points if below(folder, point)]
        if _overlay(plan, folder, inner, scratch):
            overlaid.append(folder)
        elif inner:
            # The kernel refuses a folder that has one of the machine's mounts in it.
            folders += _caches_in(folder, plan.home)
    return overlaid


def _caches_in(folder: str, home: str) -> list[str]:
    paths = [f"{folder}/{name}" for name in names_in(folder) if folder != home or is_cache(name)]
    return list(filter(is_folder, paths))


def _overlay(plan: CachePlan, folder: str, mount_points: list[str], scratch: str) -> bool:
    own = os.path.basename(written_to(plan.store, folder))
    mask = f"{scratch}/masks/{own}"
    read_only = _make_mask(plan, folder, mask)
    copies = {}
    for path in outermost([path for path in (*plan.passed_through, *mount_points) if below(folder, path)]):
        if os.path.lexists(path) and not within(plan.secrets, path):
            copies[path] = kernel.clone_mount(path)
    try:
        mount_overlay(folder, [mask, folder], written_to(plan.store, folder), f"{scratch}/{own}")
    except OSError:
        for copy in copies.values():
            os.close(copy)
        return False
    with suppress(FileExistsError):
        os.symlink(folder, written_to(plan.store, folder) + ORIGIN_SUFFIX)
    # Only the overlay's own mount is made writable, so a mount of any kind protects a path.
    for path in outermost(read_only):
        if os.path.lexists(path):
            bind(path, path)
    for path, copy in copies.items():
        if os.path.lexists(path):
            attach(copy, path)
        else:
            os.close(copy)
    return True


def _make_mask(plan: CachePlan, folder: str, mask: str) -> list[str]:
    """Makes a layer that hides the secrets, also those that are yet to be made. Returns what is to be read-only."""
    os.mkdir(mask)
    read_only = [path for path in plan.installations if below(folder, path) and os.path.realpath(path) == path]
    for path in read_only:
        if not os.path.lexists(path):
            os.makedirs(mask + path.removeprefix(folder), exist_ok=True)
    for secret in outermost([path for path in plan.secrets if below(folder, path)]):
        _hide(folder, mask, secret[len(folder) + 1 :].split("/"))
    if folder == plan.home:
        read_only += [f"{folder}/{name}" for name in names_in(folder) if not is_cache(name)]
    return read_only


def _hide(folder: str, mask: str, names: list[str]) -> None:
    """Puts a whiteout on a path, or on the first folder on the way to it that is missing."""
    for depth, name in enumerate(names, 1):
        folder, mask = f"{folder}/{name}", f"{mask}/{name}"
        if depth < len(names) and (is_folder(folder) or is_folder(mask)):
            os.makedirs(mask, exist_ok=True)
            continue
        if not os.path.lexists(mask):
            os.mknod(mask, stat.S_IFCHR)
        return

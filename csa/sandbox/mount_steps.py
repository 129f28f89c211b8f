"""The kinds of mount that both the sandbox and a borrowing view are built from."""

import os
import stat

from csa.sandbox import kernel

# Without `volatile`, each unmount would wait for the whole disk to be synced. It needs an unused work folder.
OVERLAY_OPTIONS = "userxattr,index=off,volatile"


def bind(source: str, target: str, attributes: int = 0) -> None:
    """Shows `source` at `target`."""
    attach(kernel.clone_mount(source), target, attributes)


def attach(copy: int, target: str, attributes: int = 0) -> None:
    """Puts a detached mount at `target`, and closes it."""
    if attributes:
        kernel.restrict_mount("", attributes, copy)
    kernel.attach_mount(copy, target)
    os.close(copy)


def cover(folder: str, keep: list[str], attributes: int = 0) -> None:
    """Puts a folder in memory in the place of this one, with only the entries in `keep`."""
    original = os.open(folder, os.O_PATH)
    mode = stat.S_IMODE(os.fstat(original).st_mode)
    kernel.mount_new("tmpfs", folder, f"mode={mode:o}")
    carry_over(original, folder, keep, attributes)


def carry_over(original: int, folder: str, names: list[str], attributes: int) -> None:
    """Shows entries of a folder that was just covered in what covers it. Closes `original`, the covered one."""
    for name in names:
        try:
            copy = kernel.clone_mount(name, original)
            is_folder = stat.S_ISDIR(os.fstat(copy).st_mode)
        except OSError:
            continue  # Missing or unreachable, and leaving it out opens nothing.
        target = f"{folder}/{name}"
        if "/" in name:
            os.makedirs(os.path.dirname(target), exist_ok=True)
        try:
            if is_folder:
                os.mkdir(target)
            else:
                os.mknod(target)
        except FileExistsError:
            pass  # The private /tmp keeps its mount points from one command to the next.
        attach(copy, target, attributes)
    os.close(original)


def mount_overlay(target: str, lowers: list[str], upper: str, work: str) -> None:
    """Shows `lowers`, the first on top, at `target`. Whatever is written there goes to `upper`."""
    os.makedirs(upper, exist_ok=True)
    os.makedirs(work)
    descriptors = [os.open(path, os.O_PATH) for path in (upper, work, *lowers)]
    # Named by descriptor, since a comma or a colon in a path would split the options.
    upper, work, *lowers = (f"/proc/self/fd/{descriptor}" for descriptor in descriptors)
    options = f"{OVERLAY_OPTIONS},lowerdir={':'.join(lowers)},upperdir={upper},workdir={work}"
    try:
        kernel.mount_new("overlay", target, options)
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def show_at(source: str, tree: str, runs: str) -> None:
    """Makes the path `source` show `tree`. The run records stay at `runs` below it, since `tree` may lie among them."""
    records = kernel.clone_mount(runs)
    bind(tree, source)
    attach(records, runs)

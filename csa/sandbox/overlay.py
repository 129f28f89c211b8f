"""The two mounts that a view and the sandbox share: a copy-on-write layer, and one tree shown at another's path."""

import os

from csa.sandbox import kernel
from csa.scope import RUNS_FOLDER

# Without `volatile`, each unmount would wait for the whole disk to be synced. It needs an unused work folder.
OPTIONS = "userxattr,index=off,volatile"


def mount_layer(target: str, lowers: list[str], upper: str, work: str) -> None:
    """Shows `lowers`, the first on top, at `target`. Whatever is written there goes to `upper`."""
    os.makedirs(upper, exist_ok=True)
    os.makedirs(work)
    descriptors = [os.open(path, os.O_PATH) for path in (upper, work, *lowers)]
    # Named by descriptor, since a comma or a colon in a path would split the options.
    upper, work, *lowers = (f"/proc/self/fd/{descriptor}" for descriptor in descriptors)
    try:
        kernel.mount_new("overlay", target, f"{OPTIONS},lowerdir={':'.join(lowers)},upperdir={upper},workdir={work}")
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def show_at(source: str, tree: str) -> None:
    """Makes the path `source` show `tree`. The run records stay where they were, since `tree` may lie among them."""
    runs = kernel.clone_mount(f"{source}/{RUNS_FOLDER}")
    kernel.attach_mount(kernel.clone_mount(tree), source)
    kernel.attach_mount(runs, f"{source}/{RUNS_FOLDER}")

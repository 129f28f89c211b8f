"""The process that builds a view. It reads a `Blueprint`, mounts, and waits until its namespaces have been opened."""

import json
import os
import stat
import sys

from csa.sandbox import kernel, namespaces
from csa.sandbox.overlay import mount_layer, show_at
from csa.types.record import Record

READY = b"ready"


class Layer(Record):
    """One borrowed folder."""

    real: str
    # Where the task's changes to it are kept.
    store: str
    # Where it appears in the task's tree. None for an environment outside the source tree.
    target: str | None = None


class Blueprint(Record):
    """What a view shows. Paths are absolute and free of links."""

    source: str
    # The task's tree. If it is `source`, the view only hides the other tasks' trees.
    tree: str
    # The folders that hold tasks' trees.
    homes: list[str]
    # The git folder that all worktrees share, and the one of the task's tree.
    common_git: str
    own_git: str
    # A new folder under /run for what only the view has.
    private: str
    layers: list[Layer] = []


def bare_tree(private: str) -> str:
    """Where a view shows the task's tree with nothing mounted in it, as the sandbox needs for a layer of its own."""
    return f"{private}/tree"


def main() -> None:
    blueprint = Blueprint.from_json(json.loads(sys.stdin.buffer.readline()))
    try:
        _build(blueprint)
    except OSError as error:
        sys.exit(str(error))
    os.write(1, READY)
    sys.stdin.buffer.read()
    os._exit(0)


def _build(plan: Blueprint) -> None:
    try:
        namespaces.enter_user_namespace()
        kernel.call("unshare", namespaces.CLONE_NEWNS)
    except OSError as error:
        raise OSError(f"the kernel refuses a user namespace ({error.strerror})") from None
    _guard_other_worktrees(plan)
    if plan.tree != plan.source:
        _make_private_folder(plan.private)
        os.mkdir(bare_tree(plan.private))
        _bind(plan.tree, bare_tree(plan.private))
        _move_git_aside(plan)
        for layer in plan.layers:
            _borrow(layer)
    for home in filter(os.path.isdir, plan.homes):
        own = [os.path.basename(plan.tree)] if os.path.dirname(plan.tree) == home else []
        _cover(home, keep=own)
    if plan.tree != plan.source:
        show_at(plan.source, plan.tree)


def _bind(source: str, target: str) -> None:
    kernel.attach_mount(kernel.clone_mount(source), target)


def _cover(folder: str, keep: list[str]) -> None:
    """Puts a folder in memory in the place of this one, with only the entries in `keep`."""
    original = os.open(folder, os.O_PATH)
    kernel.mount_new("tmpfs", folder, f"mode={stat.S_IMODE(os.fstat(original).st_mode):o}")
    for name in keep:
        try:
            copy = kernel.clone_mount(name, original)
        except FileNotFoundError:
            continue
        if stat.S_ISDIR(os.fstat(copy).st_mode):
            os.mkdir(f"{folder}/{name}")
        else:
            os.mknod(f"{folder}/{name}")
        kernel.attach_mount(copy, f"{folder}/{name}")
        os.close(copy)


def _make_private_folder(path: str) -> None:
    """It will hold the user's real git folder, so it is kept far from anything that a command might remove."""
    parent = os.path.dirname(path)
    _cover(parent, keep=os.listdir(parent))
    os.mkdir(path)


def _guard_other_worktrees(plan: Blueprint) -> None:
    """They are out of sight, so `git worktree prune` would take them for deleted."""
    registrations = f"{plan.common_git}/worktrees"
    if not os.path.isdir(registrations):
        return
    own = kernel.clone_mount(plan.own_git)
    _bind(registrations, registrations)
    kernel.restrict_mount(registrations, kernel.READ_ONLY)
    if os.path.dirname(plan.own_git) == registrations:
        kernel.attach_mount(own, plan.own_git)


def _move_git_aside(plan: Blueprint) -> None:
    """The git folder is about to be covered with the source tree, so the task's tree gets a new way to it."""
    moved = f"{plan.private}/.git"
    os.mkdir(moved)
    _bind(plan.common_git, moved)
    if os.path.isfile(f"{plan.tree}/.git"):
        pointer = f"{plan.tree}/.git"
        content = os.fsencode(f"gitdir: {moved}/worktrees/{os.path.basename(plan.own_git)}\n")
    else:
        # A review's snapshot is a repository of its own, whose first alternate is the user's.
        pointer = f"{plan.own_git}/objects/info/alternates"
        with open(pointer, "rb") as alternates:
            content = os.fsencode(f"{moved}/objects\n") + b"".join(alternates.readlines()[1:])
    with open(f"{plan.private}/pointer", "wb") as file:
        file.write(content)
    _bind(f"{plan.private}/pointer", pointer)


def _borrow(layer: Layer) -> None:
    """The layer covers the real folder too, so that no path in the view can change it."""
    try:
        mount_layer(layer.real, [f"{layer.store}/links", layer.real], f"{layer.store}/upper", f"{layer.store}/work")
    except OSError as error:
        raise OSError(f"the kernel refuses a copy-on-write layer over {layer.real} ({error.strerror})") from None
    if layer.target is not None:
        _bind(layer.real, layer.target)

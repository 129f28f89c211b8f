"""The process that builds a view. It reads a `Blueprint`, mounts, and waits until its namespaces have been opened."""

import json
import os
import sys

from csa.sandbox import kernel, namespaces
from csa.sandbox.mount_steps import bind, cover, mount_layer, show_at
from csa.scope import RUNS_FOLDER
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
        bind(plan.tree, bare_tree(plan.private))
        _move_git_aside(plan)
        for layer in plan.layers:
            _borrow(layer)
    for home in filter(os.path.isdir, plan.homes):
        if os.path.dirname(plan.tree) == home:
            cover(home, keep=[os.path.basename(plan.tree)])
        else:
            cover(home, keep=[])
    if plan.tree != plan.source:
        show_at(plan.source, plan.tree, f"{plan.source}/{RUNS_FOLDER}")


def _make_private_folder(path: str) -> None:
    """Makes a folder that only the view has. It will hold the real git folder, far from what a command might remove."""
    parent = os.path.dirname(path)
    cover(parent, keep=os.listdir(parent))
    os.mkdir(path)


def _guard_other_worktrees(plan: Blueprint) -> None:
    """Makes their registrations read-only. They are out of sight, so `git worktree prune` would take them for gone."""
    registrations = f"{plan.common_git}/worktrees"
    if not os.path.isdir(registrations):
        return
    own = kernel.clone_mount(plan.own_git)
    bind(registrations, registrations)
    kernel.restrict_mount(registrations, kernel.READ_ONLY)
    if os.path.dirname(plan.own_git) == registrations:
        kernel.attach_mount(own, plan.own_git)


def _move_git_aside(plan: Blueprint) -> None:
    """Gives the task's tree a new way to the git folder, which is about to be covered with the source tree."""
    moved = f"{plan.private}/.git"
    os.mkdir(moved)
    bind(plan.common_git, moved)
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
    bind(f"{plan.private}/pointer", pointer)


def _borrow(layer: Layer) -> None:
    """Puts a layer on a borrowed folder. It covers the real one too, so that no path in the view can change that."""
    try:
        mount_layer(layer.real, [f"{layer.store}/links", layer.real], f"{layer.store}/upper", f"{layer.store}/work")
    except OSError as error:
        raise OSError(f"the kernel refuses a copy-on-write layer over {layer.real} ({error.strerror})") from None
    if layer.target is not None:
        bind(layer.real, layer.target)

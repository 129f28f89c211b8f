"""The mounts that make a view. They are made by a short-lived process, in namespaces of its own."""

import os
import stat
from contextlib import suppress

from csa.sandbox import kernel, namespaces
from csa.sandbox.mount_steps import attach, bind, cover, mount_overlay
from csa.scope import RUNS_FOLDER
from csa.system.files import all_parents, names_in, parents, write_file
from csa.types.record import Record

_REMOUNT = 32


class Loan(Record):
    """What a view shows of the user's tree. Paths are relative to it."""

    # Files, and folders with all that they hold but for what is `left_out`.
    paths: list[str] = []
    left_out: list[str] = []
    # Those of the folders, at any depth, that hold installed packages or a submodule.
    folders: list[str] = []
    # For each submodule, its git folder, relative to the one that all worktrees share.
    submodules: dict[str, str] = {}
    # Git knows nothing of these. What the task puts in one is work like any other.
    empty_folders: list[str] = []

    def submodule_git_folders(self) -> list[str]:
        """The outermost of them. One submodule's may hold another's."""
        folders = set(self.submodules.values())
        return sorted(path for path in folders if folders.isdisjoint(parents(path)))

    def masked_folders(self) -> list[str]:
        """The folders that hold something that is lent, and whose other entries have to be hidden."""
        if not self.paths:
            return []
        return sorted({"", *all_parents(self.paths)})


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
    # A new folder on the tree's file system, for what lasts as long as the view.
    scratch: str
    # None leaves the user's path alone, and lends nothing.
    loan: Loan | None = None
    # The Python environments outside the tree.
    outside: list[str] = []
    # For each of those, and each submodule's git folder, the folder that keeps the task's changes to it.
    stores: dict[str, str] = {}
    # Files of those environments, and of lent ones, to show with another text.
    replaced: dict[str, str] = {}
    # Further folders to show in place of others, by the latter.
    binds: dict[str, str] = {}
    starts_at_own_path: bool = False
    # Whether what is written is thrown away with the view.
    is_trial: bool = False

    @property
    def bare_tree(self) -> str:
        """The task's tree with nothing mounted in it, as the sandbox needs for an overlay of its own."""
        return f"{self.private}/.tree"

    @property
    def moved_git(self) -> str:
        return f"{self.private}/.git"

    def additions(self, folder: str) -> str:
        """The layer that lies right below the task's, and has csa's own files for `folder`."""
        return f"{self.private}/.additions{folder}"

    @property
    def mask(self) -> str:
        return f"{self.private}/.mask"


def build(plan: Blueprint) -> None:
    """Moves this process into a new view."""
    try:
        namespaces.enter_user_namespace()
        kernel.call("unshare", namespaces.CLONE_NEWNS)
    except OSError as error:
        raise OSError(f"the kernel refuses a user namespace ({error.strerror})") from None
    _guard_other_worktrees(plan)
    if plan.tree == plan.source:
        _hide_other_trees(plan)
        return
    _make_private_folder(plan.private)
    for path, text in plan.replaced.items():
        write_file(plan.additions(path), os.fsencode(text))
    _assemble_tree(plan)
    _cover_stored(plan)
    for shown_at, real in plan.binds.items():
        bind(real, shown_at)
    _move_git_aside(plan)
    _hide_other_trees(plan)
    _show_tree(plan)


def refresh(plan: Blueprint, unmasked: list[str]) -> None:
    """In a view whose user has changed things beneath it, hides the `unmasked` names and forgets what was cached."""
    for path in unmasked:
        _hide(plan, path)
    if plan.loan is not None:
        kernel.call("mount", None, os.fsencode(plan.bare_tree), None, _REMOUNT | kernel.MS_NOSUID, None)
    _cover_stored(plan)


def _make_private_folder(path: str) -> None:
    """Makes a folder that only the view has. It will hold the real git folder, far from what a command might remove."""
    parent = os.path.dirname(path)
    cover(parent, keep=os.listdir(parent))
    os.mkdir(path)


def _assemble_tree(plan: Blueprint) -> None:
    os.mkdir(plan.bare_tree)
    if plan.loan is None:
        bind(plan.tree, plan.bare_tree)
    else:
        lowers = _prepare_lowers(plan, plan.loan)
        _overlay(plan, plan.bare_tree, lowers, plan.tree, f"{plan.tree} over {plan.source}")
    if plan.is_trial:
        _overlay(plan, plan.bare_tree, [plan.bare_tree], f"{plan.scratch}/trial", plan.tree)


def _prepare_lowers(plan: Blueprint, loan: Loan) -> list[str]:
    """The layers below the task's tree: csa's own additions, the mask, and the user's tree."""
    additions = plan.additions(plan.source)
    os.makedirs(f"{additions}/{RUNS_FOLDER}")
    for path in loan.empty_folders:
        os.makedirs(f"{additions}/{path}", exist_ok=True)
    for path, git_folder in loan.submodules.items():
        write_file(f"{additions}/{path}/.git", os.fsencode(f"gitdir: {plan.moved_git}/{git_folder}\n"))
    os.mkdir(plan.mask)
    shown = {*loan.paths, *loan.masked_folders()}
    for folder in loan.masked_folders():
        for name in names_in(f"{plan.source}/{folder}"):
            if (path := os.path.join(folder, name)) not in shown:
                _hide(plan, path)
    for path in loan.left_out:
        _hide(plan, path)
    if not loan.paths:
        return [additions]
    return [additions, plan.mask, plan.source]


def _hide(plan: Blueprint, path: str) -> None:
    """A device with the number 0 is a whiteout, which hides its name in the layers below."""
    whiteout = f"{plan.mask}/{path}"
    with suppress(FileExistsError):
        try:
            os.mknod(whiteout, stat.S_IFCHR)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(whiteout))
            os.mknod(whiteout, stat.S_IFCHR)


def _overlay(plan: Blueprint, target: str, lowers: list[str], upper: str, what: str) -> None:
    try:
        mount_overlay(target, lowers, upper, f"{plan.scratch}/work-{os.urandom(4).hex()}")
    except OSError as error:
        raise OSError(f"the kernel refuses an overlay of {what} ({error.strerror})") from None


def _cover_stored(plan: Blueprint) -> None:
    """An install in the task must not change the user's. It is done anew if they remove a folder, and so its mount."""
    for number, (real, store) in enumerate(plan.stores.items()):
        if not os.path.isdir(real) or os.path.ismount(real):
            continue
        os.makedirs(f"{store}/upper", exist_ok=True)
        lowers = [*filter(os.path.isdir, [plan.additions(real)]), real]
        if plan.is_trial:
            _overlay(plan, real, [f"{store}/upper", *lowers], f"{plan.scratch}/outside-{number}", real)
        else:
            # The kernel's work folder has to be on the upper one's file system.
            _overlay(plan.copy(scratch=f"{store}/work"), real, lowers, f"{store}/upper", real)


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
    """Gives the task's tree and its submodules a new way to the git folder, which the view is about to cover."""
    os.mkdir(plan.moved_git)
    bind(plan.common_git, plan.moved_git)
    if plan.loan is None:
        return
    # A submodule's config names its files by the way up from its git folder, which now ends here.
    for name in {path.partition("/")[0] for path in plan.loan.submodules}:
        os.symlink(f"{plan.source}/{name}", f"{plan.private}/{name}")


def _hide_other_trees(plan: Blueprint) -> None:
    """A test runner that starts at the user's path would find them, and those that are added later too."""
    for home in filter(os.path.isdir, plan.homes):
        if os.path.dirname(plan.tree) != home:
            cover(home, keep=[])
        elif not plan.starts_at_own_path:
            cover(home, keep=[os.path.basename(plan.tree)])
        else:
            _hide_each_beside(plan.tree)


def _hide_each_beside(tree: str) -> None:
    """The folder itself stays, since commands may reach it as `..`."""
    for entry in list(os.scandir(os.path.dirname(tree))):
        if entry.path != tree and os.path.lexists(f"{entry.path}/.git") and not entry.is_symlink():
            with suppress(FileNotFoundError):
                cover(entry.path, keep=[])


def _show_tree(plan: Blueprint) -> None:
    """At its own path, and then at the user's, where the run records stay in sight for the agent."""
    bind(plan.bare_tree, plan.tree)
    if plan.loan is None:
        return
    _point_to_moved_git(plan)
    records = kernel.clone_mount(f"{plan.source}/{RUNS_FOLDER}")
    bind(plan.tree, plan.source)
    attach(records, f"{plan.source}/{RUNS_FOLDER}")


def _point_to_moved_git(plan: Blueprint) -> None:
    if os.path.isfile(f"{plan.tree}/.git"):
        pointer = f"{plan.tree}/.git"
        content = os.fsencode(f"gitdir: {plan.moved_git}/worktrees/{os.path.basename(plan.own_git)}\n")
    else:
        # A review's snapshot is a repository of its own, whose first alternate is the user's.
        pointer = f"{plan.own_git}/objects/info/alternates"
        with open(pointer, "rb") as alternates:
            content = os.fsencode(f"{plan.moved_git}/objects\n") + b"".join(alternates.readlines()[1:])
    write_file(f"{plan.private}/.pointer", content)
    bind(f"{plan.private}/.pointer", pointer)

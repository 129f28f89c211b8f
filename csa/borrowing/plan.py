"""Deciding where an attempt's dependencies come from, and refusing a `--verify` that would test the wrong code."""

import os
import re
from collections.abc import Iterator
from hashlib import sha256

from csa.borrowing.folders import dependency_folders, has_room_for, is_environment, missed_extensions
from csa.borrowing.links import Link, LinkFinder, SiblingLinkFinder, active_environments, mentioned_paths, modules_above
from csa.borrowing.mounts import Blueprint, Layer
from csa.borrowing.view import NoView, View, open_view
from csa.changes.byproducts import byproduct_test
from csa.changes.walk import Walker
from csa.errors import Refusal
from csa.git.run import GitError, find_git_dirs
from csa.scope import RUNS_FOLDER, contains
from csa.store.layout import TaskFolder, runs_folder
from csa.system.files import read_regular, remove_tree, write_file
from csa.system.text import some
from csa.types.permission import Kind, PolicyResult
from csa.types.task import Environment, Place, Task

SETUP_FIX = "give the worktree an environment of its own with --setup CMD (such as `uv sync` or `npm ci`)"
_SEARCHING_RUNNER = re.compile(rb'"(jest|vitest)"|"[^"\n]*\b(jest|vitest) [^"\n]*"')


def arrange_environment(folder: TaskFolder, task: Task, program: str) -> View | None:
    """Fills in the attempt's `environment` and warnings, and opens its view if it needs one. Raises `Refusal`.

    It is for a worktree, and for any other task that runs commands.
    """
    if task.place is Place.SHARED:
        return _hide_other_trees(folder, task, program)
    if task.place is Place.WORKTREE and _has_searching_runner(folder, task) and contains(folder.root, folder.own_tree):
        task.attempt.warnings.append(
            "jest and vitest search dot folders, so in your own tree they will also run this worktree's tests. "
            "To keep worktrees elsewhere, set worktree_root in your config."
        )
    if task.attempt.setup is not None:
        task.attempt.environment = Environment("setup")
        return None
    return _Borrower(folder, task, program).arrange()


def users_environments(folder: TaskFolder) -> list[str]:
    """The active Python environments that load the code of one of the user's own trees."""
    finders = LinkFinder(folder.root, ()), SiblingLinkFinder(folder.root, folder.own_tree)
    return [path for path in active_environments() if any(finder.in_folders([path]) for finder in finders)]


def links_after_setup(folder: TaskFolder, task: Task, search_path: str) -> list[str]:
    """What still leads to the user's code from a tree that `--setup` has made ready, for commands with this PATH."""
    tree, globs = folder.own_tree, task.attempt.borrow
    inside = dependency_folders(folder.root, globs, "")
    finder = LinkFinder(folder.root, inside)
    own = [f"{tree}/{name}" for name in dependency_folders(tree, globs, "")]
    mentioned = mentioned_paths(_commands(task), folder.workdir(task), search_path)
    links = _links_from(finder, tree, own) + _links_from(SiblingLinkFinder(folder.root, tree), tree, own)
    has_own_python = any(map(is_environment, own))
    users = [f"{folder.root}/{name}" for name in inside]
    for link in (*finder.in_folders(filter(is_environment, users)), *finder.outside(mentioned)):
        if link.holder is None:
            continue
        if is_environment(link.holder):
            is_reached = any(contains(link.holder, path) for path in mentioned)
        else:
            is_reached = not has_own_python or any(path.startswith(f"{link.holder}/bin/python") for path in mentioned)
        if is_reached:
            links.append(link)
    return [link.path for link in (*links, *_folders_in_verify(finder, folder, task))]


def _folders_in_verify(finder: LinkFinder, folder: TaskFolder, task: Task) -> list[Link]:
    """The folders of the user's code that `--verify` or its script spells out, as in `cd /the/project && make test`."""
    paths = mentioned_paths([task.attempt.verify or ""], folder.workdir(task))
    named = sorted({os.path.realpath(path) for path in paths if finder.is_code(path)})
    return [Link(path) for path in named if os.path.isdir(folder.own_tree + path.removeprefix(folder.root))]


def _links_from(finder: LinkFinder, tree: str, folders: list[str]) -> list[Link]:
    """In the folders that `tree` loads from, and in the packages that it lacks and Node finds above it."""
    links = finder.in_folders(folders)
    for link in finder.in_folders(modules_above(tree)):
        if not os.path.lexists(f"{tree}/node_modules{link.path.removeprefix(link.holder or '')}"):
            links.append(link)
    return links


def put_layers_away(folder: TaskFolder, task: Task) -> list[str]:
    """Ends an attempt's use of its layers. Returns the borrowed folders in which the task changed more than caches."""
    is_cache = byproduct_test(task.attempt.byproducts)
    changed = []
    for name in task.attempt.environment.folders:
        # The kernel's work folder has mode 0, and would stop an `rm -r` of the task.
        remove_tree(f"{_store_of(folder, name)}/work")
        upper = f"{_store_of(folder, name)}/upper"
        if os.path.isdir(upper) and not all(is_cache(f"{name}/{path}") for path in Walker(upper).list_files()):
            changed.append(name)
    return changed


class _Borrower:
    """Finds what one task can borrow, and opens its view.

    The source is always the repository's main tree, since another task's tree holds only borrowed dependencies.
    """

    def __init__(self, folder: TaskFolder, task: Task, program: str) -> None:
        self._folder = folder
        self._task = task
        self._source = folder.root
        self._tree = folder.own_tree
        self._inside = dependency_folders(self._source, task.attempt.borrow, program)
        self._finder = LinkFinder(self._source, self._inside)
        self._mentioned = mentioned_paths(_commands(task), os.path.join(self._source, task.subdir))
        self._links = self._finder.in_folders(f"{self._source}/{name}" for name in self._inside)
        self._outside_links = self._finder.outside(self._mentioned)

    def arrange(self) -> View | None:
        self._check_siblings()
        names = [name for name in self._inside if has_room_for(self._tree, self._source, name)]
        names += self._outside_folders()
        if not (names or self._links or self._outside_links or self._names_the_source()):
            return None
        try:
            _require_allowed(self._task)
            view = self._open(names)
        except NoView as obstacle:
            self._do_without(names, str(obstacle))
            return None
        self._task.attempt.environment = Environment("borrowed", names)
        self._warn_of_copies(names)
        self._warn_of_extensions()
        return view

    def _check_siblings(self) -> None:
        """A worktree of the user's own often shares the main tree's dependencies, and with them its code."""
        folders = [*(f"{self._source}/{name}" for name in self._inside), *active_environments()[:1]]
        found = _links_from(SiblingLinkFinder(self._source, self._tree), self._source, folders)
        if not found:
            return
        links = sorted({link.path.removeprefix(f"{self._source}/") for link in found})
        danger = f"Tests could load another working tree's code instead of the task's, through {some(links, limit=3)}."
        fix = f"use an environment that was installed from {self._source}, or {SETUP_FIX}"
        if self._task.attempt.verify is not None:
            raise Refusal("foreign_environment", f"--verify would prove nothing. {danger}", f"Either {fix}.")
        self._task.attempt.warnings.append(f"{danger} To prevent that, {fix}.")

    def _outside_folders(self) -> list[str]:
        """The active environment and those that lead to the source tree: an install in the task could redirect them."""
        folders = set()
        if active := os.environ.get("VIRTUAL_ENV"):
            folders.add(os.path.realpath(active))
        for link in self._outside_links:
            if link.holder is not None and is_environment(link.holder):
                folders.add(link.holder)
            elif link.holder is not None:
                # Such as /usr/local or ~/.local, the rest of which is none of the task's business.
                folders.update((os.path.dirname(link.path), f"{link.holder}/bin"))
        folders -= {os.path.realpath(f"{self._source}/{name}") for name in self._inside}
        apart = (path for path in folders if not contains(self._source, path) and not contains(path, self._source))
        return sorted(filter(os.path.isdir, apart))

    def _names_the_source(self) -> bool:
        """Whether a command or its script spells out the path of something that the task has its own version of."""
        for path in filter(self._finder.is_code, self._mentioned):
            if os.path.lexists(self._tree + os.path.realpath(path).removeprefix(self._source)):
                return True
        return False

    def _open(self, names: list[str]) -> View:
        if contains(self._source, os.path.realpath(os.path.expanduser("~"))):
            raise NoView("the repository holds the home folder")
        layers = [self._prepare_layer(name) for name in names]
        os.makedirs(f"{self._tree}/{RUNS_FOLDER}", exist_ok=True)
        try:
            return open_view(_blueprint(self._folder, self._tree, layers))
        except NoView:
            # Left behind, an empty .venv or node_modules would look like a broken one.
            for target in filter(None, (layer.target for layer in layers)):
                os.rmdir(target)
            raise

    def _prepare_layer(self, name: str) -> Layer:
        layer = Layer(os.path.realpath(os.path.join(self._source, name)), _store_of(self._folder, name))
        if not os.path.isabs(name):
            layer.target = f"{self._tree}/{name}"
            os.makedirs(layer.target, exist_ok=True)
        remove_tree(f"{layer.store}/work")
        remove_tree(f"{layer.store}/links")
        os.makedirs(f"{layer.store}/links")
        for link in (*self._links, *self._outside_links):
            if link.is_text and contains(layer.real, link.path):
                write_file(f"{layer.store}/links{link.path.removeprefix(layer.real)}", self._retargeted(link))
        return layer

    def _retargeted(self, link: Link) -> bytes:
        """Either path reaches the task's code, but coverage and tracebacks should see the one that commands use."""
        pattern = re.escape(os.fsencode(self._source)) + rb"""(?=[/'"\s]|$)"""
        return re.sub(pattern, lambda _: os.fsencode(self._tree), read_regular(link.path))

    def _warn_of_copies(self, names: list[str]) -> None:
        for name in names:
            if copies := list(self._finder.installed_copies(os.path.join(self._source, name))):
                self._task.attempt.warnings.append(
                    f"{name} holds an installed copy of {some(copies)}, so tests that import it do not see the "
                    "task's changes. Install it with `pip install -e .`."
                )

    def _warn_of_extensions(self) -> None:
        is_editable = any(link.is_text for link in (*self._links, *self._outside_links))
        if is_editable and (missed := missed_extensions(self._source, self._tree)):
            self._task.attempt.warnings.append(
                f"The task's tree lacks {some(missed)}, so tests of compiled code may fail or skip themselves. "
                "Build it in the verify command, or name it in .worktreeinclude."
            )

    def _do_without(self, names: list[str], obstacle: str) -> None:
        attempt = self._task.attempt
        lead = f"Nothing is borrowed, because {obstacle}."
        found = (*self._links, *self._outside_links, *_folders_in_verify(self._finder, self._folder, self._task))
        links = [link.path.removeprefix(f"{self._source}/") for link in found]
        danger = f"Tests could load your own tree's code instead of the task's, through {some(links, limit=3)}."
        if links and attempt.verify is not None:
            hint = f"Either {SETUP_FIX}, or run without --worktree, or let csa borrow: `csa doctor` says if it can."
            if not (self._links or self._outside_links):
                hint = "Use relative paths in --verify and its script."
            raise Refusal("foreign_environment", f"--verify would prove nothing. {lead} {danger}", hint)
        if links:
            attempt.warnings.append(f"{lead} {danger} To prevent that, {SETUP_FIX}.")
        elif self._names_the_source():
            attempt.warnings.append(f"{lead} A command names {self._source}, and reaches your own files there.")
        elif attempt.borrowing:
            attempt.warnings.append(f"{lead} The task's tree lacks {some(names)}; {SETUP_FIX}.")


def _hide_other_trees(folder: TaskFolder, task: Task, program: str) -> View | None:
    """For a task in the user's own tree, where a test runner would find the tests of every worktree."""
    tree = folder.tree(task)
    if task.attempt.sandbox or tree != folder.root:
        return None
    home = f"{runs_folder(folder.root)}/wt"
    has_others = os.path.isdir(home) and bool(os.listdir(home))
    if not _has_searching_runner(folder, task) and not (has_others and dependency_folders(tree, (), program)):
        return None
    # It is made now so that it can be covered, since a worktree may be added while this task runs.
    os.makedirs(home, exist_ok=True)
    try:
        _require_allowed(task)
        return open_view(_blueprint(folder, tree, []))
    except NoView as obstacle:
        if has_others:
            task.attempt.warnings.append(
                f"A test runner may find other tasks' tests in {RUNS_FOLDER}/wt, which cannot be hidden because "
                f"{obstacle}. To keep worktrees elsewhere, set worktree_root in your config."
            )
        return None


def _blueprint(folder: TaskFolder, tree: str, layers: list[Layer]) -> Blueprint:
    source_git, tree_git = find_git_dirs(folder.root), find_git_dirs(tree)
    if source_git is None or tree_git is None:
        raise GitError(f"{tree} is not the top of a git repository")
    homes = {f"{runs_folder(folder.root)}/wt"}
    if tree != folder.root:
        homes.add(os.path.dirname(tree))
    private = f"/run/csa-{os.urandom(4).hex()}"
    return Blueprint(folder.root, tree, sorted(homes), source_git[1], tree_git[0], private, layers)


def _require_allowed(task: Task) -> None:
    if not task.attempt.borrowing:
        raise NoView("--no-borrow is set")
    if any(re.search(r"(?<![\w.-])(sudo|doas)(?![\w.-])", command) for command in _commands(task)):
        raise NoView("a command uses sudo, which does not work in a private namespace")


def _commands(task: Task) -> Iterator[str]:
    """The commands that the task is known to run, or has been granted."""
    attempt = task.attempt
    if attempt.verify is not None:
        yield attempt.verify
    yield from attempt.allow_bash
    yield from (grant.target for grant in task.grants if grant.kind is Kind.SHELL)
    for rule in (*attempt.rules, *attempt.config_rules):
        if rule.kind is Kind.SHELL and rule.result is PolicyResult.ALLOW and rule.match:
            yield rule.match


def _has_searching_runner(folder: TaskFolder, task: Task) -> bool:
    manifests = {os.path.join(folder.root, subdir, "package.json") for subdir in (".", task.subdir)}
    return any(_SEARCHING_RUNNER.search(read_regular(path, 1 << 20)) for path in manifests)


def _store_of(folder: TaskFolder, name: str) -> str:
    # Test runners pass over a folder of this name, and so over the tests of packages that the task has installed.
    return f"{folder.layers}/node_modules/{sha256(os.fsencode(name)).hexdigest()[:16]}"

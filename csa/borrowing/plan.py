"""Deciding where an attempt's dependencies come from, and refusing a `--verify` that would test the wrong code."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from csa.borrowing.folders import dependency_folders
from csa.borrowing.links import Link, LinkFinder, SiblingLinkFinder, active_environments, mentioned_paths, modules_above
from csa.borrowing.probe import view_obstacle
from csa.changes.byproducts import is_environment
from csa.errors import Refusal
from csa.scope import RUNS_FOLDER, contains, rebase
from csa.store.homes import put_modules_above
from csa.store.layout import TaskFolder, runs_folder
from csa.system.files import names_in, read_regular
from csa.system.text import some
from csa.types.notes import note
from csa.types.permission import Kind, PolicyResult
from csa.types.task import Place, Task

_SUDO = "a command uses sudo, which does not work in a private namespace"
SETUP_FIX = "give the worktree an environment of its own with --setup CMD (such as `uv sync` or `npm ci`)"
_SEARCHING_RUNNER = re.compile(rb'"(jest|vitest)"|"[^"\n]*\b(jest|vitest) [^"\n]*"')


def arrange_environment(folder: TaskFolder, task: Task, *, may_fork: bool) -> bool:
    """Fills in the attempt's `environment` and warnings, and returns whether it has a view. Raises `Refusal`.

    It is for a worktree, and for any other task that runs commands.
    """
    attempt = task.attempt
    if task.place is Place.SHARED:
        return _hides_other_trees(folder, task, may_fork)
    if task.place is Place.WORKTREE and _has_searching_runner(folder, task) and contains(folder.root, folder.own_tree):
        text = (
            "jest and vitest search dot folders, so in your own tree they will also run this worktree's tests. "
            "To keep worktrees elsewhere, set worktree_root in your config."
        )
        attempt.warn(note("runner_finds_worktree", text))
    by_machine = view_obstacle(folder.root, folder.own_tree, may_fork=may_fork)
    attempt.environment.has_trials = by_machine is None and task.place is Place.WORKTREE and not _uses_sudo(task)
    _require_trials(task, by_machine)
    if attempt.setup is not None and not attempt.setup_borrows:
        attempt.environment.how = "setup"
        return False
    _check_siblings(folder, task)
    obstacle = _own_obstacle(folder, task) or by_machine
    if obstacle is None:
        attempt.environment.how = "borrowed"
    elif attempt.setup is not None:
        attempt.environment.how = "setup"
        attempt.warn(
            note("no_view", "Nothing is borrowed, because {obstacle}. --setup runs without.", obstacle=obstacle)
        )
    else:
        _do_without(folder, task, obstacle)
    return obstacle is None


def users_environments(folder: TaskFolder) -> list[str]:
    """The active Python environments that load the code of one of the user's own trees."""
    finders = LinkFinder(folder.root, ()), SiblingLinkFinder(folder.root, folder.own_tree)
    return [path for path in active_environments() if any(finder.in_folders([path]) for finder in finders)]


def links_after_setup(folder: TaskFolder, task: Task, search_path: str) -> list[str]:
    """What still leads to the user's code from a tree that `--setup` has made ready, for commands with this PATH."""
    tree, globs = folder.own_tree, task.attempt.borrow
    inside = dependency_folders(folder.root, globs)
    finder = LinkFinder(folder.root, inside)
    own = [f"{tree}/{name}" for name in dependency_folders(tree, globs)]
    mentioned = mentioned_paths(commands_of(task), folder.workdir(task), search_path)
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


def _require_trials(task: Task, obstacle: str | None) -> None:
    attempt = task.attempt
    if attempt.environment.has_trials or not (attempt.prove or attempt.gathers_evidence):
        return
    flag = "prove" if attempt.prove else "evidence"
    message = f"--{flag} needs a tree that can be thrown away, and there is none, because {obstacle or _SUDO}."
    raise Refusal("sandbox_unavailable", message, f"See `csa doctor`, or go without: --no-{flag}.")


def _check_siblings(folder: TaskFolder, task: Task) -> None:
    """A worktree of the user's own often shares the main tree's dependencies, and with them its code."""
    source = folder.root
    heads = [read_regular(f"{source}/.git/worktrees/{name}/HEAD") for name in names_in(f"{source}/.git/worktrees")]
    if os.path.isdir(f"{source}/.git") and all(head.startswith(b"ref: refs/heads/csa/") for head in heads):
        return
    inside = dependency_folders(source, task.attempt.borrow)
    folders = [*(f"{source}/{name}" for name in inside), *active_environments()[:1]]
    if found := _links_from(SiblingLinkFinder(source, folder.own_tree), source, folders):
        danger = f"Tests could load another working tree's code instead of the task's, through {_named(found, source)}."
        _object(task, danger, f"use an environment that was installed from {source}, or {SETUP_FIX}")


def _do_without(folder: TaskFolder, task: Task, obstacle: str) -> None:
    source, attempt = folder.root, task.attempt
    inside = dependency_folders(source, attempt.borrow)
    finder = LinkFinder(source, inside)
    mentioned = mentioned_paths(commands_of(task), os.path.join(source, task.subdir))
    installed = [*finder.in_folders(f"{source}/{name}" for name in inside), *finder.outside(mentioned)]
    links = [*installed, *_folders_in_verify(finder, folder, task)]
    lead = f"Nothing is borrowed, because {obstacle}."
    if links:
        fix = f"{SETUP_FIX}, or pass --no-worktree, or let csa borrow: `csa doctor` says if it can"
        if not installed:
            fix = "use relative paths in --verify and its script"
        _object(
            task,
            f"{lead} Tests could load your own tree's code instead of the task's, through {_named(links, source)}.",
            fix,
        )
    elif _names_the_source(finder, folder, mentioned):
        text = "{lead} A command names {source}, and reaches your own files there."
        attempt.warn(note("no_view", text, lead=lead, source=source))
    elif attempt.borrowing:
        lacking = some(inside) or "your ignored files"
        attempt.warn(
            note("no_view", "{lead} The task's tree lacks {lacking}; " + SETUP_FIX + ".", lead=lead, lacking=lacking)
        )
    if task.place is Place.WORKTREE and os.path.isfile(f"{folder.own_tree}/.gitmodules"):
        text = (
            "The worktree's submodules are empty, and filling them in a run is a violation. "
            "If your tests need them, pass --setup 'git submodule update --init --recursive'."
        )
        attempt.warn(note("empty_submodules", text))
    if attempt.borrowing:
        put_modules_above(folder)


def _object(task: Task, danger: str, fix: str) -> None:
    """Refuses a task whose `--verify` would test other code, and warns any other."""
    if task.attempt.verify is not None:
        raise Refusal("foreign_environment", f"--verify would prove nothing. {danger}", f"To prevent that, {fix}.")
    task.attempt.warn(note("foreign_environment", "{danger} To prevent that, {fix}.", danger=danger, fix=fix))


def _named(links: list[Link], source: str) -> str:
    return some(sorted({link.path.removeprefix(f"{source}/") for link in links}), limit=3)


def _names_the_source(finder: LinkFinder, folder: TaskFolder, mentioned: list[str]) -> bool:
    """Whether a command or its script spells out the path of something that the task has its own version of."""
    for path in filter(finder.is_code, mentioned):
        if os.path.lexists(rebase(os.path.realpath(path), folder.root, folder.own_tree)):
            return True
    return False


def _hides_other_trees(folder: TaskFolder, task: Task, may_fork: bool) -> bool:
    """For a task in the user's own tree, where a test runner would find the tests of every worktree."""
    tree = folder.tree(task)
    if task.attempt.sandbox or tree != folder.root:
        return False
    home = f"{runs_folder(folder.root)}/wt"
    has_others = bool(names_in(home))
    if not _has_searching_runner(folder, task) and not (has_others and dependency_folders(tree, ())):
        return False
    # It is made now so that it can be covered, since a worktree may be added while this task runs.
    os.makedirs(home, exist_ok=True)
    obstacle = _own_obstacle(folder, task) or view_obstacle(tree, tree, may_fork=may_fork)
    if obstacle is not None and has_others:
        text = (
            "A test runner may find other tasks' tests in {home}, which cannot be hidden because {obstacle}. "
            "To keep worktrees elsewhere, set worktree_root in your config."
        )
        task.attempt.warn(note("other_trees_in_sight", text, home=f"{RUNS_FOLDER}/wt", obstacle=obstacle))
    return obstacle is None


def _own_obstacle(folder: TaskFolder, task: Task) -> str | None:
    """Why this task can have no view, whatever the machine allows."""
    if not task.attempt.borrowing:
        return "--no-borrow is set"
    if _uses_sudo(task):
        return _SUDO
    if task.place is not Place.SHARED and contains(folder.root, os.path.realpath(os.path.expanduser("~"))):
        return "the repository holds the home folder"
    return None


def _uses_sudo(task: Task) -> bool:
    """Whether one of its commands runs it. In the sandbox it fails with or without a view."""
    suspects = [command for command in commands_of(task) if "sudo" in command or "doas" in command]
    if task.attempt.sandbox or not suspects:
        return False
    from csa.permissions.shell.syntax import TooDeep, parse
    from csa.permissions.shell.wrappers import innermost, scripts_within

    home = os.path.expanduser("~")
    with suppress(TooDeep):
        for script in scripts_within(parse("\n".join(suspects), home), home):
            for part in script.parts:
                up_to_program = part.words[: len(part.words) - len(innermost(part.words)) + 1]
                if any(os.path.basename(word.text) in ("sudo", "doas") for word in up_to_program):
                    return True
    return False


def commands_of(task: Task) -> Iterator[str]:
    """The commands that the task is known to run, or has been granted."""
    attempt = task.attempt
    yield from attempt.verify_commands
    yield from attempt.allow_bash
    yield from (grant.target for grant in task.grants if grant.kind is Kind.SHELL)
    for rule in (*attempt.rules, *attempt.config_rules):
        if rule.kind is Kind.SHELL and rule.result is PolicyResult.ALLOW and rule.match:
            yield rule.match


def _has_searching_runner(folder: TaskFolder, task: Task) -> bool:
    manifests = {os.path.join(folder.root, subdir, "package.json") for subdir in (".", task.subdir)}
    return any(_SEARCHING_RUNNER.search(read_regular(path, 1 << 20)) for path in manifests)

"""The paths that a worker named as the target of a write, as opposed to what the programs that it ran left behind."""

import os
from collections.abc import Iterator
from contextlib import suppress

from csa.permissions.judgement import Unclear
from csa.permissions.shell.cwd_tracking import is_cd
from csa.permissions.shell.effects import Transfer, Write
from csa.permissions.shell.syntax import Part, TooDeep, parse
from csa.permissions.shell.wrappers import innermost, scripts_within
from csa.permissions.shell.writers import WRITERS
from csa.store.layout import PERMISSIONS_LOG, TaskFolder
from csa.store.logs import Tail
from csa.types.permission import PermissionRequest
from csa.types.record import MalformedRecord
from csa.types.task import Task


def written_paths(folder: TaskFolder, task: Task) -> set[str]:
    """Files and folders, from the top of the task's tree, that its allowed edits, redirections and copies named."""
    paths = set()
    for attempt in task.attempts:
        for entry in Tail(f"{folder.attempt(attempt.number)}/{PERMISSIONS_LOG}").entries():
            if entry.get("behavior") != "allow":
                continue
            with suppress(MalformedRecord, TooDeep):
                request = PermissionRequest.from_json(entry.get("request"))
                for target in _targets(request, request.cwd or task.subdir):
                    paths.add(_from_top(os.path.normpath(target), folder, task))
    return paths - {"."}


def _from_top(path: str, folder: TaskFolder, task: Task) -> str:
    """The repository may have moved since, so a worktree is known by the last two names of its path."""
    parent = os.path.basename(os.path.dirname(folder.own_tree))
    _, in_worktree, rest = path.partition(f"/{parent}/{task.task}/")
    if in_worktree:
        return rest
    return path.removeprefix(f"{folder.tree(task)}/").removeprefix(f"{folder.source(task)}/")


def _targets(request: PermissionRequest, cwd: str) -> Iterator[str]:
    for change in request.changes or []:
        yield os.path.join(cwd, change.path)
    home = os.path.expanduser("~")
    for script in scripts_within(parse(request.command or "", home), home):
        folder = cwd
        for part in script.parts:
            if is_cd(part):
                folder = os.path.join(folder, part.words[-1].text)
            yield from (os.path.join(folder, name) for name in _named_by(part))


def _named_by(part: Part) -> Iterator[str]:
    yield from (redirection.target.text for redirection in part.redirections if redirection.writes)
    words = innermost(part.words)
    if words and words[0].text == "git":
        words = words[1:]
    if not words or words[0].text not in WRITERS:
        return
    with suppress(Unclear):
        for effect in WRITERS[words[0].text](words[1:]):
            if isinstance(effect, Write):
                yield effect.path
            elif isinstance(effect, Transfer):
                yield effect.destination
                for source in effect.sources:
                    yield f"{effect.destination}/{os.path.basename(source.rstrip('/'))}"

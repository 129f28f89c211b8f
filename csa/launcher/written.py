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
from csa.providers.base import Brief
from csa.scope import permits
from csa.types.permission import PermissionRequest


def written_by(request: PermissionRequest, brief: Brief) -> set[str]:
    """The files and folders in the scopes, from the top of the tree, that a call writes by name."""
    paths = set()
    with suppress(TooDeep):
        for target in _targets(request, request.cwd or brief.workdir):
            paths.add(_from_top(os.path.normpath(target), brief))
    scopes, protect = brief.options.scopes, brief.options.protect
    return {path for path in paths if path and permits(scopes, path, ignored=False, protect=protect)}


def _from_top(path: str, brief: Brief) -> str:
    """The task's own path may lie below the user's, so the longer is tried first."""
    for top in sorted(filter(None, (brief.tree, brief.alias)), key=len, reverse=True):
        if path.startswith(f"{top}/"):
            return path.removeprefix(f"{top}/")
    return ""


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

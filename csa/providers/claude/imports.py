"""Keeping forbidden files out of the notes that Claude loads itself, which can import any file with `@path`.

Claude holds `claudeMdExcludes` against an import too, but only by the path as it is written.
"""

import os
import re
from collections.abc import Iterator

from csa.permissions.credentials import credential_paths
from csa.permissions.pathglob import PathGlob
from csa.providers.base import Brief
from csa.providers.claude import config_folder
from csa.providers.claude.settings_files import read_rules
from csa.providers.installation import all_agents
from csa.providers.project import folders_down_to_workdir, forbidden_globs, read_note
from csa.scope import covers

MAX_FOLLOWED = 500
_LOADED = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md")
_IMPORT = re.compile(r"@((?:\\ |[^\s#])+)")


def forbidden_imports(brief: Brief) -> list[str]:
    """Globs for the forbidden files, and for each link to one that a note imports."""
    rules = [*read_rules(brief), *brief.options.rules, *brief.options.config_rules]
    forbidden = [*forbidden_globs(brief, rules), *forbidden_globs(brief.at_own_path(), rules)]
    globs = []
    for one in forbidden:
        names = [re.sub(r'[(){}+@|"^$]', "?", name) for name in one.names]
        pattern = "/".join([as_glob(one.anchor.rstrip("/")), *names])
        globs += [pattern, f"{pattern}/**"]
    globs += map(as_glob, _leading_to_forbidden(brief, forbidden))
    return list(dict.fromkeys(globs))


def as_glob(path: str) -> str:
    """`?` stands for each character that could have a meaning. Claude takes `\\` for `/`."""
    return re.sub(r"""[][(){}*+@!|"^$]""", "?", path.replace("\\", "/"))


def _leading_to_forbidden(brief: Brief, forbidden: list[PathGlob]) -> Iterator[str]:
    home = os.path.realpath(os.path.expanduser("~"))
    credentials = [*credential_paths(home), *all_agents(home).logins]
    paths = list(_loaded_notes(brief))
    for path in paths:
        real = next((os.path.realpath(place) for place in brief.places(path) if os.path.isfile(place)), None)
        if real is None:
            continue
        if covers(credentials, real) or any(one.matches(real) for one in forbidden):
            yield path
            continue
        for name in _IMPORT.findall(read_note(real)):
            named = re.sub("^~/", lambda _: f"{home}/", name.replace("\\ ", " ").rstrip("*_"))
            # An import of a linked note starts from the folder that the link leads to.
            for folder in (os.path.dirname(path), os.path.dirname(brief.as_shown(real))):
                imported = os.path.normpath(os.path.join(folder, named))
                if imported not in paths and len(paths) < MAX_FOLLOWED:
                    paths.append(imported)


def _loaded_notes(brief: Brief) -> Iterator[str]:
    yield f"{config_folder()}/CLAUDE.md"
    for folder in folders_down_to_workdir(brief):
        yield from (f"{folder}/{name}" for name in _LOADED)
        rules = brief.on_disk(f"{folder}/.claude/rules")
        for parent, _, names in os.walk(rules):
            yield from (brief.as_shown(f"{parent}/{name}") for name in names)

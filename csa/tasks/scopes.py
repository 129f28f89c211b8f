"""`--scope` and `--protect`, from what a caller wrote to paths that start at the top of the tree."""

import os

from csa.errors import Refusal
from csa.git.queries import submodule_containing
from csa.scope import contains, covers, is_internal, overlaps
from csa.tasks.paths import linux_path
from csa.types.notes import note
from csa.types.task import Attempt


def resolve_scope(text: str, tree: str, workdir: str) -> str:
    if not text.strip():
        raise Refusal("bad_scope", "A scope is empty.", "Name a file or folder, or pass `--scope .` for all.")
    scope = _resolve(text, tree, workdir, "scope", "--scope")
    if submodule := submodule_containing(tree, scope):
        message = f"The scope {text} is inside the submodule {submodule}."
        raise Refusal("bad_scope", message, "Pass the submodule as --cwd instead.")
    return scope


def resolve_protected(texts: list[str], tree: str, workdir: str) -> list[str]:
    return [_resolve(text, tree, workdir, "protected path", "--protect") for text in texts]


def check_protected(attempt: Attempt, said: list[str], tree: str) -> None:
    """Catches a slip in what the caller has just named. A config's paths serve tasks of every scope."""
    for path in said:
        if not overlaps(path, attempt.scopes):
            hint = "Leave it out: nothing outside the scopes may change anyway."
            raise Refusal("bad_scope", f"The protected path {path} is in none of the scopes.", hint)
        if not os.path.lexists(f"{tree}/{path}"):
            attempt.warn(note("protects_nothing", "The protected path {path} does not exist.", path=path))
    if attempt.scopes and all(covers(attempt.protect, scope) for scope in attempt.scopes):
        hint = "Protect less, or widen --scope. `--no-protect` takes back what a config or an earlier attempt set."
        raise Refusal("bad_scope", "All of the scopes are protected, so nothing may change.", hint)


def _resolve(text: str, tree: str, workdir: str, what: str, flag: str) -> str:
    path = os.path.join(workdir, linux_path(text))
    if not os.path.lexists(path):
        path = os.path.join(workdir, linux_path(text).replace("\\", "/"))
    if "*" in text and not os.path.lexists(path):
        hint = f"Name the folder or each file, as in `{flag} src`."
        raise Refusal("bad_scope", f"{what.capitalize()}s are literal paths, and nothing is named {text}.", hint)
    # Edits are judged where they really land, so a link stands for its target.
    real = os.path.realpath(path)
    if not contains(tree, real):
        raise Refusal("bad_scope", f"The {what} {text} is outside {tree}.", "Name a path inside the repository.")
    relative = os.path.relpath(real, tree)
    if is_internal(relative):
        raise Refusal("bad_scope", f"The {what} {text} belongs to git or to csa.", "Name a path of the project's own.")
    return relative

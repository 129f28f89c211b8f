"""A caller's `--scope` as a path from the top of the tree."""

import os

from csa.errors import Refusal
from csa.repo.queries import submodule_containing
from csa.scope import contains, is_internal
from csa.tasks.paths import linux_path


def resolve_scope(text: str, tree: str, workdir: str) -> str:
    if not text.strip():
        raise Refusal("bad_scope", "A scope is empty.", "Name a file or folder, or pass `--scope .` for all.")
    path = os.path.join(workdir, linux_path(text))
    if not os.path.lexists(path):
        path = os.path.join(workdir, linux_path(text).replace("\\", "/"))
    if "*" in text and not os.path.lexists(path):
        hint = "Name the folder or each file, as in `--scope src`."
        raise Refusal("bad_scope", f"Scopes are literal paths, and nothing is named {text}.", hint)
    # Edits are judged where they really land, so a link stands for its target.
    real = os.path.realpath(path)
    if not contains(tree, real):
        raise Refusal("bad_scope", f"The scope {text} is outside {tree}.", "Name a path inside the repository.")
    scope = os.path.relpath(real, tree)
    if is_internal(scope):
        raise Refusal("bad_scope", f"The scope {text} belongs to git or to csa.", "Name a path of the project's own.")
    if submodule := submodule_containing(tree, scope):
        message = f"The scope {text} is inside the submodule {submodule}."
        raise Refusal("bad_scope", message, "Pass the submodule as --cwd instead.")
    return scope

"""Which paths a run may change. The gate, the sandbox and the scope check all ask here.

Paths and scopes are relative to the top of the run's tree, with `/` between names; the scope `.` is the whole tree.
"""

from collections.abc import Iterable

RUNS_FOLDER = ".agent-runs"
PROTECTED_FOLDERS = (".claude", ".codex", ".csa")
PROTECTED_FILES = (".mcp.json",)
# A rule such as `build/` is for folders only, so a folder is judged by a file of this name inside it.
ANY_NAME = "csa-any-file"


def contains(folder: str, path: str) -> bool:
    """Whether `path` is `folder` or lies below it. Also right for two absolute paths."""
    return folder in (".", path) or path.startswith(folder.rstrip("/") + "/")


def covers(scopes: Iterable[str], path: str) -> bool:
    """Whether one of the scopes contains `path`. See `permits` for whether it may be changed."""
    return any(contains(scope, path) for scope in scopes)


def rebase(path: str, old: str, new: str) -> str:
    """The absolute `path` with the folder `new` in place of `old`. One that is not in `old` stays as it is."""
    if contains(old, path):
        return new + path[len(old) :]
    return path


def overlaps(path: str, others: Iterable[str]) -> bool:
    """Whether `path` lies in one of the others, or one of them in it."""
    return any(contains(other, path) or contains(path, other) for other in others)


def is_internal(path: str) -> bool:
    """Whether the path belongs to git or to csa, which no scope can open."""
    return any(name.lower() in (".git", RUNS_FOLDER) for name in path.split("/"))


def is_git_itself(violation: str) -> bool:
    """Whether a violation names the checked-out commit, a hook or the config, which no scope covers."""
    return violation == "HEAD" or violation.startswith("/") or is_internal(violation)


def is_env_file(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name == ".env" or name.startswith(".env.")


def protector(path: str, *, ignored: bool) -> str | None:
    """The protected file or folder that `path` falls under, which a scope has to name to open it.

    `ignored` matters only for `.env` files: one that git would commit, such as `.env.example`, is an ordinary file.
    """
    names = path.split("/")
    for depth, name in enumerate(names):
        if name in PROTECTED_FOLDERS and names[depth : depth + 2] != [".claude", "worktrees"]:
            return "/".join(names[: depth + 1])
    if names[-1] in PROTECTED_FILES or (ignored and is_env_file(path)):
        return path
    return None


def permits(scopes: Iterable[str], path: str, *, ignored: bool, protect: Iterable[str] = ()) -> bool:
    """Whether a run with these scopes may change `path`. A review has no scopes, and no scope opens `protect`."""
    if is_internal(path) or covers(protect, path):
        return False
    guard = protector(path, ignored=ignored)
    return any(contains(scope, path) and (guard is None or contains(guard, scope)) for scope in scopes)

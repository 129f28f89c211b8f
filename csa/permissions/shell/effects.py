"""What a known program does to files, read from its arguments. Paths are as the program was given them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from csa.permissions.access import Reach
from csa.permissions.shell.words import Word


@dataclass(frozen=True)
class Read:
    path: str
    reach: Reach = Reach.ITSELF
    # Whether a search passes over a file, named from `path`.
    skips: Callable[[str], bool] | None = None


@dataclass(frozen=True)
class ShowContents:
    """git prints what files hold."""

    # The words before any `--`, and those after it.
    operands: Sequence[str]
    pathspecs: Sequence[str] | None
    ignores_pathspecs: bool = False
    # The pathspec that applies if there is none, unless that is the whole repository.
    default: str | None = None


@dataclass(frozen=True)
class UseRepository:
    """git looks for its repository, and reads from it."""

    # Where it starts looking.
    folder: str
    # Named from the top of the repository.
    paths: Sequence[str] = ()
    shows: ShowContents | None = None


@dataclass(frozen=True)
class Write:
    path: str


@dataclass(frozen=True)
class MakeFolder:
    path: str


@dataclass(frozen=True)
class Remove:
    path: str
    recursive: bool


@dataclass(frozen=True)
class Transfer:
    """A copy or a move."""

    sources: Sequence[str]
    destination: str
    recursive: bool
    moves: bool


Change = Write | MakeFolder | Remove | Transfer
Effect = Read | UseRepository | Change

# Yields what it is sure of, and raises `Unclear` if that may not be all.
Describer = Callable[[Sequence[Word]], Iterator[Effect]]


def paths_of(words: Iterable[Word]) -> list[str]:
    return [path for word in words for path in word.paths]


def reads(words: Iterable[Word], reach: Reach = Reach.ITSELF, skips: Callable[[str], bool] | None = None) -> list[Read]:
    return [Read(path, reach, skips) for path in paths_of(words)]


def is_absolute(effect: Effect) -> bool:
    """Whether the effect is the same from any folder."""
    if isinstance(effect, Transfer):
        return all(path.startswith("/") for path in (*effect.sources, effect.destination))
    if isinstance(effect, UseRepository):
        return effect.folder.startswith("/")
    return effect.path.startswith("/")

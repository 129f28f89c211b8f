"""Judging a command's effects on the disk, given what its earlier parts will have changed by then."""

import posixpath
from collections.abc import Iterator

from csa import scope
from csa.permissions.access import Access, Reach, relative, unresolvable
from csa.permissions.context import EntryKind
from csa.permissions.judgement import Finding, Unclear, allowed, blocked, quoted
from csa.permissions.shell import history, wildcards
from csa.permissions.shell.effects import Effect, MakeFolder, Read, Remove, Transfer, UseRepository, Write
from csa.permissions.shell.words import Word
from csa.types.options import Mode

_MAX_NAMES = 100
_HARMLESS_OUTPUTS = ("/dev/null", "/dev/stdout", "/dev/stderr")


def is_harmless(effect: Effect) -> bool:
    if isinstance(effect, Write):
        return effect.path in _HARMLESS_OUTPUTS
    # Standard input can be a folder, so a search of it is not harmless.
    return isinstance(effect, Read) and (effect.path == "/dev/null" or effect == Read("/dev/stdin"))


class FileEffects:
    """The judge of one command's effects.

    It sees the disk as it is before the command starts, so whatever the command itself alters is unclear later.
    """

    def __init__(self, access: Access) -> None:
        self._access = access
        self._disk = access.disk
        # The real paths that the parts so far change.
        self.changed: set[str] = set()
        # Whether they move a link or the current folder, after which a path may lead anywhere.
        self.paths_shifted = False

    def expand(self, word: Word, cwd: str) -> tuple[Word, list[Read]]:
        """The word with its matches, and the folders that the shell lists to find them."""
        expansion = wildcards.expand(word, cwd, self._access)
        for folder, pattern in expansion.listings:
            names = (relative(path, folder).partition("/")[0] for path in self.changed if scope.contains(folder, path))
            if any(name != "." and wildcards.fits(name, pattern) for name in names):
                raise Unclear(f"another part of the command changes what {quoted(word.text)} matches")
        listed = [Read(folder) for folder, _ in expansion.listings]
        return Word(word.text, word.known, word.pattern, tuple(expansion.matches)), listed

    def judge(self, effect: Effect, cwd: str) -> Iterator[Finding]:
        match effect:
            case Read(path, reach, skips):
                yield from self._access.read(posixpath.join(cwd, path), reach, skips)
            case UseRepository():
                yield from self._use_repository(effect, posixpath.join(cwd, effect.folder))
            case Write(path):
                yield from self._write(posixpath.join(cwd, path))
            case MakeFolder(path):
                yield from self._make_folder(posixpath.join(cwd, path))
            case Remove(path, recursive):
                yield from self._remove(posixpath.join(cwd, path), recursive, cwd)
            case Transfer():
                yield from self._transfer(effect, cwd)

    def has_usual_repository(self, cwd: str) -> bool:
        """Whether git, run there, would use the repository at the top of the tree."""
        try:
            return self._repository_top(self._disk.resolve(cwd) or "/") == self._access.context.tree
        except Unclear:
            return False

    def _use_repository(self, use: UseRepository, path: str) -> Iterator[Finding]:
        yield from self._access.read(path)
        folder = self._disk.resolve(path) or "/"
        top = self._repository_top(folder)
        for name in use.paths:
            yield from self._access.read(posixpath.join(top, name))
        if use.shows:
            yield from history.findings(use.shows, folder, top, self._access)

    def _repository_top(self, folder: str) -> str:
        """The top of the repository that git would use from `folder`.

        Git takes a folder with a HEAD for a bare repository and obeys its config, which anyone can commit.
        """
        tree = self._access.context.tree
        while scope.contains(tree, folder):
            head = posixpath.join(folder, "HEAD")
            if folder != tree and (self._disk.entry(head) or head in self.changed):
                raise Unclear(f"git could take {self._access.show(folder)} for a repository and run what it configures")
            if self._disk.entry(posixpath.join(folder, ".git")):
                return folder
            if folder == tree:
                break
            folder = posixpath.dirname(folder)
        raise Unclear("it would use a repository other than the run's own")

    def _change(self, path: str, real: str | None, *, makes_folder: bool = False) -> list[Finding]:
        if real:
            self.changed.add(real)
        return self._access.change(path, real, makes_folder=makes_folder)

    def _write(self, path: str, *, makes_folder: bool = False) -> list[Finding]:
        return self._change(path, self._disk.resolve(path), makes_folder=makes_folder)

    def _make_folder(self, path: str) -> Iterator[Finding]:
        """Judges each missing folder on the way, as `mkdir -p` makes even those that a later `..` leaves again."""
        names = path.rstrip("/").split("/")
        if len(names) > _MAX_NAMES:
            yield unresolvable(path)
            return
        for count in range(2, len(names) + 1):
            step = "/".join(names[:count])
            real = self._disk.resolve(step)
            if count < len(names) and real and self._disk.entry(real):
                continue
            if real and self._leads_to_a_scope(real):
                self.changed.add(real)
                yield allowed("edit inside the scopes")
            else:
                yield from self._change(step, real, makes_folder=True)

    def _leads_to_a_scope(self, folder: str) -> bool:
        context = self._access.context
        if context.mode is Mode.REVIEW or not scope.contains(context.tree, folder):
            return False
        path = relative(folder, context.tree)
        return not scope.is_internal(path) and any(path != one and scope.contains(path, one) for one in context.scopes)

    def _remove(self, path: str, recursive: bool, cwd: str) -> Iterator[Finding]:
        real = self._access.locate(path)
        yield from self._change(path, real)
        if real is None:
            return
        if real == self._access.context.scratch:
            yield blocked(
                "edit outside the tree", "The scratch folder itself has to stay.", advice="Name what is in it."
            )
        # `link/` names the folder behind the link, but some programs act on the link all the same.
        if self._disk.entry(path.rstrip("/")) is EntryKind.LINK:
            yield from self._change(path, self._access.locate(path.rstrip("/")))
            self.paths_shifted = True
        if scope.contains(real, self._disk.resolve(cwd) or real):
            self.paths_shifted = True
        if recursive:
            for name in self._contents(real):
                yield from self._change(posixpath.join(path, name), posixpath.join(real, name))

    def _contents(self, real: str) -> Iterator[str]:
        """What lies below something that is about to be copied, moved or removed, named from there."""
        if self._disk.entry(real) is EntryKind.FOLDER:
            for path, entry in self._access.walk(real):
                self.paths_shifted |= entry is EntryKind.LINK
                yield relative(path, real)

    def _transfer(self, transfer: Transfer, cwd: str) -> Iterator[Finding]:
        earlier = set(self.changed)
        destination = posixpath.join(cwd, transfer.destination)
        sources = [posixpath.join(cwd, source) for source in transfer.sources]
        reach = Reach.ITSELF
        if transfer.recursive:
            reach = Reach.BELOW
        for source in sources:
            for target in self._targets(source, destination, earlier):
                yield from self._place(source, target, transfer)
            if transfer.moves:
                yield from self._remove(source, True, cwd)
            if not (transfer.moves and self._disk.entry(source) is EntryKind.LINK):
                yield from self._access.read(source, reach)
        for source in sources:
            real = self._disk.resolve(source) or source
            if transfer.recursive and any(scope.contains(real, path) for path in earlier):
                raise Unclear(f"another part of the command changes {self._access.show(real)} first")
        if self.paths_shifted and any(map(self._access.is_private_tmp, self.changed)):
            raise Unclear("it could put a link in the sandbox's /tmp, where csa cannot see it")
        if self.paths_shifted and len(sources) > 1:
            raise Unclear("one of its sources could change where the next one goes")

    def _targets(self, source: str, destination: str, earlier: set[str]) -> list[str]:
        """Where a source may end up: inside a destination that is a folder, and else under its name."""
        name = posixpath.basename(source.rstrip("/"))
        if name == "..":
            raise Unclear("a source ends in `..`")
        real = self._disk.resolve(destination)
        inside = posixpath.join(destination, name)
        if real in earlier:
            return [destination, inside]
        if real and self._disk.entry(real) is EntryKind.FOLDER:
            return [inside]
        return [destination]

    def _place(self, source: str, target: str, transfer: Transfer) -> Iterator[Finding]:
        yield from self._overwrite(source, target)
        if transfer.recursive:
            self.paths_shifted |= self._disk.entry(source.rstrip("/")) is EntryKind.LINK
            for name in self._contents(self._access.locate(source) or source):
                yield from self._overwrite(posixpath.join(source, name), posixpath.join(target, name))

    def _overwrite(self, source: str, path: str) -> Iterator[Finding]:
        """Judges a write, and the replacing of a link in its way. Which happens depends on the program's options."""
        yield from self._write(path, makes_folder=self._disk.entry(source) is EntryKind.FOLDER)
        if self._disk.entry(path.rstrip("/")) is EntryKind.LINK:
            yield from self._change(path, self._access.locate(path.rstrip("/")))
            self.paths_shifted = True

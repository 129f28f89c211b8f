"""What a view lends of the user's tree: all that git does not hand to a worktree, but for secrets."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from csa.borrowing.mounts import Loan
from csa.changes.byproducts import is_dependency_folder, pattern_test
from csa.changes.snapshot import Snapshot
from csa.changes.uncommitted import private_git_of, read_status
from csa.changes.walk import Walker
from csa.git.queries import ask
from csa.git.run import common_dir, read_git_pointer, split_paths
from csa.permissions.credentials import credential_paths
from csa.scope import contains, is_internal
from csa.system.files import is_folder, parents, read_regular

_GITLINK = "160000 "
_COMPILED = (".c", ".cc", ".cpp", ".h", ".hpp", ".pyx", ".pxd", ".rs", ".f90")
# Besides those that are usual in a home folder, which people keep in a project too.
_CREDENTIALS = (
    *(".envrc", ".dev.vars", "credentials.json", "master.key", "terraform.tfstate"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"),
)
_CREDENTIAL_NAMES = "|".join(map(re.escape, (*_CREDENTIALS, *credential_paths(""))))
# What the path of every secret has in it.
_SECRET_STARTS = ("/.", *(f"/{name}" for name in _CREDENTIALS if not name.startswith(".")))
# A folder called .env is a virtual environment.
_SECRET = rf"(?<![^/])(?:\.env(?:\.[^/]*)?\Z|(?:{_CREDENTIAL_NAMES})(?![^/]))"


class Lender:
    """Works out the loan for each step of an attempt.

    `is_forbidden` tests a path against the rules, and is None if no rule can match. `borrow` are globs for more folders
    of installed packages.
    """

    def __init__(self, is_forbidden: Callable[[str], bool] | None, borrow: Sequence[str]) -> None:
        self._source = ""
        self._is_forbidden = is_forbidden
        self._is_named = pattern_test(borrow)
        self._walkers: dict[str, Walker] = {}
        # The folders of installed packages. They ship files with the names of secrets, and are too large to search.
        self._installed: set[str] = set()
        # The outermost folders that git neither ignores nor tracks anything of.
        self._new_folders: list[str] = []
        # The user's uncommitted paths, at the latest look.
        self.uncommitted: list[str] = []

    def loan(self, source: str, is_tracked: Callable[[str], bool]) -> Loan:
        """`is_tracked` tells the files that the task has by git, which the user may have begun to ignore since."""
        if source != self._source:
            self._source, self._walkers = source, {}
        submodules = self._submodules()
        loan = Loan()
        for path in sorted({*self._untracked(), *submodules}):
            # Python makes its caches again, and a folder that holds something lent cannot be renamed.
            if is_internal(path) or path.endswith("__pycache__") or (is_tracked(path) and path not in submodules):
                continue
            if not self._is_installed(path) and self._is_withheld(path):
                loan.left_out.append(path)
            else:
                loan.paths.append(path)
                self._search(path, loan, is_submodule=path in submodules)
        present = filter(lambda path: os.path.isdir(f"{self._source}/{path}"), self._installed)
        loan.folders = sorted({*present, *submodules})
        loan.empty_folders = list(self._empty_folders({*loan.paths, *loan.left_out}))
        return loan

    def _empty_folders(self, passed_over: set[str]) -> Iterator[str]:
        ahead = list(self._new_folders)
        while ahead:
            folder = ahead.pop()
            if folder in passed_over or is_internal(folder):
                continue
            with suppress(OSError):
                entries = list(os.scandir(f"{self._source}/{folder}"))
                ahead += [f"{folder}/{entry.name}" for entry in entries if entry.is_dir(follow_symlinks=False)]
                if not entries:
                    yield folder

    def _untracked(self) -> list[str]:
        """What git ignores, and the nested repositories and installed packages that it would ignore if it were told."""
        options = ("-z", "--others", "--directory", "--exclude-standard")
        with private_git_of(self._source) as private, private.start("ls-files", *options) as listing:
            entries = read_status(private, ignored=True)
            self._new_folders = [path[:-1] for path in split_paths(listing.finish()) if path.endswith("/")]
        self.uncommitted = [path for state, path in entries if state != "!!"]
        paths = {path.removesuffix("/") for state, path in entries if state == "!!" or path.endswith("/")}
        # A folder that ignores itself, as a virtual environment may, is listed by its entries.
        for path in list(paths):
            folder, name = os.path.split(path)
            if name == ".gitignore" and folder and self._ignores_itself(folder):
                paths.add(folder)
        return [path for path in paths if paths.isdisjoint(parents(path))]

    def _ignores_itself(self, folder: str) -> bool:
        rules = read_regular(f"{self._source}/{folder}/.gitignore").splitlines()
        if b"*" not in rules or any(rule.startswith(b"!") for rule in rules):
            return False
        return not ask(self._source, "ls-files", "--", f":(literal){folder}")

    def _submodules(self) -> list[str]:
        """Those that the user has checked out."""
        if not os.path.isfile(f"{self._source}/.gitmodules"):
            return []
        listing = f"\0{ask(self._source, 'ls-files', '-z', '--stage')}"
        paths = re.findall(f"\0{_GITLINK}[^\t]*\t([^\0]*)", listing)
        return [path for path in paths if os.path.lexists(f"{self._source}/{path}/.git")]

    def _is_installed(self, path: str) -> bool:
        full = f"{self._source}/{path}"
        if os.path.isdir(full) and (is_dependency_folder(full) or self._is_named(path)):
            self._installed.add(path)
            return True
        return False

    def _is_withheld(self, path: str) -> bool:
        if self._is_forbidden is not None and self._is_forbidden(path):
            return True
        return re.search(_SECRET, path) is not None

    def _search(self, top: str, loan: Loan, *, is_submodule: bool) -> None:
        """Adds the secrets and the submodules that a lent folder holds."""
        if not is_folder(f"{self._source}/{top}") or self._is_installed(top):
            return
        if top not in self._walkers:
            self._walkers[top] = Walker(f"{self._source}/{top}", lambda name: self._is_installed(f"{top}/{name}"))
        try:
            files = self._walkers[top].list_files()
        except OSError:
            return  # What csa cannot list, the task cannot either.
        suspects = files
        if self._is_forbidden is None:
            suspects = _named_as_secrets(files)
        withheld = [name for name in suspects if self._is_withheld(f"{top}/{name}")]
        if is_submodule:
            withheld = self._not_committed(top, withheld)
            for name in filter(lambda name: os.path.basename(name) == ".git", files):
                self._add_submodule(os.path.dirname(f"{top}/{name}"), loan)
        loan.left_out += [f"{top}/{name}" for name in withheld]

    def _not_committed(self, submodule: str, names: list[str]) -> list[str]:
        """What a submodule has committed is as little of a secret as the project's own files are."""
        if not names:
            return []
        committed = split_paths(os.fsencode(ask(f"{self._source}/{submodule}", "ls-files", "-z")))
        return sorted(set(names).difference(committed))

    def _add_submodule(self, path: str, loan: Loan) -> None:
        git_folder = os.path.realpath(read_git_pointer(f"{self._source}/{path}/.git") or "/")
        common = common_dir(self._source)
        if contains(common, git_folder):
            loan.submodules[path] = os.path.relpath(git_folder, common)


def _named_as_secrets(files: list[str]) -> list[str]:
    """Plain searches come first, since they are many times quicker than the pattern in a folder of many files."""
    listing = "/".join(["", *files])
    if not any(start in listing for start in _SECRET_STARTS):
        return []
    return list(filter(re.compile(_SECRET).search, files))


def stale_extensions(loan: Loan, tree: str, work: Snapshot) -> list[str]:
    """The extension modules that were built in place, and not again since the task changed such a module's source."""
    if not any(path.endswith(_COMPILED) for path in work.paths):
        return []
    return [path for path in loan.paths if path.endswith(".so") and not os.path.lexists(f"{tree}/{path}")]

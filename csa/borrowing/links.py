"""Finding what leads from installed packages back to the source tree: editable installs and workspace links."""

import glob
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import unquote

from csa.changes.byproducts import is_environment
from csa.git.run import common_dir, find_git_dirs
from csa.scope import contains, covers, is_internal
from csa.system.files import parents, read_regular
from csa.types.record import Record

MAX_READ_BYTES = 1 << 16
SITE_FOLDERS = ("lib/python*/*-packages", "local/lib/python*/*-packages")
# Where Python's tools keep the environments that a command reaches without naming them.
ENVIRONMENTS_IN_HOME = (
    ".local",
    ".virtualenvs/*",
    ".pyenv/versions/*",
    ".cache/pypoetry/virtualenvs/*",
    ".local/share/virtualenvs/*",
    ".local/share/pdm/venvs/*",
    ".local/share/hatch/env/virtual/*/*/*",
    ".local/share/uv/tools/*",
    ".local/share/pipx/venvs/*",
    ".local/share/mise/installs/python/*",
    ".asdf/installs/python/*",
    ".conda/envs/*",
    "*conda*/envs/*",
    "*forge*/envs/*",
    "micromamba/envs/*",
)
SEARCH_PATHS = ("PYTHONPATH", "NODE_PATH")
_EDITABLE_FILE = re.compile(r".*\.(pth|egg-link)|_.*editable.*\.py")
# In quotes, or as a word.
_ABSOLUTE_PATH = re.compile(r"""'(/[^'\n]*)'|"(/[^"\n]*)"|(?<![\w/.$})])(/[^\s'":;&|()<>]+)""")


class Link(Record):
    """Something that makes a program load the source tree's code."""

    # The file, link or variable that does it.
    path: str
    # The Python installation or dependency folder that holds it.
    holder: str | None = None


class LinkFinder:
    """Searches for links into `source`. One that ends in its `dependencies`, which are relative, does not count."""

    def __init__(self, source: str, dependencies: Sequence[str]) -> None:
        self._source = source
        self._dependencies = dependencies

    def in_folders(self, folders: Iterable[str]) -> list[Link]:
        """In dependency folders and Python installations."""
        links = []
        for folder in folders:
            sites = list(_site_folders(folder))
            for site in sites:
                links += [Link(path, folder) for path in self._editable_files(site)]
            if not sites:
                links += [Link(path, folder) for path in _package_links(folder) if self.is_code(path)]
        return links

    def outside(self, mentioned: Sequence[str]) -> list[Link]:
        """In the caller's variables, and in the installations outside the tree that a command may reach."""
        links = []
        for name in SEARCH_PATHS:
            if any(map(self.is_code, _entries_of(name))):
                links.append(Link(f"${name}"))
        prefixes = [prefix for prefix in _installations(mentioned) if not contains(self._source, prefix)]
        return links + self.in_folders(prefix for prefix in prefixes if any(_site_folders(prefix)))

    def installed_copies(self, folder: str) -> Iterator[str]:
        """The packages that were built from the source tree and copied into a Python installation."""
        for site in _site_folders(folder):
            for path in glob.glob(f"{glob.escape(site)}/*.dist-info/direct_url.json"):
                text = _read(path)
                origin = re.search(r'"file://([^"]+)"', text)
                is_copy = '"dir_info"' in text and not re.search(r'"editable": ?true', text)
                if origin and is_copy and self.is_code(unquote(origin[1])):
                    yield os.path.basename(os.path.dirname(path)).partition("-")[0]

    def is_code(self, path: str) -> bool:
        real = os.path.realpath(path)
        if not contains(self._source, real):
            return False
        relative = os.path.relpath(real, self._source)
        return not is_internal(relative) and not covers(self._dependencies, relative)

    def _editable_files(self, site: str) -> Iterator[str]:
        for name in _names_in(site):
            path = f"{site}/{name}"
            if _EDITABLE_FILE.fullmatch(name) and any(map(self.is_code, _paths_in(_read(path)))):
                yield path


class SiblingLinkFinder(LinkFinder):
    """Searches for links into the repository's other working trees, which no view hides. `own` is the task's."""

    def __init__(self, source: str, own: str) -> None:
        super().__init__(source, ())
        self._own = own
        self._common_git = common_dir(source)

    def is_code(self, path: str) -> bool:
        real = os.path.realpath(path)
        for tree in (real, *reversed(parents(real))):
            if os.path.basename(tree) in ("node_modules", "site-packages") or tree in (self._source, self._own):
                return False
            git_dirs = find_git_dirs(tree)
            if git_dirs is not None and git_dirs[1] == self._common_git:
                return True
        return False


def active_environments() -> list[str]:
    """The Python environments that the caller has activated, or only put on PATH. The one in force is first."""
    prefixes = [*map(os.path.dirname, _entries_of("PATH")), *_entries_of("VIRTUAL_ENV"), *_entries_of("CONDA_PREFIX")]
    return list(dict.fromkeys(filter(is_environment, map(os.path.realpath, prefixes))))


def modules_above(tree: str) -> list[str]:
    """The folders in which Node goes on looking for a package that `tree` lacks."""
    return [f"{folder}/node_modules" for folder in parents(tree) if os.path.isdir(f"{folder}/node_modules")]


def mentioned_paths(commands: Iterable[str], workdir: str, search_path: str | None = None) -> list[str]:
    """The absolute paths in these commands, and in the scripts that they name."""
    paths = []
    for command in commands:
        paths += _paths_in(command)
        for word in re.findall(r"""[^\s'";&|()<>=]+""", command):
            script = os.path.join(workdir, os.path.expanduser(word))
            if not os.path.isfile(script):
                script = shutil.which(word, path=search_path) or script
            text = _read(script)
            if text and "\0" not in text:
                paths += _paths_in(text)
                if word.startswith(("~", "..")):
                    paths.append(script)
    return paths


def _installations(mentioned: Sequence[str]) -> list[str]:
    """The folders that may be Python installations, by what is active, on PATH, mentioned, or usual."""
    prefixes = [*_entries_of("VIRTUAL_ENV"), *_entries_of("CONDA_PREFIX")]
    for path in (*_entries_of("PATH"), *mentioned):
        prefix, is_in_bin, _ = f"{path}/".rpartition("/bin/")
        if is_in_bin and prefix:
            prefixes.append(prefix)
    home = glob.escape(os.path.expanduser("~"))
    for pattern in ENVIRONMENTS_IN_HOME:
        prefixes += glob.glob(f"{home}/{pattern}")
    return sorted(set(map(os.path.realpath, prefixes)))


def _site_folders(prefix: str) -> Iterator[str]:
    for pattern in SITE_FOLDERS:
        # conda links python3.1 to python3.10.
        yield from {os.path.realpath(path) for path in glob.glob(f"{glob.escape(prefix)}/{pattern}")}


def _package_links(folder: str) -> Iterator[str]:
    """The links that stand for packages: in the folder itself, in npm's scopes and in Composer's vendors."""
    for name in _names_in(folder):
        path = f"{folder}/{name}"
        if os.path.islink(path):
            yield path
        elif name.startswith("@") or os.path.basename(folder) == "vendor":
            yield from filter(os.path.islink, (f"{path}/{inner}" for inner in _names_in(path)))


def _paths_in(text: str) -> list[str]:
    """A line that starts with a slash may be one path with spaces in it, or a command."""
    lines = [line for line in text.splitlines() if line.startswith("/")]
    paths = lines + ["".join(groups) for groups in _ABSOLUTE_PATH.findall(text)]
    return [path for path in paths if "\0" not in path]


def _entries_of(variable: str) -> list[str]:
    return list(filter(os.path.isabs, os.environ.get(variable, "").split(os.pathsep)))


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _read(path: str) -> str:
    return os.fsdecode(read_regular(path, MAX_READ_BYTES))

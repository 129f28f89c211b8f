"""The Codex skill: its text, a shim, and a copy of this package, so that it needs nothing else."""

import hashlib
import json
import os
import shutil
import tempfile
import time
from pathlib import Path

from csa import __version__
from csa.errors import Refusal
from csa.providers import codex
from csa.system.files import read_json, write_file
from csa.system.process import PACKAGE_FOLDER

NAME = "claude-subagents"
MANIFEST = "installed.json"
# SKILL.md spells its own folder so, and `install` writes the real one in its place.
FOLDER_PLACEHOLDER = f"/home/you/.codex/skills/{NAME}"
# Likewise for the WSL distro, which `install` knows if it runs in one.
DISTRO_PLACEHOLDER = "Ubuntu"
# Contents by relative path.
Files = dict[str, bytes]


def codex_home() -> Path:
    return Path(codex.codex_home())


def default_folder() -> Path:
    return codex_home() / "skills" / NAME


def script_path(folder: Path) -> Path:
    return folder / "scripts" / "csa.py"


def skill_files(folder: Path) -> Files:
    """All that the skill has when it is installed at `folder`, but for its manifest."""
    package = _read_files(Path(PACKAGE_FOLDER))
    # A wheel and an installed skill have the skill's own files in the package. A checkout has them beside it.
    if "_skill/SKILL.md" not in package:
        checkout = Path(PACKAGE_FOLDER).parent
        package["_skill/SKILL.md"] = (checkout / "SKILL.md").read_bytes()
        for name, content in _read_files(checkout / "skill").items():
            package[f"_skill/{name}"] = content
    distro = os.environ.get("WSL_DISTRO_NAME") or DISTRO_PLACEHOLDER
    files = {}
    for name, content in package.items():
        files[f"lib/csa/{name}"] = content
        if name.startswith("_skill/"):
            text = content.replace(DISTRO_PLACEHOLDER.encode(), os.fsencode(distro))
            files[name.removeprefix("_skill/")] = text.replace(FOLDER_PLACEHOLDER.encode(), bytes(folder))
    # Codex would take a second SKILL.md below the folder for a second skill of the same name.
    files["lib/csa/_skill/SKILL.md.in"] = files.pop("lib/csa/_skill/SKILL.md")
    return files


def install(folder: Path) -> Path | None:
    """Puts the skill at `folder`. If that held files of somebody else's, returns where they are now."""
    target = folder.resolve()
    files = skill_files(folder)
    manifest = {"version": __version__, "files": _digests(files)}
    files[MANIFEST] = json.dumps(manifest, indent=1).encode()
    backup = None
    if foreign := _foreign_files(target):
        backup = _back_up(target, foreign)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".csa-install-", dir=target.parent) as scratch:
        for name, content in files.items():
            write_file(f"{scratch}/new/{name}", content)
        if target.exists():
            target.rename(f"{scratch}/old")
        os.rename(f"{scratch}/new", target)
    return backup


def installed_version(folder: Path) -> tuple[str, bool] | None:
    """The version at `folder`, and whether its files are those that this csa would install."""
    manifest = read_json(str(folder / MANIFEST))
    if not isinstance(manifest, dict):
        return None
    return str(manifest.get("version")), manifest.get("files") == _digests(skill_files(folder))


def other_copies(folder: Path) -> list[Path]:
    """The other places where Codex would find this skill. With two skills of one name, it injects neither."""
    roots = [codex_home(), Path.home() / ".agents"]
    for project in (Path.cwd(), *Path.cwd().parents):
        roots += [project / ".agents", project / ".codex"]
    found = set()
    for root in roots:
        for path in root.glob("skills/*/SKILL.md"):
            if _is_this_skill(path):
                found.add(path.parent.resolve())
    return sorted(found - {folder.resolve()})


def _is_this_skill(path: Path) -> bool:
    try:
        front_matter = path.read_text(errors="replace").splitlines()[:10]
    except OSError:
        return False
    return f"name: {NAME}" in map(str.strip, front_matter)


def _paths_in(folder: Path) -> list[Path]:
    """The files and links at any depth, but for Python's caches."""
    paths = []
    for path in sorted(folder.rglob("*")):
        if (path.is_file() or path.is_symlink()) and "__pycache__" not in path.parts:
            paths.append(path)
    return paths


def _read_files(folder: Path) -> Files:
    files = {}
    for path in filter(Path.is_file, _paths_in(folder)):
        name = str(path.relative_to(folder)).removesuffix(".in")
        files[name] = path.read_bytes()
    return files


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _digests(files: Files) -> dict[str, str]:
    return {name: _digest(content) for name, content in files.items()}


def _foreign_files(target: Path) -> list[Path]:
    """What an update would destroy: files that somebody added or edited, or another tool's skill of this name."""
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return []
    manifest = read_json(str(target / MANIFEST))
    is_skill = isinstance(manifest, dict) or _is_this_skill(target / "SKILL.md")
    if not is_skill or (target / ".git").exists():
        message = f"{target} exists, and is not an installed {NAME} skill."
        raise Refusal("not_a_skill", message, f"Move it away, or pass --dir with a folder named {NAME}.")
    installed = {}
    if isinstance(manifest, dict):
        installed = manifest.get("files", {})
    foreign = []
    for path in _paths_in(target):
        name = str(path.relative_to(target))
        if name == MANIFEST:
            continue
        if path.is_symlink() or installed.get(name) != _digest(path.read_bytes()):
            foreign.append(path)
    return foreign


def _back_up(target: Path, paths: list[Path]) -> Path:
    codex_home().mkdir(parents=True, exist_ok=True)
    backup = Path(tempfile.mkdtemp(prefix=f"{NAME}-replaced-{time.strftime('%Y%m%d')}-", dir=codex_home()))
    for path in paths:
        copy = backup / path.relative_to(target)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy, follow_symlinks=False)
    return backup

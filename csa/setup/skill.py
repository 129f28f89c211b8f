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
from csa.system.files import read_json
from csa.system.process import PACKAGE_FOLDER

NAME = "claude-subagents"
MANIFEST = "installed.json"
# SKILL.md spells its own folder so, and `install` writes the real one in its place.
FOLDER_PLACEHOLDER = f"/home/you/.codex/skills/{NAME}"
Files = dict[str, bytes]


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"))


def default_folder() -> Path:
    return codex_home() / "skills" / NAME


def skill_files(folder: Path) -> Files:
    package = _read(Path(PACKAGE_FOLDER))
    if "_skill/SKILL.md" not in package:
        checkout = Path(PACKAGE_FOLDER).parent
        texts = {"SKILL.md": (checkout / "SKILL.md").read_bytes(), **_read(checkout / "skill")}
        package.update({f"_skill/{name}": content for name, content in texts.items()})
    files = {name.removeprefix("_skill/"): content for name, content in package.items() if name.startswith("_skill/")}
    # Codex would take a second SKILL.md below the folder for a second skill of the same name.
    package["_skill/SKILL.md.in"] = package.pop("_skill/SKILL.md")
    files = {name: content.replace(FOLDER_PLACEHOLDER.encode(), bytes(folder)) for name, content in files.items()}
    return {**files, **{f"lib/csa/{name}": content for name, content in package.items()}}


def install(folder: Path) -> Path | None:
    """Returns where it put the files in the old folder that were not its own, if there were any."""
    target = folder.resolve()
    files = skill_files(folder)
    foreign = _foreign_files(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    backup = _keep(target, foreign) if foreign else None
    with tempfile.TemporaryDirectory(prefix=".csa-install-", dir=target.parent) as scratch:
        fresh, old = Path(scratch, "new"), Path(scratch, "old")
        manifest = {"version": __version__, "files": _digests(files)}
        for name, content in {**files, MANIFEST: json.dumps(manifest, indent=1).encode()}.items():
            (fresh / name).parent.mkdir(parents=True, exist_ok=True)
            (fresh / name).write_bytes(content)
        if target.exists():
            target.rename(old)
        fresh.rename(target)
    return backup


def installed_version(folder: Path) -> tuple[str, bool] | None:
    """The version at `folder`, and whether its files are those that this csa would install."""
    manifest = read_json(str(folder / MANIFEST))
    if not isinstance(manifest, dict):
        return None
    return str(manifest.get("version")), manifest.get("files") == _digests(skill_files(folder))


def other_copies(folder: Path) -> list[Path]:
    """With two skills of one name, Codex injects neither."""
    projects = [Path.cwd(), *Path.cwd().parents]
    roots = [codex_home(), Path.home() / ".agents", *(p / name for p in projects for name in (".agents", ".codex"))]
    found = {path.parent.resolve() for root in roots for path in root.glob("skills/*/SKILL.md") if _is_this_skill(path)}
    return sorted(found - {folder.resolve()})


def _is_this_skill(path: Path) -> bool:
    try:
        return f"name: {NAME}" in map(str.strip, path.read_text(errors="replace").splitlines()[:10])
    except OSError:
        return False


def _read(folder: Path) -> Files:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
    return {name.removesuffix(".in"): content for name, content in files.items()}


def _digests(files: Files) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def _foreign_files(target: Path) -> list[Path]:
    """What an update would destroy: files that somebody added or edited, or another tool's skill of this name."""
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return []
    manifest = read_json(str(target / MANIFEST))
    if (target / ".git").exists() or not (isinstance(manifest, dict) or _is_this_skill(target / "SKILL.md")):
        message = f"{target} exists, and is not an installed {NAME} skill."
        raise Refusal("not_a_skill", message, f"Move it away, or pass --dir with a folder named {NAME}.")
    own = manifest.get("files", {}) if isinstance(manifest, dict) else {}
    paths = (p for p in target.rglob("*") if (p.is_file() or p.is_symlink()) and "__pycache__" not in p.parts)
    return [
        path
        for path in paths
        if path != target / MANIFEST
        and (
            path.is_symlink() or own.get(str(path.relative_to(target))) != hashlib.sha256(path.read_bytes()).hexdigest()
        )
    ]


def _keep(target: Path, paths: list[Path]) -> Path:
    codex_home().mkdir(parents=True, exist_ok=True)
    backup = Path(tempfile.mkdtemp(prefix=f"{NAME}-replaced-{time.strftime('%Y%m%d')}-", dir=codex_home()))
    for path in paths:
        copy = backup / path.relative_to(target)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy, follow_symlinks=False)
    return backup

"""The Codex rule that lets csa run outside Codex's sandbox without a prompt."""

import json
from pathlib import Path

from csa.setup.skill import codex_home

# The verbs that need the network, a process that outlives the call, or the right to write `.git`.
VERBS = ("review", "start", "resume", "send", "cancel", "apply", "clean", "doctor")
GRANTS = (
    f"It lets Codex run csa's {', '.join(VERBS)} outside its sandbox without asking you. "
    "Through --allow-bash, --verify or --on-permission, that is any command, with your full rights. "
    "`respond` is left out, so that Codex's own sandbox and approvals still apply to it."
)


def rule_path() -> Path:
    return codex_home() / "rules" / "csa.rules"


def rule_text(skill_folder: Path) -> str:
    pattern = ["python3", str(skill_folder / "scripts" / "csa.py"), list(VERBS)]
    return f'prefix_rule(pattern={json.dumps(pattern, ensure_ascii=False)}, decision="allow")'


def write_rule(skill_folder: Path) -> None:
    """Adds to the file, which may hold rules of the user's."""
    path, rule = rule_path(), rule_text(skill_folder)
    existing = path.read_text() if path.exists() else ""
    if rule not in existing.splitlines():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(f"\n{rule}\n" if existing else f"{rule}\n")

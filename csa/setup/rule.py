"""The Codex rule that lets csa run outside Codex's sandbox without a prompt."""

import json
from pathlib import Path

from csa.setup.skill import codex_home, script_path
from csa.system.files import read_regular

# The verbs that need the network, a process that outlives the call, or the right to write `.git`.
VERBS = ("review", "delegate", "start", "resume", "verify", "send", "cancel", "apply", "clean", "doctor")
GRANTS = (
    f"It lets Codex run csa's {', '.join(VERBS)} outside its sandbox without asking you. "
    "Through --allow-bash, --verify or --on-permission, that is any command, with your full rights. "
    "`respond` is left out, so that Codex's own sandbox and approvals still apply to it."
)


def rule_path() -> Path:
    return codex_home() / "rules" / "csa.rules"


def rule_text(skill_folder: Path) -> str:
    pattern = ["python3", str(script_path(skill_folder)), list(VERBS)]
    return f'prefix_rule(pattern={json.dumps(pattern, ensure_ascii=False)}, decision="allow")'


def write_rule(skill_folder: Path) -> None:
    """Adds to the file, which may hold rules of the user's."""
    path = rule_path()
    rule = rule_text(skill_folder).encode()
    existing = read_regular(str(path))
    if rule in existing.splitlines():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        if existing and not existing.endswith(b"\n"):
            file.write(b"\n")
        file.write(rule + b"\n")

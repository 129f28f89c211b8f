import os
import textwrap
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from csa import __version__
from csa.cli.output import print_json, show_text
from csa.errors import Refusal
from csa.setup import mcp_config, rule, skill
from csa.tasks.guards import refuse_inside_run
from csa.tasks.paths import linux_path, windows_path

EXAMPLES = ("csa install --mcp", "csa install --write-rule", "csa install --dir ~/.agents/skills/claude-subagents")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--mcp", action="store_true", help="also add csa's MCP server to Codex's config")
    parser.add_argument("--dir", metavar="DIR", help=f"the skill's own folder (default: ~/.codex/skills/{skill.NAME})")
    parser.add_argument("--write-rule", action="store_true", help="also let Codex run csa outside its sandbox, unasked")


def run(arguments: Namespace) -> int:
    refuse_inside_run()
    folder = skill.default_folder()
    if arguments.dir:
        folder = Path(linux_path(arguments.dir))
    folder = Path(os.path.abspath(folder))
    try:
        backup = skill.install(folder)
        if arguments.write_rule:
            rule.write_rule(folder)
    except OSError as error:
        raise Refusal("not_writable", f"The skill cannot be installed: {error}.", "Choose another --dir.") from None
    report: dict[str, Any] = {
        "path": str(folder),
        "version": __version__,
        "rule_written": arguments.write_rule,
        "rule": rule.rule_text(folder),
        "rule_path": str(rule.rule_path()),
        "rule_grants": rule.GRANTS,
        "mcp": None,
        "windows": _for_windows(folder),
        "warnings": _warnings(folder, backup),
    }
    if arguments.mcp:
        report["mcp"] = {"config": str(mcp_config.config_path()), "changed": _register(folder, report["warnings"])}
    if arguments.json:
        print_json(report)
    else:
        show_text("\n\n".join(_paragraphs(report)), None, "")
    return 0


def _register(folder: Path, warnings: list[str]) -> bool:
    try:
        return mcp_config.register(folder)
    except Refusal as refusal:
        message = " ".join([refusal.message, "The skill is installed, and the config is as it was.", *warnings])
        raise Refusal(refusal.code, message, refusal.hint) from None


def _warnings(folder: Path, backup: Path | None) -> list[str]:
    warnings = []
    for other in skill.other_copies(folder):
        warnings.append(f"A second copy is at {other}. Codex loads neither until one is removed.")
    if backup is not None:
        warnings.append(f"The old folder had files that csa did not put there. They are now in {backup}.")
    return warnings


def _for_windows(folder: Path) -> dict[str, object] | None:
    """In WSL, what a Codex that runs on Windows needs."""
    distro = os.environ.get("WSL_DISTRO_NAME")
    if not distro:
        return None
    return {
        "tested": False,
        "config": "%UserProfile%\\.codex\\config.toml",
        "mcp_entry": mcp_config.windows_table(folder, distro),
        "mcp_first_line": mcp_config.GRACE_LINE,
        "skill_from": windows_path(str(folder), distro),
        "skill_to": f"%UserProfile%\\.codex\\skills\\{skill.NAME}",
    }


def _paragraphs(report: dict[str, Any]) -> list[str]:
    paragraphs = [f"Installed csa {__version__} at {report['path']}\nIn Codex, mention ${skill.NAME} to use it."]
    if report["mcp"]:
        paragraphs.append(
            f"The MCP server `csa` is in {report['mcp']['config']}. Restart Codex to load it.\n"
            "Codex asks you before each tool but wait, list and diff. If your tests need variables of their own, add\n"
            "their names to `env_vars` there. `csa doctor` tries the server."
        )
    else:
        paragraphs.append("`csa install --mcp` also gives Codex csa's verbs as tools, so that a task takes one call.")
    if report["rule_written"]:
        paragraphs += _rule_paragraphs("This rule is now in", report)
    elif not report["mcp"]:
        paragraphs += _rule_paragraphs(
            "Codex asks you before each task. To stop that, `--write-rule` adds this to", report
        )
    if windows := report["windows"]:
        paragraphs += [
            f"For a Codex that runs on Windows (untested), add this to {windows['config']}:",
            textwrap.indent(windows["mcp_entry"], "  "),
            "put this line at the top of that file:",
            f"  {windows['mcp_first_line']}",
            f"and copy {windows['skill_from']}\nto {windows['skill_to']}",
        ]
    for warning in report["warnings"]:
        paragraphs.append(f"Warning: {warning}")
    return paragraphs


def _rule_paragraphs(lead: str, report: dict[str, Any]) -> list[str]:
    grants = textwrap.fill(report["rule_grants"], 100, break_on_hyphens=False)
    return [f"{lead} {report['rule_path']}:", f"  {report['rule']}", grants]

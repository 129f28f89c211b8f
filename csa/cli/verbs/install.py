import os
import textwrap
from argparse import ArgumentParser, Namespace
from pathlib import Path

from csa import __version__
from csa.cli.output import print_json, show_text
from csa.errors import Refusal
from csa.setup import rule, skill
from csa.tasks.guards import refuse_inside_run
from csa.tasks.paths import linux_path

EXAMPLES = ("csa install", "csa install --write-rule", "csa install --dir ~/.agents/skills/claude-subagents")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--dir", metavar="DIR", help=f"the skill's own folder (default: ~/.codex/skills/{skill.NAME})")
    parser.add_argument("--write-rule", action="store_true", help="also let Codex run csa outside its sandbox, unasked")


def run(arguments: Namespace) -> int:
    refuse_inside_run()
    folder = Path(os.path.abspath(linux_path(arguments.dir) if arguments.dir else skill.default_folder()))
    try:
        backup = skill.install(folder)
        if arguments.write_rule:
            rule.write_rule(folder)
    except OSError as error:
        raise Refusal("not_writable", f"The skill cannot be installed: {error}.", "Choose another --dir.") from None
    warnings = [
        f"A second copy is at {other}. Codex loads neither until one is removed."
        for other in skill.other_copies(folder)
    ]
    if backup is not None:
        warnings.append(f"The old folder had files that csa did not put there. They are now in {backup}.")
    if arguments.json:
        described = {"rule": rule.rule_text(folder), "rule_path": str(rule.rule_path()), "rule_grants": rule.GRANTS}
        outcome = {"path": str(folder), "version": __version__, "rule_written": arguments.write_rule}
        print_json({**outcome, **described, "warnings": warnings})
    else:
        show_text(_text(folder, arguments.write_rule, warnings), None, "")
    return 0


def _text(folder: Path, written: bool, warnings: list[str]) -> str:
    lead = (
        "This rule is now in"
        if written
        else "Codex asks you before each task. To stop that, `--write-rule` adds this to"
    )
    paragraphs = [
        f"Installed csa {__version__} at {folder}\nIn Codex, mention ${skill.NAME} to use it.",
        f"{lead} {rule.rule_path()}:",
        f"  {rule.rule_text(folder)}",
        textwrap.fill(rule.GRANTS, 100, break_on_hyphens=False),
    ]
    return "\n\n".join([*paragraphs, *(f"Warning: {warning}" for warning in warnings)])

from argparse import ArgumentParser, Namespace

from csa.cli import flags
from csa.cli.output import print_json, show_text
from csa.cli.style import paragraphs
from csa.errors import Refusal
from csa.tasks.clean import Cleaning, clean, purge, undo
from csa.tasks.set_aside import KEPT_DAYS

EXAMPLES = (
    "csa clean --dry-run",
    "csa clean --older-than 7",
    "csa clean --task docs --task fix --discard",
    "csa clean --undo --task docs",
    "csa clean --purge",
)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_tasks(parser, "only this task")
    parser.add_argument("--older-than", type=flags.non_negative, metavar="DAYS", help="only tasks that ended earlier")
    parser.add_argument("--dry-run", action="store_true", help="say what would happen")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--discard", action="store_true", help="with --task, remove it even if its work is not applied")
    add("--undo", action="store_true", help=f"with --task, bring back a task removed in the last {KEPT_DAYS} days")
    add("--purge", action="store_true", help="destroy the removed tasks, so that they cannot be brought back")


def run(arguments: Namespace) -> int:
    root = flags.location_of(arguments).root
    tasks, days, dry_run = arguments.task, arguments.older_than, arguments.dry_run
    if arguments.undo and days is not None:
        raise Refusal("bad_option", "--undo takes tasks by name, not by age.", "Leave out --older-than.")
    if arguments.undo:
        cleaning = undo(root, tasks, dry_run=dry_run)
    elif arguments.purge:
        cleaning = purge(root, tasks, older_than_days=days, dry_run=dry_run)
    else:
        cleaning = clean(root, tasks, older_than_days=days, dry_run=dry_run, discard=arguments.discard)
    if arguments.json:
        print_json(cleaning.to_json())
    else:
        show_text(paragraphs(_lines(cleaning)) or "Nothing to clean.")
    return 0


def _lines(cleaning: Cleaning) -> list[str]:
    lines = [f"Warning: {warning}" for warning in cleaning.warnings]
    for verb, names in (("purge", cleaning.purged), ("restore", cleaning.restored), ("remove", cleaning.removed)):
        done = f"{verb}d"
        if cleaning.dry_run:
            done = f"would {verb}"
        lines += [f"{done} {name}" for name in names]
    lines += [f"kept {kept.task}: {kept.reason}" for kept in cleaning.kept]
    if cleaning.kept:
        lines.append("`csa clean --task ID --discard` removes a finished task all the same, and --undo brings it back.")
    return lines

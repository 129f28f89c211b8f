from argparse import ArgumentParser, Namespace

from csa.cli import flags
from csa.cli.output import print_json, show_text
from csa.tasks.clean import clean
from csa.text import one_line

EXAMPLES = ("csa clean --dry-run", "csa clean --older-than 7", "csa clean --task docs --discard")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--task", metavar="ID", help="only this task")
    flags.add_location(parser)
    parser.add_argument("--older-than", type=flags.non_negative, metavar="DAYS", help="only tasks that ended before")
    parser.add_argument("--dry-run", action="store_true", help="say what would happen")
    parser.add_argument("--discard", action="store_true", help="with --task, remove it even if work would be lost")


def run(arguments: Namespace) -> int:
    root = flags.location_of(arguments).root
    cleaning = clean(
        root, arguments.task, older_than_days=arguments.older_than, dry_run=arguments.dry_run, discard=arguments.discard
    )
    if arguments.json:
        print_json(cleaning.to_json())
        return 0
    lines = [f"{'would remove' if cleaning.dry_run else 'removed'} {name}" for name in cleaning.removed]
    lines += [one_line(f"kept {kept.task}: {kept.reason}") for kept in cleaning.kept]
    if cleaning.kept:
        lines.append("To remove a finished task with its work: `csa clean --task ID --discard`.")
    show_text("\n".join(lines) or "Nothing to clean.", None, "")
    return 0

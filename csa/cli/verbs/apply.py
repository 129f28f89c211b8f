from argparse import ArgumentParser, Namespace

from csa.cli import flags
from csa.cli.output import print_json, show_text
from csa.tasks.work import apply
from csa.text import count, one_line

EXAMPLES = ("csa apply --task docs",)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_task(parser, required=True)
    parser.add_argument("--accept-changes", action="store_true", help="apply even if changes are out of scope")


def run(arguments: Namespace) -> int:
    root = flags.location_of(arguments).root
    applied, warnings = apply(root, arguments.task, accept_changes=arguments.accept_changes)
    if arguments.json:
        print_json({"task": arguments.task, "applied": applied, "warnings": warnings})
        return 0
    summary = f"Applied {count(len(applied), 'file')}, uncommitted:" if applied else "There is nothing left to apply."
    lines = [*(f"Warning: {warning}" for warning in warnings), summary, *(f"  {one_line(path)}" for path in applied)]
    show_text("\n".join([*lines, f"Next: `csa clean --task {arguments.task}` removes the worktree."]), None, "")
    return 0

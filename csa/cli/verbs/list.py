from argparse import ArgumentParser, Namespace
from itertools import islice

from csa.cli import flags
from csa.cli.output import show_json, show_text
from csa.store.layout import runs_folder
from csa.tasks.describe import describe, describe_foreign
from csa.tasks.listing import TaskListing, started_at

EXAMPLES = ("csa list", "csa list --active --json", "csa list --limit 10")


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_location(parser)
    parser.add_argument("--active", action="store_true", help="only the tasks that are running")
    parser.add_argument("--limit", type=flags.positive_whole, metavar="N", help="only the latest N")
    flags.add_max_bytes(parser)


def run(arguments: Namespace) -> int:
    root = flags.location_of(arguments).root
    listing = TaskListing(root)
    states = listing.active
    if not arguments.active:
        states = [*listing.open, *islice(listing.finished(), arguments.limit)]
    newest_first = sorted(states, key=started_at, reverse=True)
    tasks = [describe(state) for state in newest_first[: arguments.limit]]
    cost = sum(task["cost_usd"] or 0 for task in tasks)
    report = {
        "tasks": tasks,
        "totals": {"tasks": len(tasks), "cost_usd": round(cost, 6)},
        **describe_foreign(listing.foreign),
    }
    if arguments.json:
        show_json(report, arguments.max_bytes, runs_folder(root))
    else:
        from csa.cli.status_text import list_text

        show_text(list_text(report), arguments.max_bytes, runs_folder(root))
    listing.remember()
    return 0

from argparse import ArgumentParser, Namespace
from itertools import islice

from csa.cli import flags
from csa.cli.invocation import foreign_json
from csa.cli.output import show_json, show_text
from csa.cli.status_text import foreign_text, task_table
from csa.store.layout import runs_folder
from csa.tasks.describe import describe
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
    states = listing.active if arguments.active else [*listing.open, *islice(listing.finished(), arguments.limit)]
    tasks = [describe(state) for state in sorted(states, key=started_at, reverse=True)[: arguments.limit]]
    totals = {"tasks": len(tasks), "cost_usd": round(sum(task["cost_usd"] or 0 for task in tasks), 6)}
    if arguments.json:
        show_json(
            {"tasks": tasks, "totals": totals, **foreign_json(listing.foreign)}, arguments.max_bytes, runs_folder(root)
        )
    else:
        show_text(
            "\n".join([task_table(tasks), *foreign_text(foreign_json(listing.foreign))]),
            arguments.max_bytes,
            runs_folder(root),
        )
    listing.remember()
    return 0

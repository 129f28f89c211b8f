from argparse import ArgumentParser, Namespace

from csa.cli import flags
from csa.cli.output import print_json
from csa.tasks.control import cancel
from csa.tasks.describe import describe

EXAMPLES = ("csa cancel --task fix",)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_task(parser, required=True)


def run(arguments: Namespace) -> int:
    print_json(describe(cancel(flags.location_of(arguments).root, arguments.task)))
    return 0

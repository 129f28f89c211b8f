from argparse import ArgumentParser, Namespace

from csa.cli import flags
from csa.cli.exit_codes import exit_code
from csa.cli.show_result import show_result

EXAMPLES = ("csa result", "csa result --task audit --json --max-bytes 30000", "csa result --format markdown --check")


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_task(parser, required=False)
    parser.add_argument("--wait", type=flags.non_negative, metavar="SEC", help="wait until the task ends or asks")
    flags.add_format(parser)
    flags.add_check(parser)
    flags.add_max_bytes(parser)


def run(arguments: Namespace) -> int:
    state = flags.task_of(arguments)
    if arguments.wait is not None:
        from csa.tasks.control import wait_for_news

        state = wait_for_news(state, arguments.wait)
    show_result(state, arguments, as_json=arguments.json)
    return exit_code([state], arguments)

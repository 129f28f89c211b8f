from argparse import ArgumentParser, Namespace

from csa.cli import flags, run_flags
from csa.tasks.review import start_review

EXAMPLES = (
    "csa review",
    "csa review --base main -m 'Look hardest at error handling'",
    "csa review --base origin/main --fail-on high --format github",
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "csa review [--base REF | --commit REV | --of TASK | --again REVIEW] [FLAG ...]"
    flags.add_prompt(parser, required=False, what="what to look at hardest")
    parser.add_argument("--task", action=flags.OneTask, metavar="ID", help="an id of your own choosing")
    flags.add_location(parser)
    run_flags.add_options(parser, "review")


def run(arguments: Namespace) -> int:
    location = flags.location_of(arguments)
    choices = run_flags.choices_of(arguments, "review")
    focus = flags.prompt_of(arguments)
    launched = start_review(location, arguments.task, choices, focus, attached=not arguments.detach)
    return run_flags.wait_and_print(launched, arguments, as_json=arguments.json)

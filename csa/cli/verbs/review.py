from argparse import ArgumentParser, Namespace

from csa.cli import flags, run_flags
from csa.tasks.review import start_review

EXAMPLES = (
    "csa review",
    "csa review --base main -m 'Look hardest at error handling'",
    "csa review --base origin/main --fail-on high --format github",
)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_prompt(parser, required=False, what="what to look at hardest")
    parser.add_argument("--task", metavar="ID", help="an id of your own choosing")
    flags.add_location(parser)
    flags.add_format(parser)
    run_flags.add_options(parser, "review")


def run(arguments: Namespace) -> int:
    location = flags.location_of(arguments)
    choices = run_flags.choices_of(arguments, "review")
    launched = start_review(
        location, arguments.task, choices, flags.prompt_of(arguments), attached=not arguments.detach
    )
    return run_flags.attend(launched, arguments, as_json=arguments.json)

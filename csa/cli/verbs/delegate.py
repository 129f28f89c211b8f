from argparse import ArgumentParser, Namespace

from csa.cli import flags, run_flags
from csa.tasks.delegate import delegate

EXAMPLES = (
    "csa delegate -m 'Reject expired tokens.' --verify 'pytest -q'",
    "csa delegate --prompt fix.md --scope src/auth --scope tests --verify 'pytest -q' --reviewer codex --apply",
    "csa delegate --from review-0101-1200-a1b2c3 --verify 'npm test'",
)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_prompt(parser, required=False, what="what to change")
    parser.add_argument("--task", metavar="ID", help="an id of your own choosing")
    flags.add_location(parser)
    flags.add_format(parser)
    run_flags.add_options(parser, "delegate")


def run(arguments: Namespace) -> int:
    location = flags.location_of(arguments)
    choices = run_flags.choices_of(arguments, "delegate")
    launched = delegate(location, arguments.task, choices, flags.prompt_of(arguments), attached=not arguments.detach)
    return run_flags.attend(launched, arguments, as_json=arguments.json)

from argparse import ArgumentParser, Namespace

from csa.cli import flags, run_flags
from csa.tasks.start import start

EXAMPLES = (
    "csa start --task audit -m 'Look for races in the job queue'",
    "csa start --task fix --mode write --scope src/auth --allow-bash pytest --verify 'pytest -q' --prompt fix.md",
    "csa start --task docs --mode write --scope docs --worktree --detach -m 'Document the new flags'",
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "csa start --task ID (-m TEXT | --prompt FILE) [FLAG ...]"
    parser.add_argument(
        "--task",
        required=True,
        action=flags.OneTask,
        metavar="ID",
        help="a new id: lower-case letters, digits and dashes",
    )
    flags.add_prompt(parser)
    flags.add_location(parser)
    run_flags.add_options(parser, "start")


def run(arguments: Namespace) -> int:
    location = flags.location_of(arguments)
    choices = run_flags.choices_of(arguments, "start")
    launched = start(location, arguments.task, choices, flags.prompt_of(arguments), attached=not arguments.detach)
    return run_flags.wait_and_print(launched, arguments, as_json=True)

from argparse import ArgumentParser, Namespace

from csa.cli import flags, run_flags
from csa.tasks.resume import NextAttempt, resume

EXAMPLES = (
    "csa resume --task fix --allow-bash 'npm test' -m 'You may run the tests now.'",
    "csa resume --task audit --mode write --scope src -m 'Fix what you found.'",
)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_task(parser, required=True)
    flags.add_prompt(parser)
    parser.add_argument("--accept-changes", action="store_true", help="waive the violations of earlier attempts")
    parser.add_argument("--new-session", action="store_true", help="send all of the task's prompts to a new session")
    run_flags.add_work(parser)
    run_flags.add_worker(parser)


def run(arguments: Namespace) -> int:
    root = flags.location_of(arguments).root
    following = NextAttempt(
        wishes=run_flags.wishes_of(arguments),
        accept_changes=arguments.accept_changes,
        new_session=arguments.new_session,
        schema=run_flags.schema_of(arguments),
        prose=arguments.schema == "none",
    )
    launched = resume(root, arguments.task, following, flags.prompt_of(arguments), attached=not arguments.detach)
    return run_flags.attend(launched, arguments, as_json=True)

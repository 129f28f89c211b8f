from argparse import ArgumentParser, Namespace

from csa.cli import flags, run_flags
from csa.run import Place
from csa.tasks.start import NewTask, start

EXAMPLES = (
    "csa start --task audit -m 'Look for races in the job queue'",
    "csa start --task fix --mode write --scope src/auth --allow-bash 'pytest -q' --verify 'pytest -q' --prompt fix.md",
    "csa start --task docs --mode write --scope docs --worktree --detach -m 'Document the new flags'",
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--task", required=True, metavar="ID", help="a new id: lower-case letters, digits and dashes")
    flags.add_prompt(parser)
    flags.add_location(parser)
    run_flags.add_provider(parser)
    parser.add_argument("--worktree", action="store_true", help="work in a checkout of HEAD, on the branch csa/ID")
    parser.add_argument("--include-dirty", action="store_true", help="seed the worktree with uncommitted changes")
    run_flags.add_work(parser)
    run_flags.add_worker(parser)


def run(arguments: Namespace) -> int:
    location = flags.location_of(arguments)
    new = NewTask(
        task_id=arguments.task,
        wishes=run_flags.wishes_of(arguments),
        provider=arguments.provider,
        place=Place.WORKTREE if arguments.worktree else Place.SHARED,
        include_dirty=arguments.include_dirty,
        schema=run_flags.schema_of(arguments),
        prose=arguments.schema == "none",
    )
    launched = start(location, new, flags.prompt_of(arguments), attached=not arguments.detach)
    return run_flags.attend(launched, arguments, as_json=True)

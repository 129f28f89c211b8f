from argparse import ArgumentParser, Namespace

from csa.cli import flags, run_flags
from csa.errors import Refusal
from csa.run import Place
from csa.tasks.review import Subject, start_review
from csa.tasks.start import NewTask, fresh_id

EXAMPLES = (
    "csa review",
    "csa review --base main -m 'Look hardest at error handling'",
    "csa review --base origin/main --fail-on high --format github",
)


def add_arguments(parser: ArgumentParser) -> None:
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--base", metavar="REF", help="review the commits since the merge base with REF")
    subject.add_argument("--commit", metavar="REV", help="review one commit")
    parser.add_argument("--include-dirty", action="store_true", help="with --base, add the uncommitted changes")
    flags.add_prompt(parser, required=False, what="what to look at hardest")
    parser.add_argument("--task", metavar="ID", help="an id of your own choosing")
    flags.add_location(parser)
    flags.add_format(parser)
    run_flags.add_provider(parser)
    run_flags.add_worker(parser)


def run(arguments: Namespace) -> int:
    if arguments.include_dirty and arguments.commit is not None:
        raise Refusal("bad_option", "A commit has no uncommitted changes.", "Use --include-dirty with --base.")
    location = flags.location_of(arguments)
    task_id = fresh_id("review") if arguments.task is None else arguments.task
    new = NewTask(task_id, run_flags.wishes_of(arguments), arguments.provider, Place.SNAPSHOT)
    subject = Subject(arguments.base, arguments.commit, arguments.include_dirty, flags.prompt_of(arguments))
    return run_flags.attend(
        start_review(location, new, subject, attached=not arguments.detach), arguments, as_json=arguments.json
    )

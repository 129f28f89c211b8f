"""Flags that several verbs share."""

from argparse import Action, ArgumentError, ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer

from csa.cli.output import notices
from csa.store.layout import Location
from csa.tasks.listing import TaskListing
from csa.tasks.paths import find_location
from csa.tasks.reconcile import TaskState, require
from csa.tasks.recovery import roll_back_apply
from csa.types.findings import SEVERITIES


class OneTask(Action):
    """Stores `--task` for a verb that takes one, where argparse would drop all but the last in silence."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: object, flag: str | None = None) -> None:
        if getattr(namespace, self.dest) is not None:
            raise ArgumentError(self, "this verb takes one task; run it once for each")
        setattr(namespace, self.dest, value)


def non_negative(text: str) -> float:
    try:
        if 0 <= float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a finite number of zero or more")


def positive(text: str) -> float:
    try:
        if 0 < float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a positive, finite number")


def positive_whole(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 16 and int(text) > 0):
        raise ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def add_location(parser: ArgumentParser) -> None:
    parser.add_argument("--cwd", default=".", metavar="DIR", help="a folder in the repository (default: this one)")
    parser.add_argument("--allow-windows-fs", action="store_true", help="accept a --cwd on a Windows drive")


def add_task(parser: ArgumentParser, *, required: bool) -> None:
    if required:
        parser.add_argument("--task", action=OneTask, required=True, metavar="ID", help="the task")
    else:
        parser.add_argument("--task", action=OneTask, metavar="ID", help="the task (default: the latest)")
    add_location(parser)


def add_tasks(parser: ArgumentParser, what: str, *, required: bool = False) -> None:
    parser.add_argument(
        "--task", action="append", default=[], required=required, metavar="ID", help=f"{what}; repeatable"
    )
    add_location(parser)


def add_max_bytes(parser: _ActionsContainer) -> None:
    parser.add_argument("--max-bytes", type=positive_whole, metavar="N", help="cut the output to N bytes")


def add_check(parser: _ActionsContainer) -> None:
    parser.add_argument(
        "--check", action="store_true", help="exit 3 unless complete, 4 unless the review approves, 5 if still running"
    )
    parser.add_argument(
        "--fail-on",
        choices=SEVERITIES,
        metavar="SEVERITY",
        help=f"like --check, but exit 4 for a finding at least this severe: {', '.join(SEVERITIES)}",
    )


def add_format(parser: _ActionsContainer) -> None:
    parser.add_argument("--format", choices=("markdown", "github"), help="a report to post, or workflow annotations")


def add_prompt(parser: ArgumentParser, *, required: bool = True, what: str = "the prompt") -> None:
    source = parser.add_mutually_exclusive_group(required=required)
    source.add_argument("-m", "--message", metavar="TEXT", help=what)
    source.add_argument("--prompt", metavar="FILE", help="read it from FILE, or from stdin with -")


def location_of(arguments: Namespace) -> Location:
    """The repository that `--cwd` names, with any `apply` that was killed there rolled back."""
    location = find_location(arguments.cwd, allow_windows_fs=arguments.allow_windows_fs)
    notices.extend(roll_back_apply(location.root))
    return location


def task_of(arguments: Namespace) -> TaskState:
    root = location_of(arguments).root
    if arguments.task is None:
        return TaskListing(root).latest()
    return require(root, arguments.task)


def prompt_of(arguments: Namespace) -> str:
    from csa.tasks.inputs import MAX_PROMPT_BYTES, read_text

    if arguments.prompt is None:
        return str(arguments.message or "")
    return read_text(arguments.prompt, "prompt", MAX_PROMPT_BYTES)

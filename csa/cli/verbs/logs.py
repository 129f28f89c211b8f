from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import islice

from csa.cli import flags
from csa.cli.output import show_json, truncation_notice, write
from csa.cli.style import by_meaning
from csa.errors import Refusal
from csa.system.text import clip, one_line
from csa.tasks.control import follow
from csa.tasks.reconcile import TaskState
from csa.tasks.transcript import LogEntry, Transcript

EXAMPLES = ("csa logs", "csa logs --task fix --follow", "csa logs --task fix --attempt 1")
MAX_LINE = 1000


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_task(parser, required=False)
    parser.add_argument("-f", "--follow", action="store_true", help="go on until the attempt ends")
    parser.add_argument("--attempt", type=flags.positive_whole, metavar="N", help="default: the latest")
    flags.add_max_bytes(parser)


def run(arguments: Namespace) -> int:
    state = flags.task_of(arguments)
    task = state.readable()
    number = arguments.attempt or task.attempt.number
    if number > len(task.attempts):
        raise Refusal("bad_option", f"{task.task} has no attempt {number}.", f"Its latest is {len(task.attempts)}.")
    transcript = Transcript(state.folder, task, number)
    entries = _entries(state, transcript, number, follows=arguments.follow)
    if arguments.json:
        if arguments.max_bytes is not None and not arguments.follow:
            # An entry takes more than 16 bytes, so the rest could never be shown.
            entries = islice(entries, arguments.max_bytes // 16 + 1)
        report = {"task": task.task, "attempt": number, "entries": [entry.to_json() for entry in entries]}
        show_json(report, arguments.max_bytes, transcript.path)
    else:
        _print(entries, arguments.max_bytes, truncation_notice(transcript.path))
    return 0


def _entries(state: TaskState, transcript: Transcript, number: int, *, follows: bool) -> Iterator[LogEntry]:
    for now in follow(state.folder, number, logs=True):
        yield from transcript.entries()
        if not now.active:
            error = now.error
            if now.task is not None:
                error = now.task.attempt.error
            yield LogEntry("status", ": ".join(filter(None, (now.status, error))))
        if not follows:
            return


def _print(entries: Iterator[LogEntry], max_bytes: int | None, notice: bytes) -> None:
    written = 0
    for entry in entries:
        text = clip(" ".join(entry.text.splitlines()), MAX_LINE)
        line = f"{by_meaning(entry.kind.ljust(7))}{one_line(text)}\n".encode()
        written += len(line)
        if max_bytes is not None and written + len(notice) > max_bytes:
            write(notice)
            return
        write(line)

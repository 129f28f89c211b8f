import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import chain

from csa.cli import flags
from csa.cli.output import json_size, show_json, show_text, write
from csa.cli.style import paint_diff_line
from csa.store.layout import CHANGES_PATCH, DIFF
from csa.system.files import Replacing, write_all
from csa.system.text import harmless
from csa.tasks.diff_apply import stream_diff
from csa.tasks.reconcile import TaskState

EXAMPLES = ("csa diff --task fix", "csa diff --task fix --stat", "csa diff --task fix | git apply -R")
# Room for what surrounds the diff in JSON.
_JSON_OVERHEAD = 200


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_task(parser, required=False)
    parser.add_argument("--stat", action="store_true", help="a summary for each file")
    flags.add_max_bytes(parser)


def run(arguments: Namespace) -> int:
    state = flags.task_of(arguments)
    chunks = stream_diff(state, stat=arguments.stat)
    limit = arguments.max_bytes
    if limit is None and not arguments.json and not sys.stdout.isatty():
        # A program is reading, and a patch has to stay exact to apply.
        for chunk in chunks:
            write(chunk)
        return 0
    patch = _read_past(chunks, limit)
    text = patch[: limit and limit + 1].decode(errors="backslashreplace")
    rest = ""
    if limit is not None and json_size(text) + _JSON_OVERHEAD > limit:
        rest = _save_whole(state, chain([patch], chunks))
    if arguments.json:
        show_json({"task": state.folder.id, "diff": text}, limit, rest)
    elif sys.stdout.isatty():
        lines = [paint_diff_line(line) for line in harmless(text).splitlines()]
        show_text("\n".join(lines) or "No changes.", limit, rest)
    elif len(patch) > limit:
        # The padding makes sure that the cut is announced, however much shorter the harmless form is.
        show_text(harmless(text).ljust(limit), limit, rest)
    else:
        write(patch)
    return 0


def _read_past(chunks: Iterator[bytes], limit: int | None) -> bytes:
    """All of the chunks, or just enough of them to pass the limit."""
    start = bytearray()
    for chunk in chunks:
        start += chunk
        if limit is not None and len(start) > limit:
            break
    return bytes(start)


def _save_whole(state: TaskState, chunks: Iterator[bytes]) -> str:
    """Saves the diff and returns its path. If nothing can be written, the attempts' own patches add up to it."""
    path = f"{state.attempt_folder}/{DIFF}"
    try:
        with Replacing(path) as descriptor:
            for chunk in chunks:
                write_all(descriptor, chunk)
    except OSError:
        return f"{state.folder.path}/a*/{CHANGES_PATCH}"
    return path

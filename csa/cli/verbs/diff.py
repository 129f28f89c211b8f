import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import chain

from csa.cli import flags
from csa.cli.output import json_size, show_json, show_text, write
from csa.cli.style import paint
from csa.system.files import replacing, write_all
from csa.system.text import harmless
from csa.tasks.diff_apply import stream_diff
from csa.tasks.reconcile import TaskState

EXAMPLES = ("csa diff --task fix", "csa diff --task fix --stat", "csa diff --task fix | git apply -R")
_COLOURS = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}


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
    may_be_cut = limit is not None and json_size(text) + 200 > limit
    rest = _keep_whole(state, chain([patch], chunks)) if may_be_cut else ""
    if arguments.json:
        show_json({"task": state.folder.id, "diff": text}, limit, rest)
    elif sys.stdout.isatty():
        lines = [paint(line, _COLOURS.get(line[:1])) for line in harmless(text).splitlines()]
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


def _keep_whole(state: TaskState, chunks: Iterator[bytes]) -> str:
    """Where the whole diff is. If nothing can be written, the attempts' own patches add up to it."""
    path = f"{state.attempt_folder}/diff.patch"
    try:
        with replacing(path) as descriptor:
            for chunk in chunks:
                write_all(descriptor, chunk)
    except OSError:
        return f"{state.folder.path}/a*/changes.patch"
    return path

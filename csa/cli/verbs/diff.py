import sys
from argparse import ArgumentParser, Namespace

from csa.cli import flags
from csa.cli.output import json_size, show_json, show_text, write
from csa.cli.style import paint
from csa.store.files import write_atomically
from csa.tasks.state import State
from csa.tasks.work import diff
from csa.text import harmless

EXAMPLES = ("csa diff --task fix", "csa diff --task fix --stat", "csa diff --task fix | git apply -R")
_COLOURS = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_task(parser, required=False)
    parser.add_argument("--stat", action="store_true", help="a summary for each file")
    flags.add_max_bytes(parser)


def run(arguments: Namespace) -> int:
    state = flags.task_of(arguments)
    patch = diff(state, stat=arguments.stat)
    text = patch.decode(errors="backslashreplace")
    may_be_cut = arguments.max_bytes is not None and json_size(text) + 200 > arguments.max_bytes
    rest = _keep_whole(state, patch) if may_be_cut else ""
    if arguments.json:
        show_json({"task": state.folder.id, "diff": text}, arguments.max_bytes, rest)
    elif sys.stdout.isatty():
        lines = [paint(line, _COLOURS.get(line[:1])) for line in harmless(text).splitlines()]
        show_text("\n".join(lines) or "No changes.", arguments.max_bytes, rest)
    elif arguments.max_bytes is not None and len(patch) > arguments.max_bytes:
        show_text(harmless(text), arguments.max_bytes, rest)
    else:
        # A program is reading, and a patch has to stay exact to apply.
        write(patch)
    return 0


def _keep_whole(state: State, patch: bytes) -> str:
    """Where the whole diff is. If nothing can be written, the attempts' own patches add up to it."""
    path = f"{state.attempt_folder}/diff.patch"
    try:
        write_atomically(path, patch, durable=False)
    except OSError:
        return f"{state.folder.path}/a*/changes.patch"
    return path

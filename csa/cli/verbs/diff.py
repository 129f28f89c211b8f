import sys
from argparse import ArgumentParser, Namespace

from csa.cli import flags
from csa.cli.output import show_json, show_text, write
from csa.cli.style import paint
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
    text, rest = patch.decode(errors="backslashreplace"), f"{state.attempt_folder}/changes.patch"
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

from argparse import ArgumentParser, Namespace
from typing import Any

from csa.cli import flags
from csa.cli.next_commands import answerable
from csa.cli.output import show_json, show_text
from csa.cli.request_text import pending_text
from csa.cli.style import table
from csa.errors import Refusal
from csa.permissions.modes import MODE_NAMES, parse_mode
from csa.store.layout import PERMISSIONS_LOG
from csa.store.logs import Tail
from csa.system.text import clip_all
from csa.tasks.control import set_mode
from csa.tasks.reconcile import TaskState

EXAMPLES = ("csa permissions --task fix", "csa permissions --task fix --set-mode auto")


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_task(parser, required=False)
    parser.add_argument("--set-mode", choices=MODE_NAMES, metavar="MODE", help=", ".join(MODE_NAMES))
    flags.add_max_bytes(parser)


def run(arguments: Namespace) -> int:
    if arguments.set_mode is not None:
        if arguments.task is None:
            raise Refusal("bad_option", "--set-mode does not guess which task you mean.", "Add `--task ID`.")
        set_mode(flags.task_of(arguments), parse_mode(arguments.set_mode))
    state = flags.task_of(arguments)
    mode = state.readable().attempt.permission_mode
    resolved = _resolved(state)
    full_output = f"{state.attempt_folder}/{PERMISSIONS_LOG}"
    if arguments.json:
        pending = answerable([state])
        report = {"task": state.folder.id, "permission_mode": mode, "pending": pending, "resolved": resolved}
        show_json(dict(report), arguments.max_bytes, full_output)
    else:
        lines = [f"{state.folder.id}: {mode}", _table(resolved), *pending_text([state], whole=True)]
        show_text("\n".join(lines), arguments.max_bytes, full_output)
    return 0


def _resolved(state: TaskState) -> list[Any]:
    """The decisions of all attempts, oldest first."""
    resolved = []
    for attempt in state.readable().attempts:
        for entry in Tail(f"{state.folder.attempt(attempt.number)}/{PERMISSIONS_LOG}").entries():
            if entry.get("event") == "permission.resolved":
                resolved.append(clip_all(entry, 2000))
    return resolved


def _table(resolved: list[Any]) -> str:
    if not resolved:
        return "No calls are settled."
    rows = []
    for entry in resolved:
        request = entry["request"]
        rows.append([request["id"], entry["behavior"], entry["policy"], entry["by"], request["title"]])
    return table(["ID", "DECISION", "POLICY", "BY", "CALL"], rows)

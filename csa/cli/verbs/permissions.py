from argparse import ArgumentParser, Namespace
from typing import Any

from csa.cli import flags
from csa.cli.invocation import answerable
from csa.cli.output import show_json, show_text
from csa.cli.status_text import pending_text
from csa.cli.style import table
from csa.errors import Refusal
from csa.permissions.modes import MODE_NAMES, parse_mode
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
    pending, resolved = answerable([state]), _resolved(state)
    rest = f"{state.attempt_folder}/permissions.jsonl"
    if arguments.json:
        report = {"task": state.folder.id, "permission_mode": mode, "pending": pending, "resolved": resolved}
        show_json(dict(report), arguments.max_bytes, rest)
        return 0
    rows = [[e["request"]["id"], e["behavior"], e["policy"], e["by"], e["request"]["title"]] for e in resolved]
    settled = table(["ID", "DECISION", "POLICY", "BY", "CALL"], rows) if rows else "No calls are settled."
    show_text("\n".join([f"{state.folder.id}: {mode}", settled, *pending_text(pending)]), arguments.max_bytes, rest)
    return 0


def _resolved(state: TaskState) -> list[Any]:
    logs = (Tail(f"{state.folder.attempt(attempt.number)}/permissions.jsonl") for attempt in state.readable().attempts)
    return [
        clip_all(entry, 2000) for log in logs for entry in log.entries() if entry.get("event") == "permission.resolved"
    ]

from argparse import ArgumentParser, Namespace

from csa.cli import flags
from csa.cli.exit_codes import exit_code
from csa.cli.next_commands import answerable
from csa.cli.output import json_size, show_json, show_text
from csa.store.layout import runs_folder
from csa.tasks.describe import describe, describe_foreign
from csa.tasks.status import StatusReport

EXAMPLES = ("csa status", "csa status --wait 540 --json", "csa status --wait 3600 --all --check")
# Leaves room for the transitions within 20 KB.
FINISHED_TASKS_BYTES = 11_000


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_tasks(parser, "only this task")
    parser.add_argument("--wait", type=flags.non_negative, metavar="SEC", help="wait for an ending or a request")
    parser.add_argument("--all", action="store_true", help="with --wait, go on until nothing is active")
    flags.add_check(parser)
    flags.add_max_bytes(parser)


def run(arguments: Namespace) -> int:
    root = flags.location_of(arguments).root
    status = StatusReport(root, arguments.task)
    if arguments.wait is not None:
        status.wait(arguments.wait, until_none_active=arguments.all)
    report = {
        "tasks": _tasks(status),
        "active": len(status.active),
        "total": status.total,
        "transitions": status.transitions(),
        "pending": answerable(status.active),
        "waited_s": round(status.waited, 2),
        **describe_foreign(status.foreign),
    }
    if arguments.json:
        show_json(report, arguments.max_bytes, runs_folder(root))
    else:
        from csa.cli.request_text import pending_text
        from csa.cli.status_text import status_text

        lines = [status_text(report, detailed=bool(arguments.task)), *pending_text(status.active)]
        show_text("\n".join(lines), arguments.max_bytes, runs_folder(root))
    code = exit_code(status.in_question(everything=arguments.all), arguments)
    status.acknowledge(waited=arguments.wait is not None)
    return code


def _tasks(status: StatusReport) -> list[dict[str, object]]:
    """All active or named tasks, and as many others as there is room for, but at least one."""
    tasks = [describe(state) for state in status.active]
    room = FINISHED_TASKS_BYTES - json_size(tasks)
    for shown, state in enumerate(status.notable()):
        description = describe(state)
        room -= json_size(description)
        if room < 0 and shown and not status.task_ids:
            break
        tasks.append(description)
    return tasks

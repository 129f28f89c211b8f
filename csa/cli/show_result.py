"""Printing a task's result in the form that the caller asked for."""

from argparse import Namespace

from csa.cli.next_commands import answerable, take_over_command
from csa.cli.output import show_json, show_text
from csa.store.layout import RESULT
from csa.store.records import ENDING, mark_reported
from csa.system.text import one_line
from csa.tasks.describe import describe_result, next_steps
from csa.tasks.reconcile import TaskState
from csa.types.notes import text_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from csa.cli.result_text import Result


def show_result(state: TaskState, arguments: Namespace, *, as_json: bool, short: bool = False) -> None:
    """`short` asks for the summary, where the output is plain text."""
    result = describe_result(state)
    form = getattr(arguments, "format", None)
    full_output = f"{state.attempt_folder}/{RESULT}"
    if as_json:
        if result.get("pending"):
            result["pending"] = answerable([state])
        show_json(result, arguments.max_bytes, full_output)
    elif form is None:
        show_text(_for_people(state, result, short=short), arguments.max_bytes, full_output)
    else:
        from csa.cli.github_text import MAX_MARKDOWN_BYTES, annotations, markdown

        if form == "markdown":
            show_text(markdown(result), arguments.max_bytes or MAX_MARKDOWN_BYTES, full_output)
        else:
            show_text(annotations(result, _findings_folder(state)), arguments.max_bytes, full_output)
    if state.final:
        mark_reported(state.attempt_folder, ENDING)


def _for_people(state: TaskState, result: "Result", *, short: bool) -> str:
    from csa.cli.result_text import plain, summary

    result = {**result, "hint": _next_step(state, result)}
    if short:
        return summary(result)
    lines = [plain(result)]
    if result.get("pending"):
        from csa.cli.request_text import pending_text

        lines += pending_text([state])
    if command := take_over_command(state):
        lines.append(f"\nTo take the session over by hand:\n  {one_line(command)}")
    return "\n".join(lines)


def _next_step(state: TaskState, result: "Result") -> str | None:
    if not state.active:
        return text_of(next_steps(state, applied=result["applied"]))
    if result.get("pending"):
        return None
    return f"`csa result --task {state.folder.id} --wait 540` waits for it."


def _findings_folder(state: TaskState) -> str:
    """The folder that the findings' paths start from. A `--reviewer` works at the top of the tree."""
    if state.task is None or state.task.attempt.reviewer is not None:
        return "."
    return state.task.subdir

"""What a resumed worker is sent, so that nothing the caller said is lost."""

from csa.providers.base import Provider
from csa.run import Attempt, Task
from csa.store.files import read_bytes
from csa.store.layout import TaskFolder


def opening(folder: TaskFolder, task: Task, prompt: str, provider: Provider, *, new_session: bool) -> str:
    """Also clears the task's session if it has to start a new one, and notes either in the attempt's warnings."""
    earlier = task.attempts[:-1]
    answered = max((attempt.number for attempt in earlier if attempt.answered), default=0)
    if new_session or not (task.session_id and (answered or provider.has_session(task.session_id))):
        task.session_id = None
        why = "As asked," if new_session else "The last attempt ended before its session existed, so"
        task.attempt.warnings.append(f"{why} this attempt has a new session, which was sent the earlier prompts too.")
        return _joined([text for attempt in earlier for text in _all_said(folder, attempt)], prompt)
    unheard = [text for attempt in earlier[answered:] for text in _all_said(folder, attempt)]
    if answered and earlier[answered - 1].reason is not None:
        # A message waits for the worker's current step, which that attempt may not have finished.
        unheard.insert(0, _saved(folder, answered, "messages.md"))
    if any(unheard):
        task.attempt.warnings.append("The worker may have missed an earlier prompt or message, so it was sent again.")
    return _joined(unheard, prompt)


def _joined(earlier: list[str], prompt: str) -> str:
    return "\n\n".join([*filter(None, earlier), prompt])


def _all_said(folder: TaskFolder, attempt: Attempt) -> list[str]:
    return [_saved(folder, attempt.number, name) for name in ("prompt.md", "messages.md")]


def _saved(folder: TaskFolder, number: int, name: str) -> str:
    try:
        return read_bytes(f"{folder.attempt(number)}/{name}").decode(errors="replace").strip()
    except OSError:
        return ""

"""What a resumed worker is sent, so that nothing that the caller said or csa found is lost."""

from csa import prompts
from csa.providers.base import Provider
from csa.review import is_approval, verdict_of
from csa.run import Task
from csa.store.layout import TaskFolder
from csa.store.records import load_answer, said_in


def opening(folder: TaskFolder, task: Task, prompt: str, provider: Provider, *, new_session: bool) -> str:
    """Also clears the task's session if it has to start a new one, and notes either in the attempt's warnings."""
    earlier = task.attempts[:-1]
    answered = max((attempt.number for attempt in earlier if attempt.answered), default=0)
    if new_session or not (task.session_id and (answered or provider.has_session(task.session_id))):
        task.session_id = None
        why = "As asked," if new_session else "The last attempt ended before its session existed, so"
        task.attempt.warnings.append(f"{why} this attempt has a new session, which was sent the earlier prompts too.")
        unheard = [text for attempt in earlier for text in said_in(folder, attempt.number)]
    else:
        unheard = [text for attempt in earlier[answered:] for text in said_in(folder, attempt.number)]
        if answered and earlier[answered - 1].reason is not None:
            # A message waits for the worker's current step, which that attempt may not have finished.
            unheard.insert(0, said_in(folder, answered)[1])
        if any(unheard):
            warning = "The worker may have missed an earlier prompt or message, so it was sent again."
            task.attempt.warnings.append(warning)
    return "\n\n".join(filter(None, [*unheard, _unseen_failure(folder, answered), prompt]))


def _unseen_failure(folder: TaskFolder, number: int) -> str | None:
    """What `--verify` or the reviewer found after the worker's last word."""
    answer = load_answer(folder.attempt(number))
    if answer is None:
        return None
    if answer.verify is not None and not answer.verify.ok:
        return prompts.verify_feedback(answer.verify)
    if verdict_of(answer.review) and not is_approval(answer.review):
        return prompts.review_feedback(answer.review)
    return None

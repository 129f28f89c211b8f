"""`delegate`: `start` with the defaults that suit a change. The launcher runs its rounds, as it does for any task."""

from csa.providers import load_provider
from csa.providers.base import Provider
from csa.store.layout import Location
from csa.system.text import first_line
from csa.tasks.admission import Launched
from csa.tasks.choices import Choices
from csa.tasks.handover import warn_of_missing_work, with_findings
from csa.tasks.options import chosen_provider
from csa.tasks.start import admit, fresh_id, plan_task
from csa.types.findings import OUTCOME
from csa.types.notes import note
from csa.types.options import Mode
from csa.types.permission import PermissionMode
from csa.types.task import Attempt

DEFAULTS = {"mode": Mode.WRITE, "scopes": ["."], "worktree": True, "include_dirty": True, "rounds": 3}


def delegate(location: Location, task_id: str | None, choices: Choices, prompt: str, *, attached: bool) -> Launched:
    choices = with_defaults(choices, location.root)
    new = plan_task(location, fresh_id("task") if task_id is None else task_id, choices)
    task = new.task
    task.delegated = True
    if new.call.schema is None:
        task.schema = OUTCOME
    if not task.attempt.sandbox:
        provider = load_provider(task.provider)
        do_without_sandbox(task.attempt, choices, provider, _sandbox_obstacle(provider) or "it is switched off")
    if new.call.from_review is not None:
        task.title = first_line(prompt or f"Fix the findings of {new.call.from_review}")
        warn_of_missing_work(location, task, new.call.from_review)
    return admit(location, new, with_findings(location.root, new.call, prompt), attached=attached)


def with_defaults(choices: Choices, root: str) -> Choices:
    can_confine = _sandbox_obstacle(load_provider(chosen_provider(choices, root))) is None
    return choices.copy(defaults={**DEFAULTS, "sandbox": can_confine, "permission_mode": PermissionMode.FULL_AUTO})


def do_without_sandbox(attempt: Attempt, choices: Choices, provider: Provider, why: str) -> None:
    """Only the sandbox makes it safe to run any command, so without one the worker gets narrow grants instead."""
    if "permission_mode" in choices.said:
        _warn_of_no_sandbox(attempt, why, ", so the commands that run have your full rights")
        return
    if attempt.permission_mode is PermissionMode.FULL_AUTO:
        attempt.permission_mode = PermissionMode.DONT_ASK
    if provider.capabilities.permission_callback == "none":
        _warn_of_no_sandbox(attempt, why, "")
        return
    attempt.allow_runners = choices.said.get("allow_runners", True)
    attempt.allow_bash = list(dict.fromkeys([*attempt.allow_bash, *attempt.verify_commands]))
    granted = "the verify command, the well-known test, lint and build runners, and what you grant"
    _warn_of_no_sandbox(attempt, why, f", so the worker may run only {granted}")


def _warn_of_no_sandbox(attempt: Attempt, why: str, consequence: str) -> None:
    attempt.warn(note("no_sandbox", "There is no sandbox ({why})" + consequence + ".", why=why))


def _sandbox_obstacle(provider: Provider) -> str | None:
    if not provider.capabilities.sandbox:
        return f"{provider.name} cannot use one"
    from csa.sandbox.probe import missing_guarantees

    if missing_guarantees(allow_network=False):
        return "this machine cannot make one; see `csa doctor`"
    return None

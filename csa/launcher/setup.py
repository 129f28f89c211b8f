"""`--setup`: the caller's own way to make a new tree ready."""

from csa.launcher.command import Command
from csa.launcher.context import LaunchContext
from csa.launcher.scope_check import ScopeCheck
from csa.launcher.search_path import SearchPath
from csa.launcher.supervisor import Supervisor
from csa.system.text import last_lines, some
from csa.types.events import Fault
from csa.types.notes import call, note
from csa.types.status import Reason
from csa.types.task import Place

OUTPUT_IN_ERROR = 900


def run_setup(context: LaunchContext, supervisor: Supervisor, scope_check: ScopeCheck, search_path: SearchPath) -> None:
    """Stops the attempt if the command fails."""
    task, attempt = context.task, context.task.attempt
    if attempt.environment.how != "setup" or attempt.setup is None or attempt.setup == task.setup_done:
        return
    environment = context.environment({**search_path.for_setup(), "CSA_SOURCE": context.brief.source})
    with scope_check.disregarding_changes():
        command = Command(context, "setup", attempt.setup, environment)
        context.release_caller()
        supervisor.run(command)
    attempt.activity = None
    outcome = command.outcome()
    if not outcome.ok:
        ending = last_lines(outcome.output, OUTPUT_IN_ERROR)
        supervisor.stop(Fault(Reason.SETUP_FAILED, f"--setup exited with code {outcome.exit_code}. {ending}".strip()))
    elif task.place is Place.WORKTREE:
        task.setup_done = attempt.setup


def check_setup(context: LaunchContext) -> Fault | None:
    """A fault if `--verify` could still load the user's code. Call it once the commands' PATH is known."""
    attempt = context.task.attempt
    if attempt.environment.how != "setup":
        return None
    from csa.borrowing.plan import links_after_setup

    found = links_after_setup(context.folder, context.task, context.brief.shell_variables["PATH"])
    links = [path.removeprefix(f"{context.brief.tree}/") for path in found]
    if not links:
        return None
    problem = f"After --setup, tests could load your own tree's code through {some(links, limit=3)}."
    if attempt.verify is None:
        attempt.warnings.append(problem)
        return None
    context.task.setup_done = None
    hint = note(
        "setup_leads_back",
        "Have --setup install all the dependencies afresh, and name no path of your own tree in --verify: {0}",
        call("resume", "--task", context.task.task, "--setup", "CMD", "-m", "Continue."),
    )
    return Fault(Reason.SETUP_FAILED, problem, hint)

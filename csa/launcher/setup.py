"""`--setup`: the caller's own way to make a new tree ready."""

from csa.launcher.command import Command
from csa.launcher.context import Spawn
from csa.launcher.scope_check import Examination
from csa.launcher.search_path import SearchPath
from csa.launcher.supervisor import Supervisor
from csa.system.text import some
from csa.types.events import Fault
from csa.types.status import Reason
from csa.types.task import Place

OUTPUT_IN_ERROR = 900


def run_setup(spawn: Spawn, supervisor: Supervisor, examination: Examination, search_path: SearchPath) -> None:
    """Stops the attempt if the command fails, or leaves the tree with tests that would load the source tree's code."""
    task, attempt = spawn.task, spawn.task.attempt
    if attempt.environment.how != "setup" or attempt.setup is None or attempt.setup == task.setup_done:
        return
    environment = spawn.environment({**search_path.for_setup(), "CSA_SOURCE": spawn.brief.source})
    with examination.disregarding_changes():
        command = Command(spawn, "setup", attempt.setup, environment)
        spawn.release_caller()
        supervisor.run(command)
    attempt.activity = None
    outcome = command.outcome()
    if not outcome.ok:
        ending = outcome.output.strip()[-OUTPUT_IN_ERROR:]
        supervisor.stop(Fault(Reason.SETUP_FAILED, f"--setup exited with code {outcome.exit_code}. {ending}".strip()))
    elif fault := _check_links(spawn):
        supervisor.stop(fault)
    elif task.place is Place.WORKTREE:
        task.setup_done = attempt.setup


def _check_links(spawn: Spawn) -> Fault | None:
    from csa.borrowing.plan import links_after_setup

    links = [path.removeprefix(f"{spawn.brief.tree}/") for path in links_after_setup(spawn.folder, spawn.task)]
    if not links:
        return None
    problem = f"After --setup, tests could load your own tree's code through {some(links, limit=3)}."
    if spawn.task.attempt.verify is None:
        spawn.task.attempt.warnings.append(problem)
        return None
    hint = "Have --setup install the dependencies afresh, not copy or link yours: `{resume} --setup CMD -m Continue.`"
    return Fault(Reason.SETUP_FAILED, problem, hint)

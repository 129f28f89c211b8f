"""`--setup`: the caller's own way to make a new tree ready."""

from csa.launcher.context import LaunchContext
from csa.launcher.supervisor import Supervisor
from csa.launcher.workspace import Workspace
from csa.system.text import last_lines, some
from csa.types.events import Fault
from csa.types.notes import call, note
from csa.types.status import Reason
from csa.types.task import Place, Task

OUTPUT_IN_ERROR = 900


def run_setup(context: LaunchContext, supervisor: Supervisor, workspace: Workspace) -> None:
    """What it writes in a worktree becomes part of the origin. If it fails, the attempt is stopped."""
    task, attempt, keeper = context.task, context.task.attempt, workspace.keeper
    if not is_setup_due(task):
        return
    if keeper is None:
        outcome = workspace.set_up(attempt.setup or "")
    else:
        from csa.worktrees.checkpoint import NEW_ORIGIN

        with keeper.holding(NEW_ORIGIN) as checkpoint:
            outcome = workspace.set_up(attempt.setup or "")
            context.run_files.keep_intact()
            keeper.settle(checkpoint, may_rewrite=False)
            if outcome.ok:
                keeper.add_leftovers_to_origin(checkpoint)
    attempt.activity = None
    if not outcome.ok:
        ending = last_lines(outcome.output, OUTPUT_IN_ERROR)
        supervisor.stop(Fault(Reason.SETUP_FAILED, f"--setup exited with code {outcome.exit_code}. {ending}".strip()))
    elif task.place is Place.WORKTREE:
        task.setup_done = attempt.setup


def is_setup_due(task: Task) -> bool:
    attempt = task.attempt
    return attempt.environment.how != "none" and attempt.setup not in (None, task.setup_done)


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
        attempt.warn(note("foreign_after_setup", "{problem}", problem=problem))
        return None
    context.task.setup_done = None
    hint = note(
        "setup_leads_back",
        "Have --setup install all the dependencies afresh, and name no path of your own tree in --verify: {0}",
        call("resume", "--task", context.task.task, "--setup", "CMD", "-m", "Continue."),
    )
    return Fault(Reason.SETUP_FAILED, problem, hint)

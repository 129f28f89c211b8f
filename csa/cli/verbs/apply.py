from argparse import ArgumentParser, Namespace

from csa.cli import flags
from csa.cli.output import print_json, show_text
from csa.cli.style import paragraphs
from csa.system.text import count
from csa.tasks.apply_clean import clean_applied
from csa.tasks.diff_apply import Applied, apply
from csa.tasks.recovery import task_flags

EXAMPLES = (
    "csa apply --task docs",
    "csa apply --task docs --task fix --verify --clean",
    "csa apply --task fix --commit",
    "csa apply --task fix --branch reject-expired -m 'Reject expired tokens'",
)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_tasks(parser, "a task to apply, with all the others or not at all", required=True)
    add = parser.add_argument
    add("--verify", action="store_true", help="first run each task's verify on the merged result")
    add("--commit", action="store_true", help="also commit the tasks' changes, and nothing else")
    add("--branch", metavar="NAME", help="make that commit on a new branch, and leave your tree alone")
    add("-m", "--message", metavar="TEXT", help="the commit's message (default: the title and summary)")
    add("--accept-changes", action="store_true", help="apply even if changes are out of scope")
    add("--3way", dest="three_way", action="store_true", help="write conflict markers; exit 1 if any")
    add("--clean", action="store_true", help="then remove the task, unless there are conflicts")


def run(arguments: Namespace) -> int:
    root = flags.location_of(arguments).root
    outcome = apply(
        root,
        arguments.task,
        accept_changes=arguments.accept_changes,
        three_way=arguments.three_way,
        verify=arguments.verify,
        commit=arguments.commit,
        message=arguments.message,
        branch=arguments.branch,
    )
    cleaned = arguments.clean and clean_applied(root, outcome)
    if arguments.json:
        print_json({**outcome.to_json(), "cleaned": cleaned})
    else:
        warnings = [f"Warning: {warning}" for warning in outcome.warnings]
        show_text(paragraphs([*warnings, *_what_was_done(outcome), _next_step(outcome, cleaned=cleaned)]))
    if outcome.conflicts:
        return 1
    return 0


def _what_was_done(outcome: Applied) -> list[str]:
    lines = []
    merged = sorted(set(outcome.applied) - set(outcome.conflicts))
    if merged:
        lines.append(f"Applied {count(len(merged), 'file')}{'' if outcome.commit else ', uncommitted'}:")
        lines += [f"  {path}" for path in merged]
    elif not outcome.conflicts and not outcome.commit:
        lines.append("There is nothing left to apply.")
    if outcome.conflicts:
        lines.append(f"{count(len(outcome.conflicts), 'conflict')} to resolve:")
        lines += [f"  {path}" for path in outcome.conflicts]
    if outcome.commit and outcome.branch:
        lines.append(f"Committed {outcome.commit[:12]} on the new branch {outcome.branch}. Your tree is as it was.")
    elif outcome.commit:
        lines.append(f"Committed {outcome.commit[:12]}.")
    if outcome.verified:
        lines.append("The result is verified.")
    return lines


def _next_step(outcome: Applied, *, cleaned: bool) -> str:
    tasks = " ".join(task_flags(outcome.tasks))
    if cleaned:
        return f"Removed the task. `csa clean --undo {tasks}` brings it back."
    if outcome.conflicts:
        # A plain `clean` would keep the task, since a resolution differs from the task's version.
        return f"Next: Resolve each. Then `csa clean {tasks} --discard` sets the task aside."
    return f"Next: `csa clean {tasks}` removes the worktree."

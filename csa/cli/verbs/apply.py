from argparse import ArgumentParser, Namespace

from csa.cli import flags
from csa.cli.output import print_json, show_text
from csa.cli.style import paragraphs
from csa.system.text import count
from csa.tasks.apply_clean import clean_applied
from csa.tasks.diff_apply import Applied, apply

EXAMPLES = ("csa apply --task docs", "csa apply --task docs --3way", "csa apply --task docs --clean")


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_task(parser, required=True)
    parser.add_argument("--accept-changes", action="store_true", help="apply even if changes are out of scope")
    parser.add_argument("--3way", dest="three_way", action="store_true", help="write conflict markers; exit 1 if any")
    parser.add_argument("--clean", action="store_true", help="then remove the task, unless there are conflicts")


def run(arguments: Namespace) -> int:
    root = flags.location_of(arguments).root
    outcome = apply(root, arguments.task, accept_changes=arguments.accept_changes, three_way=arguments.three_way)
    cleaned = arguments.clean and clean_applied(root, outcome)
    if arguments.json:
        print_json({**outcome.to_json(), "cleaned": cleaned})
    else:
        show_text(paragraphs(_lines(outcome, cleaned=cleaned)))
    if outcome.conflicts:
        return 1
    return 0


def _lines(outcome: Applied, *, cleaned: bool) -> list[str]:
    lines = [f"Warning: {warning}" for warning in outcome.warnings]
    merged = sorted(set(outcome.applied) - set(outcome.conflicts))
    if merged:
        lines.append(f"Applied {count(len(merged), 'file')}, uncommitted:")
        lines += [f"  {path}" for path in merged]
    elif not outcome.conflicts:
        lines.append("There is nothing left to apply.")
    if outcome.conflicts:
        lines.append(f"{count(len(outcome.conflicts), 'conflict')} to resolve:")
        lines += [f"  {path}" for path in outcome.conflicts]
    if cleaned:
        lines.append(f"Removed the task. `csa clean --undo --task {outcome.task}` brings it back.")
    elif outcome.conflicts:
        # A plain `clean` would keep the task, since a resolution differs from the task's version.
        lines.append(f"Next: Resolve each. Then `csa clean --task {outcome.task} --discard` sets the task aside.")
    else:
        lines.append(f"Next: `csa clean --task {outcome.task}` removes the worktree.")
    return lines

from argparse import ArgumentParser, Namespace

from csa.cli import flags, run_flags
from csa.tasks.delegate import DEFAULTS, delegate

EXAMPLES = (
    "csa delegate -m 'Reject expired tokens.' --verify 'pytest -q'",
    "csa delegate --prompt fix.md --scope src --verify 'pytest -q' --reviewer codex --apply",
    "csa delegate --from review-0101-1200-a1b2c3 --verify 'npm test'",
)
DESCRIPTION = """Have a change made, verified and reviewed.

The worker writes in a git worktree of its own, which has your uncommitted changes. Its commands run in a sandbox \
with no network. If --verify fails or the --reviewer objects, it is sent back to work. Your files change only with \
--apply, or with a later `csa apply`.

Most calls need only -m and --verify. A config file can change the defaults below."""
OWN_HELP = {
    "mode": "review changes nothing (default: write)",
    "scopes": "a file or folder that may change (default: all of --cwd)",
    "verify": "a command, such as your tests, that csa runs after each round and that has to pass",
    "worktree": "work in a checkout of its own, on the branch csa/ID (default: on)",
    "include_dirty": "copy your uncommitted changes into the worktree (default: on)",
    "schema": "a JSON Schema for the answer, or none for prose (default: outcome, summary and what is left)",
    "rounds": f"the most tries at passing --verify and the review (default: {DEFAULTS['rounds']})",
    "reviewer": "once --verify passes, have a fresh session of this provider review the work (default: no review)",
    "apply": "bring the work into your tree, uncommitted, if the task ends complete (default: off)",
    "permission_mode": "read-only, dont-ask, ask, accept-edits, auto or full-auto "
    "(default: full-auto in the sandbox, and dont-ask without it)",
    "allow_runners": "allow the well-known test, lint and build runners (default: on where there is no sandbox)",
    "sandbox": "have the kernel confine shell commands (default: on, if the machine and the provider can)",
    "borrowing": "lend the worktree your installed dependencies (default: on)",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "csa delegate -m TEXT [--verify CMD] [--reviewer NAME] [--apply] [FLAG ...]"
    parser.description = DESCRIPTION
    flags.add_prompt(parser, required=False, what="what to change; optional with --from")
    parser.add_argument("--task", action=flags.OneTask, metavar="ID", help="an id of your own choosing")
    flags.add_location(parser)
    run_flags.add_options(parser, "delegate", OWN_HELP)


def run(arguments: Namespace) -> int:
    location = flags.location_of(arguments)
    choices = run_flags.choices_of(arguments, "delegate")
    prompt = flags.prompt_of(arguments)
    launched = delegate(location, arguments.task, choices, prompt, attached=not arguments.detach)
    return run_flags.wait_and_print(launched, arguments, as_json=arguments.json)

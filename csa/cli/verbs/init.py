import json
import shlex
import sys
from argparse import ArgumentParser, Namespace

from csa.cli import flags
from csa.cli.output import print_json, show_text
from csa.cli.verbs.verify import end_tidily_on_signals
from csa.system.text import one_line
from csa.tasks.init import Initialised, Settings, init

EXAMPLES = ("csa init", "csa init --verify 'pytest -q'", "csa init --verify 'npm test' --trust")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--verify", action="append", default=[], metavar="CMD", help="try CMD, and save it if it passes; repeatable"
    )
    parser.add_argument("--trust", action="store_true", help="let this repository's config loosen anything, unasked")
    flags.add_location(parser)


def run(arguments: Namespace) -> int:
    end_tidily_on_signals()
    may_ask = sys.stdin.isatty() and sys.stderr.isatty()

    def trusts(allows: Settings) -> bool:
        return arguments.trust or (may_ask and bool(allows) and _ask(allows))

    outcome = init(flags.location_of(arguments), arguments.verify, trusts)
    if arguments.json:
        print_json(outcome.to_json())
    else:
        show_text("\n".join(map(one_line, _report(outcome))))
    return 0


def _ask(allows: Settings) -> bool:
    lines = ["If you trust this repository, its config counts in full, now and as it changes:", *_listed(allows)]
    sys.stderr.write("\n".join(map(one_line, lines)) + "\nTrust it? [y/N] ")
    sys.stderr.flush()
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _listed(allows: Settings) -> list[str]:
    return [f"  {key}: {json.dumps(value)}" for key, value in allows.items()]


def _report(outcome: Initialised) -> list[str]:
    lines = [f"Warning: {warning}" for warning in outcome.warnings]
    if outcome.tried:
        lines.append("The command passes as a task would run it.")
    lines += [f"Wrote {path}." for path in outcome.written] or ["There was nothing to write."]
    if outcome.trusted:
        lines += ["The repository is trusted, so its config counts in full.", *_listed(outcome.allows)]
    elif outcome.allows:
        lines += ["The repository is not trusted. `csa init --trust` would allow:", *_listed(outcome.allows)]
        if "verify" in outcome.allows:
            lines.append("Until then, its verify command counts only in a sandbox with no opening, as `delegate` has.")
    if not outcome.verify:
        command = shlex.join(["csa", "init", "--verify", outcome.suggested or "CMD"])
        lines.append(f"Next: give tasks a command that has to pass, with `{command}`.")
    return lines

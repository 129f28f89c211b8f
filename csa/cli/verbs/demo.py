import shlex
import sys
import textwrap
from argparse import ArgumentParser, Namespace

from csa.cli.output import print_json
from csa.cli.result_text import plain
from csa.cli.style import paint
from csa.setup.demo import DemoTask, find_or_fetch_claude, run_demo
from csa.tasks.guards import refuse_in_codex_sandbox

EXAMPLES = ("csa demo",)


def add_arguments(parser: ArgumentParser) -> None:
    """It takes only --json."""


def run(arguments: Namespace) -> int:
    refuse_in_codex_sandbox()
    if arguments.json:
        program = find_or_fetch_claude(lambda text: print(text, file=sys.stderr))
        print_json({"tasks": list(run_demo(program, lambda task: None, lambda step: None))})
        return 0
    program = find_or_fetch_claude(_tell)
    _tell("The real `claude` runs in a temporary repository. Its model is scripted, and the costs are make-believe.")
    for result in run_demo(program, _announce, _narrate):
        # The hints would name tasks that are gone when the demo ends.
        _tell(textwrap.indent(plain({**result, "hint": None}), "  "))
    _tell("\nNext: `csa review` or `csa delegate` in a repository of your own, or `csa install --mcp` for Codex.")
    return 0


def _announce(task: DemoTask) -> None:
    _tell(f"\n{paint(task.title, 'bold')}\n$ csa {shlex.join(task.command)}")


def _narrate(step: str) -> None:
    _tell(paint(f"  # {step}", "dim"))


def _tell(text: str) -> None:
    print(text, flush=True)

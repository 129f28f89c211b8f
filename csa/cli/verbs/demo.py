import shlex
import sys
import textwrap
from argparse import ArgumentParser, Namespace

from csa.cli.output import print_json
from csa.cli.result_text import plain
from csa.cli.status_text import task_table
from csa.cli.style import paint
from csa.errors import Refusal
from csa.setup.demo import Scene, find_or_fetch_claude, perform
from csa.tasks.guards import refuse_in_codex_sandbox

EXAMPLES = ("csa demo",)


def add_arguments(parser: ArgumentParser) -> None:
    """It takes only --json."""


def run(arguments: Namespace) -> int:
    def tell(text: str) -> None:
        if not arguments.json:
            print(text, flush=True)

    def announce(scene: Scene) -> None:
        tell(f"\n{paint(scene.title, 'bold')}\n$ csa {shlex.join(scene.command)}")

    refuse_in_codex_sandbox()
    program = find_or_fetch_claude(lambda text: print(text, file=sys.stderr if arguments.json else None, flush=True))
    tell("The real `claude` runs in a temporary repository. Its model is scripted, and the costs are make-believe.")
    results = []
    for scene, result in perform(program, announce):
        if result["status"] != scene.expected:
            message = f"The task {result['task']} ended as {result['status']}, not {scene.expected}: {result['error']}"
            raise Refusal("demo_failed", message, "Run `csa doctor`.")
        results.append(result)
        tell(textwrap.indent(plain({**result, "hint": None}), "  "))
    tell(f"\n{task_table(results)}\n\nNext: `csa review` in a repository of your own, or `csa install` for Codex.")
    if arguments.json:
        print_json({"tasks": results})
    return 0

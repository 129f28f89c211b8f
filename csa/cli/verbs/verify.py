import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from csa.cli import flags, run_flags
from csa.cli.exit_codes import NOT_COMPLETE
from csa.cli.output import show_json, show_text
from csa.cli.style import by_meaning, duration
from csa.errors import Refusal
from csa.system.text import harmless, one_line
from csa.tasks.verify import verify_command, verify_task

EXAMPLES = ("csa verify --verify 'pytest -q'", "csa verify --task fix --check")
DESCRIPTION = """Run the verify command, with no worker.

With --task, it checks that task's tree as it is now, as after work by hand. Otherwise it runs --verify, or the \
config's command, as a new delegation would, and leaves nothing behind."""
OWN_HELP = {
    "verify": "the command (default: the task's, or the config's)",
    "sandbox": "have the kernel confine it (default: as for the task, or as for delegate)",
    "apply": "with --task, apply the work if it passes",
    "reviewer": "with --task, have this provider review the work (default: the task's reviewer)",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "csa verify [--task ID] [--verify CMD] [FLAG ...]"
    parser.description = DESCRIPTION
    parser.add_argument("--task", action=flags.OneTask, metavar="ID", help="the task whose tree to check")
    flags.add_location(parser)
    run_flags.add_options(parser, "verify", OWN_HELP)


def run(arguments: Namespace) -> int:
    location = flags.location_of(arguments)
    choices = run_flags.choices_of(arguments, "verify")
    if arguments.task is not None:
        launched = verify_task(location.root, arguments.task, choices, attached=not arguments.detach)
        return run_flags.wait_and_print(launched, arguments, as_json=arguments.json)
    if arguments.detach:
        raise Refusal("bad_option", "Without --task, nothing is kept for --detach to come back to.", "Leave it out.")
    end_tidily_on_signals()
    record = verify_command(location, choices)
    if arguments.json:
        show_json(record, arguments.max_bytes, os.devnull)
    else:
        show_text(_report(record), arguments.max_bytes, os.devnull)
    if not record["ok"] and (arguments.check or arguments.fail_on):
        return NOT_COMPLETE
    return 0


def end_tidily_on_signals() -> None:
    """As with Ctrl-C, the throw-away task is then gone by the time that this process is."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))


def _report(record: dict[str, Any]) -> str:
    verify = record["verify"] or {}
    details = ", ".join(filter(None, (record["reason"], duration(record["elapsed_s"]))))
    lines = [f"verify: {by_meaning(record['status'])} ({details})"]
    if record["reason"] != "verify_failed" and record["error"]:
        lines.append(harmless(record["error"]))
    warnings = [*record["warnings"], *(refused["text"] for refused in record["refused"]), verify.get("hint")]
    lines += [f"Warning: {one_line(warning)}" for warning in dict.fromkeys(warnings) if warning]
    if output := verify.get("output", "").strip():
        lines += ["", harmless(output)]
    return "\n".join(lines)

"""Choosing a verb, running it, and turning every failure into one refusal."""

import argparse
import os
import sys

from csa import __version__
from csa.cli.help_text import HelpFormatter, verb_list
from csa.cli.output import OutputError, notices, print_json, write
from csa.cli.surroundings import as_refusal, prepare_process
from csa.errors import Refusal
from csa.system.text import harmless, one_line

# Each verb is a module in `csa.cli.verbs`. `csa --help` lists them in this order.
VERB_GROUPS = {
    "every day": {
        "delegate": "have a change made, verified and reviewed",
        "review": "review the uncommitted changes, a branch or a commit",
        "list": "list all tasks, those that need you first",
        "result": "show what a task delivered",
        "diff": "show what a task changed",
        "apply": "bring a worktree task's changes into your tree",
        "resume": "continue a finished task in the same session",
        "verify": "run the verify command in a task's tree, or as a new task would",
        "clean": "remove finished tasks and their worktrees, or bring them back",
    },
    "closer control": {
        "start": "start a task, choosing its mode, scope and grants yourself",
        "status": "show active and recent tasks, or wait for news",
        "logs": "show what the worker says and does",
        "send": "send a message to a running worker",
        "respond": "answer a permission request",
        "permissions": "show a task's permission decisions, or change its mode",
        "cancel": "stop a running task",
    },
    "setting up": {
        "demo": "see the whole loop, with no account and no cost",
        "init": "save a verify command for this repository, and keep csa's files out of its packages",
        "doctor": "check the set-up, and prove that the guards hold",
        "install": "install or update the Codex skill",
        "mcp": "serve csa's tools to a lead agent, over MCP on stdio",
    },
}
VERBS = {name: summary for group in VERB_GROUPS.values() for name, summary in group.items()}
# The other verbs print for people unless they are given --json.
ALWAYS_JSON = ("start", "resume", "cancel", "doctor", "mcp")

_DESCRIPTION = "Hand one bounded task to a coding agent, and get a verdict you can trust."
_EPILOG = """examples:
  csa delegate -m 'Reject expired tokens.' --verify 'pytest -q' --apply
  csa review --base main

`csa VERB --help` shows a verb's flags."""


def main(argv: list[str] | None = None) -> int:
    if argv is None:
        argv = sys.argv[1:]
    try:
        return _run(argv)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Python would complain again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OutputError as error:
        notices.append(f"cannot write its output: {error}. The command itself may have taken effect.")
        return 1
    finally:
        while notices:
            try:
                os.write(2, f"csa: {one_line(notices.pop(0))}\n".encode())
            except OSError:
                pass


def parse(argv: list[str]) -> argparse.Namespace:
    if not argv:
        parser = _top_parser()
        parser.exit(2, parser.format_help())
    if argv[0] not in VERBS:
        # This prints the help, the version or a usage error, and exits.
        _top_parser().parse_args(argv[:1])
    return verb_parser(argv[0]).parse_args(argv[1:])


def verb_parser(name: str) -> argparse.ArgumentParser:
    """The parser of one verb. Only that verb's module is imported."""
    verb = __import__(f"csa.cli.verbs.{name}", fromlist=["run"])
    summary = VERBS[name]
    parser = argparse.ArgumentParser(
        f"csa {name}",
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog="\n  ".join(["examples:", *verb.EXAMPLES]),
        formatter_class=HelpFormatter,
        allow_abbrev=False,
    )
    verb.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.set_defaults(run=verb.run, max_bytes=None)
    return parser


def _top_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "csa",
        usage="csa [-h] [--version] VERB ...",
        description=f"{_DESCRIPTION}\n\n{verb_list(VERB_GROUPS)}",
        epilog=_EPILOG,
        formatter_class=HelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"csa {__version__}")
    parser.add_argument("verb", choices=VERBS, metavar="VERB", help=argparse.SUPPRESS)
    return parser


def _run(argv: list[str]) -> int:
    try:
        _require_linux()
        prepare_process()
        arguments = parse(argv)
        return int(arguments.run(arguments))
    except (BrokenPipeError, OutputError):
        raise
    except Refusal as error:
        refusal = error
    except Exception as error:
        refusal = as_refusal(error) or _as_bug(error)
    if _is_read_by_a_person(argv):
        _print_in_words(refusal)
    else:
        print_json(refusal.to_json())
    return 1


def _is_read_by_a_person(argv: list[str]) -> bool:
    """Judged by the raw words, since a refusal can come before they are parsed."""
    if not os.isatty(1) or "--json" in argv:
        return False
    return not argv or argv[0] not in ALWAYS_JSON


def _print_in_words(refusal: Refusal) -> None:
    from csa.cli.style import paint, wrapped

    # Any further lines are a command's output.
    cause, *output = refusal.message.split("\n")
    lines = [paint(wrapped(one_line(f"csa: {cause} ({refusal.code})")), "red")]
    lines += [f"  {harmless(line)}" for line in output]
    lines.append(wrapped(one_line(refusal.hint)))
    write("".join(f"{line}\n" for line in lines).encode())


def _require_linux() -> None:
    if sys.platform != "linux":
        hint = "From Windows, run it in WSL: `wsl.exe -d DISTRO -e python3 /ABSOLUTE/scripts/csa.py VERB --cwd /REPO`."
        raise Refusal("unsupported_platform", f"csa runs on Linux and WSL, not on {sys.platform}.", hint)


def _as_bug(error: Exception) -> Refusal:
    import traceback

    last_frames = traceback.extract_tb(error.__traceback__)[-4:]
    trail = " > ".join(f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in last_frames)
    hint = f"This is a bug in csa {__version__}. Please report it, with this trail: {trail}."
    return Refusal("internal", f"{type(error).__name__}: {error}", hint)

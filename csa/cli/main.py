"""Choosing a verb, and turning every failure into one JSON error."""

import argparse
import os
import sys
from contextlib import suppress

from csa import __version__
from csa.cli.output import OutputError, notices, print_json
from csa.cli.surroundings import as_refusal, prepare_process
from csa.errors import Refusal
from csa.system.text import one_line

VERBS = {
    "review": "review the uncommitted changes, a branch or a commit",
    "delegate": "have a change made, verified and reviewed",
    "start": "start a task",
    "resume": "continue a finished task in the same session",
    "status": "show active and recent tasks, or wait for news",
    "result": "show what a task delivered",
    "list": "list all tasks",
    "logs": "show what the worker says and does",
    "send": "send a message to a running worker",
    "respond": "answer a permission request",
    "permissions": "show a task's permission decisions, or change its mode",
    "cancel": "stop a running task",
    "diff": "show what a task changed",
    "apply": "bring a worktree task's changes into your tree",
    "clean": "remove finished tasks and their worktrees, or bring them back",
    "doctor": "check the set-up, and prove that the guards hold",
    "install": "install or update the Codex skill",
    "demo": "see the whole loop, with no account and no cost",
}
_WIDTH = 100


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # With no width, argparse imports shutil for every run in order to ask for one.
        width = min(os.get_terminal_size(1).columns - 2, _WIDTH) if os.isatty(1) else _WIDTH
        super().__init__(prog, max_help_position=30, width=width if width > 40 else _WIDTH)


def verb_parser(name: str) -> argparse.ArgumentParser:
    """Imports only the verb that was asked for."""
    verb = __import__(f"csa.cli.verbs.{name}", fromlist=["run"])
    examples = "".join(f"\n  {example}" for example in verb.EXAMPLES)
    parser = argparse.ArgumentParser(
        f"csa {name}",
        description=f"{VERBS[name][0].upper()}{VERBS[name][1:]}.",
        epilog=f"examples:{examples}",
        formatter_class=_Formatter,
        allow_abbrev=False,
    )
    verb.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.set_defaults(run=verb.run, max_bytes=None)
    return parser


def _top_parser() -> argparse.ArgumentParser:
    listing = "".join(f"\n  {name:13}{summary}" for name, summary in VERBS.items())
    parser = argparse.ArgumentParser(
        "csa",
        usage="csa [-h] [--version] VERB ...",
        description=f"Hand one bounded task to a coding agent, and get a verdict you can trust.\n\nverbs:{listing}",
        epilog="examples:\n  csa review\n  csa start --task fix --mode write --scope src -m 'Fix the parser'"
        "\n\n`csa VERB --help` shows a verb's flags.",
        formatter_class=_Formatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"csa {__version__}")
    parser.add_argument("verb", choices=VERBS, metavar="VERB", help=argparse.SUPPRESS)
    return parser


def parse(argv: list[str]) -> argparse.Namespace:
    if not argv:
        parser = _top_parser()
        parser.exit(2, parser.format_help())
    verb = argv[0] if argv[0] in VERBS else _top_parser().parse_args(argv[:1]).verb
    return verb_parser(verb).parse_args(argv[1:])


def main(argv: list[str] | None = None) -> int:
    try:
        return _run(sys.argv[1:] if argv is None else argv)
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
            with suppress(OSError):
                os.write(2, f"csa: {one_line(notices.pop(0))}\n".encode())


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
    print_json(refusal.to_json())
    return 1


def _require_linux() -> None:
    if sys.platform != "linux":
        hint = "From Windows, run it in WSL: `wsl.exe -d DISTRO -e python3 /ABSOLUTE/scripts/csa.py VERB --cwd /REPO`."
        raise Refusal("unsupported_platform", f"csa runs on Linux and WSL, not on {sys.platform}.", hint)


def _as_bug(error: Exception) -> Refusal:
    import traceback

    frames = [f"{os.path.basename(f.filename)}:{f.lineno}" for f in traceback.extract_tb(error.__traceback__)[-4:]]
    hint = f"This is a bug in csa {__version__}. Please report it, with this trail: {' > '.join(frames)}."
    return Refusal("internal", f"{type(error).__name__}: {error}", hint)

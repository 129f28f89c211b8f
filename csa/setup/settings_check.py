"""`doctor`'s check of the user's real settings: the CLI starts as for a run, and is stopped before any prompt."""

import os
import select
import signal
import subprocess
import tempfile
import time
from contextlib import suppress

from csa.errors import Refusal
from csa.providers.base import Brief, Dialogue, Provider
from csa.providers.find_program import path_for
from csa.setup.check import Check, failure, warning
from csa.system.files import json_bytes
from csa.types import events
from csa.types.notes import text_of
from csa.types.options import Options

NAME = "settings"
SECONDS_TO_CONFIRM = 60
SECONDS_TO_EXIT = 5


def settings_check(provider: Provider, program: str) -> Check:
    with tempfile.TemporaryDirectory(prefix="csa-", ignore_cleanup_errors=True) as scratch:
        tree = f"{os.path.realpath(scratch)}/tree"
        os.mkdir(tree)
        dialogue = provider.dialogue(Brief(Options(), None, None, tree, tree, tree, scratch, scratch))
        try:
            provider.check(Options(), None)
            problem = _try_starting(dialogue, program)
        except Refusal as refusal:
            return failure(NAME, refusal.message, refusal.hint)
        except OSError as error:
            problem = f"{program} could not be run: {error}."
    if problem is not None:
        fix = f"Correct that in {provider.name}'s own settings, or in the wrapper that starts it."
        return failure(NAME, problem, fix)
    if dialogue.warnings:
        return warning(NAME, text_of(dialogue.warnings), "See docs/providers.md for the settings that csa overrules.")
    return Check(NAME, True, f"With your own settings, {provider.name} starts and confirms csa's guards.")


def _try_starting(dialogue: Dialogue, program: str) -> str | None:
    """Returns what went wrong, if anything did."""
    tree = dialogue.brief.tree
    launch = dialogue.launch(program, {**os.environ, "PATH": path_for(program), "PWD": tree}, None)
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            launch.argv,
            bufsize=0,
            cwd=tree,
            env=launch.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        )
        try:
            outcome = _await_ready(dialogue, process)
        finally:
            _stop(process)
        errors.seek(0)
        stderr = errors.read().decode(errors="replace")
    if isinstance(outcome, events.Ready):
        return None
    fault = outcome or dialogue.explain_exit(stderr)
    if fault is not None:
        return fault.error
    return f"It did not get as far as a prompt. {stderr.strip()[-600:]}".strip()


def _await_ready(dialogue: Dialogue, process: subprocess.Popen[bytes]) -> events.Ready | events.Fault | None:
    """None if the CLI exits or falls silent first."""
    assert process.stdin is not None and process.stdout is not None
    deadline = time.monotonic() + SECONDS_TO_CONFIRM
    while True:
        with suppress(BrokenPipeError):
            process.stdin.write(b"".join(map(json_bytes, dialogue.outbox)))
        dialogue.outbox.clear()
        readable, _, _ = select.select([process.stdout], [], [], max(0, deadline - time.monotonic()))
        if not readable:
            return None
        chunk = process.stdout.read(1 << 16)
        if not chunk:
            return None
        for event in dialogue.feed(chunk):
            if isinstance(event, events.Warned):
                dialogue.warnings.append(event.warning)
            elif isinstance(event, events.Ready | events.Fault):
                return event


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ends the CLI's input, at which each of them exits."""
    try:
        process.communicate(timeout=SECONDS_TO_EXIT)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()

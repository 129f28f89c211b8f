"""What happens between starting an attempt and printing it: nothing if detached, otherwise waiting at its side."""

import signal
import sys
from argparse import Namespace

from csa.cli.exit_codes import exit_code
from csa.cli.output import print_json
from csa.cli.show_result import show_result
from csa.tasks.admission import Launched
from csa.tasks.control import follow, wait_for_ending
from csa.tasks.describe import describe
from csa.tasks.reconcile import TaskState

DETACHED_FIELDS = ("task", "attempt", "status", "pid", "pgid", "launcher_pid", "run_dir", "warnings")
ENDING_FIELDS = ("reason", "error", "hint")


def wait_and_show(launched: Launched, arguments: Namespace, *, as_json: bool) -> int:
    if arguments.detach:
        state = next(follow(launched.folder, launched.number))
        _show_detached(state)
        return exit_code([state], arguments)
    _pass_signals_on(launched)
    if not as_json:
        # Loaded while there is nothing else to do.
        __import__("csa.cli.result_text")
    state = _wait(launched)
    show_result(state, arguments, as_json=as_json, short=state.task is not None and state.task.delegated)
    if state.task is not None and state.task.attempt.notifies:
        # A CI job that ended now would take the command down with it.
        launched.launcher.wait()
    return exit_code([state], arguments)


def _show_detached(state: TaskState) -> None:
    """A quick attempt may be over already, and is then described with its ending."""
    description = {**describe(state), "pid": None, "pgid": None, "launcher_pid": None}
    if state.task is not None:
        worker, launcher = state.task.attempt.worker, state.task.attempt.launcher
        if worker is not None:
            description.update(pid=worker.pid, pgid=worker.pid)
        if launcher is not None:
            description.update(launcher_pid=launcher.pid)
    fields = list(DETACHED_FIELDS)
    if not state.active:
        fields += ENDING_FIELDS
    print_json({name: description[name] for name in fields})


def _pass_signals_on(launched: Launched) -> None:
    """The launcher has its own session, so the terminal's signals do not reach it."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda received, _: launched.launcher.send_signal(received))


def _wait(launched: Launched) -> TaskState:
    """The state of the attempt's ending, which is the last that `follow` yields."""
    if not sys.stderr.isatty():
        return wait_for_ending(launched)
    from csa.cli.terminal import Terminal

    with Terminal() as terminal:
        for state in follow(launched.folder, launched.number, also=terminal.listening_on):
            terminal.update(state)
    return state

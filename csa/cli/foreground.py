"""What happens between starting an attempt and printing it: nothing if detached, otherwise waiting at its side."""

import signal
from argparse import Namespace

from csa.cli.exit_codes import exit_code
from csa.cli.output import print_json
from csa.cli.result_text import show_result
from csa.cli.terminal import Terminal
from csa.tasks.admission import Launched
from csa.tasks.control import follow
from csa.tasks.describe import describe
from csa.tasks.reconcile import TaskState

DETACHED_FIELDS = ("task", "attempt", "status", "pid", "pgid", "launcher_pid", "run_dir", "warnings")


def see_through(launched: Launched, arguments: Namespace, *, as_json: bool) -> int:
    if arguments.detach:
        state = next(follow(launched.folder, launched.number))
        _show_detached(state)
    else:
        state = _wait(launched)
        show_result(state, arguments, as_json=as_json)
        if state.task is not None and state.task.attempt.notifies:
            # A CI job that ended now would take the command down with it.
            launched.launcher.wait()
    return exit_code([state], arguments)


def _show_detached(state: TaskState) -> None:
    """A quick attempt may be over already, and is then described with its ending."""
    description = describe(state)
    attempt = state.task.attempt if state.task else None
    worker, launcher = attempt and attempt.worker, attempt and attempt.launcher
    description.update(pid=worker and worker.pid, pgid=worker and worker.pid, launcher_pid=launcher and launcher.pid)
    ending = () if state.active else ("reason", "error", "hint")
    print_json({name: description[name] for name in (*DETACHED_FIELDS, *ending)})


def _wait(launched: Launched) -> TaskState:
    # The launcher has its own session, so the terminal's signals have to be passed on.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda received, _: launched.launcher.send_signal(received))
    with Terminal() as terminal:
        for state in follow(launched.folder, launched.number, also=terminal.listening_on):
            terminal.update(state)
    return state

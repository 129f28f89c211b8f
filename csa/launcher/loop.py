"""The launcher's one place to sleep: on its pipes, its children's exits and its signals."""

import os
import select
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence

from csa.launcher.descendants import die_with, exited_child, parents_of_all

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Loop:
    """An event loop that also starts and reaps the launcher's children."""

    def __init__(self) -> None:
        self.signalled: int | None = None
        # The sandbox's own processes, one of which adopts the orphans of its commands.
        self.helpers: set[int] = set()
        self._poll = select.poll()
        self._callbacks: dict[int, Callable[[], None]] = {}
        self._children: dict[int, tuple[subprocess.Popen[bytes], Callable[[], None] | None]] = {}
        self._wakeup, wakeup_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
        for number in (*ENDING_SIGNALS, signal.SIGCHLD):
            signal.signal(number, self._note_signal)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        self.watch(self._wakeup, self._woken)

    def watch(self, descriptor: int, callback: Callable[[], None], *, writing: bool = False) -> None:
        self._callbacks[descriptor] = callback
        self._poll.register(descriptor, select.POLLOUT if writing else select.POLLIN)

    def forget(self, descriptor: int) -> None:
        if self._callbacks.pop(descriptor, None):
            self._poll.unregister(descriptor)

    def turn(self, timeout: float) -> None:
        for descriptor, _ in self._poll.poll(max(0.0, timeout) * 1000):
            if callback := self._callbacks.get(descriptor):
                callback()

    def spawn(
        self,
        argv: Sequence[str],
        cwd: str,
        environment: Mapping[str, str],
        streams: tuple[int, int, int],
        on_exit: Callable[[], None] | None = None,
        join: Callable[[str], None] | None = None,
    ) -> subprocess.Popen[bytes]:
        """Starts a child in its own session, which is told when the launcher dies. `join` takes it into a view."""
        launcher = os.getpid()

        def prepare() -> None:
            if join is not None:
                join(cwd)
            die_with(launcher)

        stdin, stdout, stderr = streams
        process = subprocess.Popen(
            argv,
            cwd=cwd,
            env=environment,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            preexec_fn=prepare,
        )
        self._children[process.pid] = (process, on_exit)
        return process

    def has_orphans(self) -> bool:
        """Whether a process that a command left running has passed to the launcher."""
        adopters = {os.getpid(), *self.helpers}
        known = {*self._children, *self.helpers}
        return any(parent in adopters and pid not in known for pid, parent in parents_of_all().items())

    def reap(self) -> None:
        while (pid := exited_child()) is not None:
            if pid not in self._children:
                os.waitpid(pid, 0)
                continue
            process, on_exit = self._children.pop(pid)
            process.wait()
            if on_exit is not None:
                on_exit()

    def _note_signal(self, number: int, _frame: object) -> None:
        if number in ENDING_SIGNALS:
            self.signalled = number

    def _woken(self) -> None:
        os.read(self._wakeup, 4096)
        self.reap()

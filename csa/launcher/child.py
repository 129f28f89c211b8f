"""A supervised child: the worker, or the `--setup` or `--verify` command."""

import math
import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from csa.launcher.loop import Loop

Ladder = Sequence[tuple[float, int]]  # seconds from now, signal
STOP: Ladder = ((0, signal.SIGINT), (15, signal.SIGTERM), (25, signal.SIGKILL))
DISMISS: Ladder = ((5, signal.SIGTERM), (8, signal.SIGKILL))
CHUNK_BYTES = 1 << 16


class Child:
    """A process with pipes that never block the launcher: input is queued, and output goes to a callback.

    Set `on_output` and `on_errors` before the loop next turns.
    """

    on_output: Callable[[bytes], None]
    on_errors: Callable[[bytes], None]

    def __init__(
        self,
        loop: Loop,
        argv: Sequence[str],
        cwd: str,
        environment: Mapping[str, str],
        *,
        merge_errors: bool,
        join: Callable[[str], None] | None,
    ) -> None:
        self.signalled = False
        self._loop = loop
        self._queued = bytearray()
        self._closing = False
        self._ladder: list[tuple[float, int]] = []
        self._readers: dict[int, Callable[[bytes], None]] = {}
        stdin, own_end = os.pipe()
        os.set_blocking(own_end, False)
        self._input: int | None = own_end
        stdout = self._pipe_to(lambda chunk: self.on_output(chunk))
        stderr = stdout
        if not merge_errors:
            stderr = self._pipe_to(lambda chunk: self.on_errors(chunk))
        try:
            self._process = loop.spawn(argv, cwd, environment, (stdin, stdout, stderr), join=join)
        finally:
            for descriptor in {stdin, stdout, stderr}:
                os.close(descriptor)
        self.pid = self._process.pid

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    def send(self, data: bytes) -> None:
        if not self._closing:
            self._queued += data
            self._flush()

    def close_input(self) -> None:
        self._closing = True
        self._flush()

    def climb(self, ladder: Ladder) -> None:
        """Sends each signal to the child's group when its time comes, until the child exits."""
        self._ladder = [(time.monotonic() + delay, number) for delay, number in ladder]
        self.signal_if_due()

    def signal_if_due(self) -> float:
        """Returns the time of the next signal."""
        # Until it is reaped, the child's id cannot pass to another process.
        while self._ladder and self._ladder[0][0] <= time.monotonic() and self.exit_code is None:
            self.signalled = True
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, self._ladder.pop(0)[1])
        if not self._ladder:
            return math.inf
        return self._ladder[0][0]

    def drain(self) -> None:
        """Takes what is left in the pipes. The bound is for a writer that could not be stopped."""
        for descriptor in list(self._readers):
            for _ in range(64):
                if not self._read(descriptor):
                    break

    def _pipe_to(self, callback: Callable[[bytes], None]) -> int:
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        self._readers[reader] = callback

        def readable() -> None:
            self._read(reader)

        self._loop.watch(reader, readable)
        return writer

    def _read(self, descriptor: int) -> bool:
        try:
            chunk = os.read(descriptor, CHUNK_BYTES)
        except BlockingIOError:
            return False
        if chunk:
            self._readers[descriptor](chunk)
        else:
            del self._readers[descriptor]
            self._loop.forget(descriptor)
            os.close(descriptor)
        return bool(chunk)

    def _flush(self) -> None:
        if self._input is None:
            return
        try:
            while self._queued:
                del self._queued[: os.write(self._input, self._queued)]
        except BlockingIOError:
            self._loop.watch(self._input, self._flush, writing=True)
            return
        except BrokenPipeError:
            self._closing = True
        self._loop.forget(self._input)
        if self._closing:
            os.close(self._input)
            self._input = None

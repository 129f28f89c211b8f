"""Finishing the caller's `async` handlers and listeners from a session's own threads.

A coroutine may use objects that belong to the caller's event loop, so it runs there if it can. If the caller has no
loop, or is holding it up inside `Session.wait`, the coroutine gets a loop of its own instead.
"""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress

# How often a coroutine that the caller's loop has not begun looks again at whether it ever will.
RETRY_SECONDS = 0.05
# The loops whose thread is waiting inside csa, for whichever session.
_held_up: set[asyncio.AbstractEventLoop] = set()


class CallersLoop:
    """The event loop from which a session was last used, if there was one."""

    def __init__(self) -> None:
        self._loop = _running_loop()
        # How many of the session's coroutines the loop has begun and not finished. Only its thread changes this.
        self._under_way = 0

    def note(self) -> None:
        self._loop = _running_loop() or self._loop

    def would_deadlock(self) -> bool:
        """Whether this thread's loop is in the middle of a coroutine that the session has to wait for."""
        return self._under_way > 0 and _running_loop() is self._loop

    def resolve(self, returned: object) -> object:
        """What a callback returned, awaited if it is awaitable."""
        if not inspect.isawaitable(returned):
            return returned
        loop = self._loop
        if loop is None or not _is_free(loop):
            return asyncio.run(_await(returned))
        # The caller may yet hold up its loop before that begins the coroutine. Whoever takes this lock runs it.
        claim = threading.Lock()
        future = asyncio.run_coroutine_threadsafe(self._await_if_unclaimed(returned, claim), loop)
        while not futures.wait([future], RETRY_SECONDS).done:
            if not _is_free(loop) and claim.acquire(blocking=False):
                return asyncio.run(_await(returned))
            if loop.is_closed() and not future.done():
                raise RuntimeError("its event loop was closed")
        return future.result()

    async def _await_if_unclaimed(self, awaitable: Awaitable[object], claim: threading.Lock) -> object:
        if not claim.acquire(blocking=False):
            return None
        self._under_way += 1
        try:
            return await awaitable
        finally:
            self._under_way -= 1


@contextmanager
def holding_up_loop() -> Iterator[None]:
    """Surrounds a wait, during which this thread's event loop can run nothing."""
    loop = _running_loop()
    if loop is None:
        yield
        return
    _held_up.add(loop)
    try:
        yield
    finally:
        _held_up.discard(loop)


async def _await(awaitable: Awaitable[object]) -> object:
    return await awaitable


def _is_free(loop: asyncio.AbstractEventLoop) -> bool:
    return loop.is_running() and loop not in _held_up


def _running_loop() -> asyncio.AbstractEventLoop | None:
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None

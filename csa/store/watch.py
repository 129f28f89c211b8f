"""Sleeping until something happens in a folder."""

import ctypes
import os
import select
from collections.abc import Iterable

_MODIFIED = 0x2
_CLOSED_AFTER_WRITING = 0x8
_MOVED_IN = 0x80
_FOLDER_DELETED = 0x400
_EVENTS = _MODIFIED | _CLOSED_AFTER_WRITING | _MOVED_IN | _FOLDER_DELETED
# The timer is a net under the events, and all there is where inotify is used up or unsupported.
NET_SECONDS = 0.5
POLL_SECONDS = 0.1


class Watch:
    """An inotify watch. It wakes when a record is replaced, a launcher lets go of its lock, or a log grows."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._watched: set[str] = set()
        # Whether the kernel reports on every one of them.
        self._complete = self._descriptor >= 0

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)

    def sleep(self, paths: Iterable[str], limit: float = NET_SECONDS, *, also: int | None = None) -> None:
        """Sleeps until something happens at one of the paths or on the descriptor `also`, or for `limit` seconds.

        It returns at once for a path that it has not watched before, since an event may just have been missed.
        """
        new = set(paths) - self._watched
        for path in new:
            if self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), _EVENTS) < 0:
                self._complete = False
        self._watched |= new
        if new:
            return
        events = select.poll()
        for descriptor in (self._descriptor, also):
            if descriptor is not None and descriptor >= 0:
                events.register(descriptor, select.POLLIN)
        if not self._complete:
            limit = min(limit, POLL_SECONDS)
        timeout = max(0.0, min(limit, NET_SECONDS))
        if self._descriptor in dict(events.poll(timeout * 1000)):
            os.read(self._descriptor, 1 << 16)

"""Interrupts a plant that has stopped making progress."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_CHECKS = 8  # within one timeout


class Stalled(BaseException):
    """Raised inside code that ran out of time. It is no Exception, so that the code's own handlers let it pass."""


class Watchdog:
    """Raises Stalled in the watched code when `beats` has not changed for `seconds`.

    It needs the main thread of a POSIX system, and can't interrupt native code that never returns to Python.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds, self.beats = seconds, 0
        self._last_beat, self._idle_checks = -1, 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
            yield
            return
        self._last_beat, period = -1, min(self.seconds / _CHECKS, 1e6)
        handler = signal.signal(signal.SIGALRM, self._check)
        timer = signal.setitimer(signal.ITIMER_REAL, period, period)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_REAL, *timer)

    def _check(self, *_: object) -> None:
        # Counting checks, not seconds, keeps a suspended process from looking hung.
        self._idle_checks = self._idle_checks + 1 if self.beats == self._last_beat else 0
        self._last_beat = self.beats
        if self._idle_checks >= _CHECKS:
            raise Stalled

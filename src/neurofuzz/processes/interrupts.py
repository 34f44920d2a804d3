"""Ctrl-C asks a search to stop between two steps. A second one stops it at once."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# One key press can arrive twice: from the terminal, and passed on by a parent process.
_ECHO_SECONDS = 0.5
_stops = ContextVar[tuple[threading.Event, ...]]("stops", default=())


@contextmanager
def polite_interrupts(stop: threading.Event) -> Iterator[None]:
    """Set `stop` at the first Ctrl-C, and that of any job that this one is a step of. A second one raises."""
    asked_at: list[float] = []
    stops = (*_stops.get(), stop)

    def on_signal(_number: int) -> None:
        asked_at.append(time.monotonic())
        if asked_at[-1] - asked_at[0] > _ECHO_SECONDS:
            raise KeyboardInterrupt
        for each in stops:
            each.set()

    if any(each.is_set() for each in stops):
        stop.set()
    token = _stops.set(stops)
    try:
        with on_interrupt(on_signal):
            yield
    finally:
        _stops.reset(token)


@contextmanager
def on_interrupt(handle: Callable[[int], object]) -> Iterator[None]:
    """Call `handle` with each SIGINT or SIGTERM meanwhile. Only the main thread can; elsewhere this does nothing."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda received, _: handle(received)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

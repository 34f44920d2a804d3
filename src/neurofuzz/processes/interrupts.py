"""Ctrl-C asks a search to stop between two steps. A second one stops it at once."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

# One key press can arrive twice: from the terminal, and passed on by a parent process.
_ECHO_SECONDS = 0.5


def polite_interrupts(stop: threading.Event) -> AbstractContextManager[None]:
    asked_at: list[float] = []

    def on_signal(_number: int) -> None:
        asked_at.append(time.monotonic())
        if asked_at[-1] - asked_at[0] > _ECHO_SECONDS:
            raise KeyboardInterrupt
        stop.set()

    return on_interrupt(on_signal)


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

"""Readers of long recordings. Each reads a stretch at a time, and says when a file can't be read to its end."""

import queue
import threading
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from neurofuzz.errors import InputError

T = TypeVar("T")


class DamagedRecording(InputError):
    """A file, or a part of it, can't be read. The message continues a sentence that begins with the file's name."""


@dataclass(frozen=True)
class StoredArray:
    """An array in a file. `read(axis, start, stop)` returns that stretch of one axis, and all of the others."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[int, int, int], np.ndarray]
    rate: float | None = None  # samples or frames a second, if the file says
    damage: str = ""  # why this is less than the whole recording
    note: str = ""  # on how it was read


def stretch_of(array: np.ndarray, axis: int, start: int, stop: int) -> np.ndarray:
    """Index one axis of anything that slices as an array does."""
    return np.array(array[(slice(None),) * axis + (slice(start, stop),)])


def read_ahead(items: Generator[T, None, None], count: int) -> Generator[T, None, None]:
    """Yield the same items, made on a thread that keeps up to `count` ready. Closing this ends the thread."""
    ready: queue.Queue[list[T] | BaseException] = queue.Queue(count)
    is_closed = threading.Event()

    def make() -> None:
        try:
            with closing(items):
                for item in items:
                    ready.put([item])
                    if is_closed.is_set():
                        return
            ready.put([])
        except BaseException as error:
            ready.put(error)

    thread = threading.Thread(target=make, name="neurofuzz-reader", daemon=True)
    thread.start()
    try:
        while next_up := ready.get():
            if isinstance(next_up, BaseException):
                raise next_up
            yield next_up[0]
    finally:
        is_closed.set()
        while thread.is_alive():
            with suppress(queue.Empty):
                ready.get(timeout=0.01)


def clock(seconds: float) -> str:
    """Show a time as 9:58.333 or 1:02:03.000."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    whole = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{whole}:{milliseconds / 1000:06.3f}"

"""Cuts a batch into pieces, and runs them in turn, on threads, or on workers.

A model's rounding depends on how many inputs it is given at once. So the size of a piece is part of a
run's identity, while the number of threads or workers changes nothing.
"""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Protocol

from neurofuzz.arrays import Array
from neurofuzz.models.base import Arrays
from neurofuzz.models.runner import Temper, join
from neurofuzz.target.sizes import default_piece

if TYPE_CHECKING:
    from neurofuzz.target.target import Target

Seen = tuple[Arrays, Arrays]
# Called with the target and one piece of each column. It must be picklable, to reach a worker.
Job = Callable[..., Seen]
Piece = Sequence[Array]


class Workers(Protocol):
    def run(self, job: Job, pieces: Sequence[Piece]) -> Iterable[Seen]:
        """The pieces' results, in order."""


class Spread:
    def __init__(self) -> None:
        self._piece: int | None = None
        self._workers: Workers | None = None

    @contextmanager
    def using(self, piece: int, workers: Workers | None) -> Iterator[None]:
        before, self._piece, self._workers = (self._piece, self._workers), piece, workers
        try:
            yield
        finally:
            self._piece, self._workers = before

    def map(self, target: "Target", job: Job, *columns: Array) -> Seen:
        return self.stream(target, job, len(columns[0]), lambda rows: [each[rows] for each in columns])

    def stream(self, target: "Target", job: Job, tests: int, piece_of: Callable[[slice], Piece]) -> Seen:
        """Threads start on each piece as soon as it is made. All are made, on this thread, even if one fails."""
        self._piece = self._piece or default_piece(target)
        # Even pieces, so that no thread is left with a sliver.
        count = math.ceil(tests / self._piece)
        pieces = (piece_of(slice(tests * at // count, tests * (at + 1) // count)) for at in range(count))
        if self._workers:
            return joined(self._workers.run(job, list(pieces)))
        if target.runner.model.is_thread_safe and target.runner.temper is not Temper.UNREPEATABLE:
            return joined(_threads(os.getpid()).map(lambda piece: job(target, *piece), pieces))
        return joined(job(target, *piece) for piece in list(pieces))


def joined(parts: Iterable[Seen]) -> Seen:
    outputs, extras = zip(*parts, strict=True)
    return join(outputs), join(extras)


@cache
def _threads(_process: int) -> ThreadPoolExecutor:
    """By process, since a fork inherits no threads."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ThreadPoolExecutor(cores, "neurofuzz")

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
from typing import Protocol

from neurofuzz.arrays import Array
from neurofuzz.models.base import Arrays
from neurofuzz.models.runner import BatchingMode, join
from neurofuzz.target.batch_sizes import Workload, default_piece

Activations = tuple[Arrays, Arrays]
# Called with the target and one piece of each column. It must be picklable, to reach a worker.
PieceFunction = Callable[..., Activations]
Piece = Sequence[Array]


class Workers(Protocol):
    """Other processes that can run pieces of a batch."""

    def run(self, job: PieceFunction, pieces: Sequence[Piece]) -> Iterable[Activations]:
        """The pieces' results, in order."""


class BatchSplitter:
    """Cuts batches into pieces of one size, and spreads those over threads or workers."""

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

    def map(self, target: Workload, job: PieceFunction, *columns: Array) -> Activations:
        pieces = [[each[rows] for each in columns] for rows in self._cuts(target, len(columns[0]))]
        if self._workers:
            return joined(self._workers.run(job, pieces))
        run = thread_pool().map if _is_threaded(target) else map
        return joined(run(lambda piece: job(target, *piece), pieces))

    def stream(self, target: Workload, job: PieceFunction, x: Array, fill: Callable[[slice], None]) -> Activations:
        """As `map`, of rows that this thread fills while the others run those that it has filled.

        It then joins them, from the far end: one thread more than there are cores would cost a tenth of the rate.
        Every row is filled, even if the job fails.
        """
        if self._workers or not _is_threaded(target) or _cores() == 1:
            fill(slice(0, len(x)))
            return self.map(target, job, x)
        helpers, sent, own = _threads(os.getpid(), _cores() - 1), [], []
        try:
            for rows in self._cuts(target, len(x)):
                fill(rows)
                sent.append((rows, helpers.submit(job, target, x[rows])))
            while sent and sent[-1][1].cancel():
                own.append(job(target, x[sent.pop()[0]]))
            return joined([*(future.result() for _, future in sent), *reversed(own)])
        finally:
            for _, future in sent:
                future.cancel()

    def _cuts(self, target: Workload, tests: int) -> list[slice]:
        """Slices of nearly equal size, so that no thread is left with a tiny one."""
        self._piece = self._piece or default_piece(target)
        count = math.ceil(tests / self._piece)
        return [slice(tests * at // count, tests * (at + 1) // count) for at in range(count)]


def joined(parts: Iterable[Activations]) -> Activations:
    outputs, extras = zip(*parts, strict=True)
    return join(outputs), join(extras)


def thread_pool() -> ThreadPoolExecutor:
    """Return this process's pool of one thread for each core."""
    return _threads(os.getpid(), _cores())


def _is_threaded(target: Workload) -> bool:
    return target.runner.model.is_thread_safe and target.runner.batching is not BatchingMode.UNREPEATABLE


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _threads(_process: int, count: int) -> ThreadPoolExecutor:
    """A thread pool for each process, since a fork inherits no threads."""
    return ThreadPoolExecutor(count, "neurofuzz")

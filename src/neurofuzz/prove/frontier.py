"""The subproblems that are still open, in a fixed amount of memory."""

from dataclasses import dataclass, fields
from typing import Generic, Self, TypeVar

import numpy as np


@dataclass(frozen=True)
class Subproblems:
    """A batch of parts of the input space. Each field is an array with the parts on axis 0."""

    excess: np.ndarray  # (parts, sites): upper bounds on how far the limit breaks there

    def __len__(self) -> int:
        return len(self.excess)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(column[rows] for column in self.columns))

    @property
    def columns(self) -> list[np.ndarray]:
        return [getattr(self, each.name) for each in fields(self)]


Parts = TypeVar("Parts", bound=Subproblems)


class Frontier(Generic[Parts]):
    """A priority queue of the open subproblems, with a fixed capacity."""

    def __init__(self, roots: Parts, capacity: int) -> None:
        self._store = type(roots)(*(np.empty((capacity, *each.shape[1:]), each.dtype) for each in roots.columns))
        self._worst = np.empty(capacity)
        self.count, self.capacity = 0, capacity
        self.push(roots)

    @property
    def waiting(self) -> Parts:
        return self._store[: self.count]

    def push(self, parts: Parts) -> None:
        rows = slice(self.count, self.count + len(parts))
        for stored, given in zip(self._store.columns, parts.columns, strict=True):
            stored[rows] = given
        self._worst[rows], self.count = parts.excess.max(1), rows.stop

    def pop(self, most: int) -> Parts:
        """The worst, which decide the bound; or, as room runs out, those that are nearest to being closed."""
        taken = min(most, self.count)
        rank = self._worst[: self.count] * (1 if self.count > self.capacity * 0.75 else -1)
        rows = np.sort(np.argpartition(rank, taken - 1)[:taken])
        parts, self.count = self._store[rows], self.count - taken
        holes = rows[rows < self.count]
        fillers = np.setdiff1d(np.arange(self.count, self.count + taken), rows, assume_unique=True)
        for stored in (*self._store.columns, self._worst):
            stored[holes] = stored[fillers]
        return parts

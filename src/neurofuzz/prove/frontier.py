"""The boxes that are still open, in a fixed amount of memory."""

from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True)
class Boxes:
    """A batch of subproblems: boxes of inputs, each with the bounds that were found for its parent."""

    low: np.ndarray
    high: np.ndarray
    seed: np.ndarray
    excess: np.ndarray  # (boxes, sites)
    known: np.ndarray  # (boxes, 2, elements): the intervals that are costly to find again

    def __len__(self) -> int:
        return len(self.seed)

    def __getitem__(self, rows: np.ndarray | slice) -> "Boxes":
        return Boxes(*(column[rows] for column in self.columns))

    @property
    def columns(self) -> list[np.ndarray]:
        return [getattr(self, each.name) for each in fields(self)]


class Frontier:
    """A priority queue of the open boxes, with a fixed capacity."""

    def __init__(self, roots: Boxes, capacity: int) -> None:
        self._store = Boxes(*(np.empty((capacity, *each.shape[1:]), each.dtype) for each in roots.columns))
        self._worst = np.empty(capacity)
        self.count, self.capacity = 0, capacity
        self.push(roots)

    @property
    def boxes(self) -> Boxes:
        return self._store[: self.count]

    def push(self, boxes: Boxes) -> None:
        rows = slice(self.count, self.count + len(boxes))
        for stored, given in zip(self._store.columns, boxes.columns, strict=True):
            stored[rows] = given
        self._worst[rows], self.count = boxes.excess.max(1), rows.stop

    def pop(self, most: int) -> Boxes:
        """The worst, which decide the bound; or, as room runs out, those that are nearest to being closed."""
        taken = min(most, self.count)
        rank = self._worst[: self.count] * (1 if self.count > self.capacity * 0.75 else -1)
        rows = np.sort(np.argpartition(rank, taken - 1)[:taken])
        boxes, self.count = self._store[rows], self.count - taken
        holes = rows[rows < self.count]
        fillers = np.setdiff1d(np.arange(self.count, self.count + taken), rows, assume_unique=True)
        for stored in (*self._store.columns, self._worst):
            stored[holes] = stored[fillers]
        return boxes

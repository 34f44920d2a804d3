"""The cells that have been touched, and which tests touch new ones."""

from typing import Protocol

import numpy as np

from neurofuzz.arrays import HOST, Array, beside, host, library, placed
from neurofuzz.space.batch import Batch
from neurofuzz.state import Stateful
from neurofuzz.target.results import Results
from neurofuzz.target.target import Forward

NO_CELL = -1


class CoverageCriterion(Protocol):
    """Maps each test to the coverage cells that it touches, out of `size`."""

    size: int
    forward: Forward | None = None  # how tests must be run, if not on the model's own runtime

    def cells(self, batch: Batch, results: Results) -> Array:
        """(tests, any): the cells that each test touches, each below `size`, or NO_CELL."""


class CoverageMap(Stateful):
    """The cells that any test has touched so far."""

    saved = ("_touched",)

    def __init__(self, size: int, device: str = HOST) -> None:
        # NO_CELL indexes the spare last entry, which is never new.
        self._touched = placed(np.arange(size + 1) == size, device)

    @property
    def share(self) -> float:
        return (int(library(self._touched).count_nonzero(self._touched)) - 1) / max(1, len(self._touched) - 1)

    def add(self, cells: Array) -> np.ndarray:
        """(tests,): which touch a cell that no earlier test did, those in this batch included."""
        xp, flat = library(self._touched), beside(cells, self._touched).reshape(-1)
        fresh = xp.where(~self._touched.take(flat))[0]
        fresh = fresh[xp.argsort(flat[fresh], stable=True)]
        is_first = xp.ones_like(fresh, dtype=xp.bool)
        is_first[1:] = flat[fresh[1:]] != flat[fresh[:-1]]
        self._touched[flat[fresh]] = True
        adds = beside(np.zeros(len(cells), bool), flat)
        adds[fresh[is_first] // max(1, cells.shape[1])] = True
        return host(adds)


def numbered(touches: Array) -> Array:
    """Turn a (tests, cells) mask into cell numbers, with NO_CELL where it is false."""
    return library(touches).where(touches, beside(np.arange(touches.shape[1]), touches), NO_CELL)

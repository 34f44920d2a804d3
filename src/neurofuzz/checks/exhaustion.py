"""Whether a search has tried every input, in a space that holds few: listed rows, or a few levels of a few numbers."""

import hashlib
import math

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.models.runner import BatchingMode
from neurofuzz.space.batch import Batch
from neurofuzz.space.inputs import Input
from neurofuzz.space.space import Space
from neurofuzz.state import Stateful
from neurofuzz.target.target import Target

_MOST_INPUTS = 200_000


class Exhaustion(Stateful):
    """Counts the distinct inputs that each patient has been tested on, if the space is small enough to list."""

    saved = ("digests", "distinct")

    def __init__(self, target: Target) -> None:
        patients = len(target.space.cohort or [0])
        size = _size_of(target.space)
        # One test of an unrepeatable model does not settle its input.
        is_listable = size * patients <= _MOST_INPUTS and target.runner.batching is not BatchingMode.UNREPEATABLE
        self.size = int(size) if is_listable else 0
        self.digests, self.distinct = np.zeros(0, np.uint64), np.zeros(patients, np.int64)

    def add(self, batch: Batch, patients: np.ndarray) -> None:
        if self.size and self.distinct.min() < self.size:
            digests, rows = np.unique(_digests(host(batch.x)), return_index=True)
            is_new = ~np.isin(digests, self.digests, assume_unique=True)
            np.add.at(self.distinct, patients[rows[is_new]], 1)
            self.digests = np.concatenate([self.digests, digests[is_new]])

    def is_complete(self, patient: int) -> bool:
        return 0 < self.size <= int(self.distinct[patient])


def _size_of(space: Space) -> float:
    """The most distinct inputs that one patient can be given."""
    own = space.cohort.inputs if space.cohort else ()
    size = math.prod(_values_of(each) for each in space.searched if not each.only_seeds)
    tables = [*space.ties, *([each] for each in space.searched if each.only_seeds and not each.table)]
    for tie in (tie for tie in tables if size < np.inf and tie[0] not in own):
        size *= len(np.unique(_digests(np.hstack([each.seeds for each in tie if each.seeds is not None]))))
    return size


def _values_of(each: Input) -> float:
    span = each.span[each.span > 0].astype(np.float64)
    if each.non_finite:
        return np.inf
    with np.errstate(over="ignore"):
        return float(np.minimum(each.levels or np.inf, span + 1 if each.is_whole else span * np.inf).prod())


def _digests(x: np.ndarray) -> np.ndarray:
    # Adding zero turns -0 into 0.
    rows = (hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in x.astype(np.float32) + 0)
    return np.frombuffer(b"".join(rows), np.uint64)

"""Boxes that cover a target's whole input space, rounded outwards.

Their columns are the space's, and then whatever the limits read of each seed.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurofuzz.bounds.nodes.base import Interval
from neurofuzz.bounds.precision import precision_of
from neurofuzz.space.batch import NO_SEED
from neurofuzz.space.cohort import PATIENTS
from neurofuzz.space.inputs import Input
from neurofuzz.target.schema import BoxSpec, InputSpec
from neurofuzz.target.target import Target

Ends = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Regions:
    """Input boxes, (boxes, columns), each with the seed that it surrounds."""

    low: np.ndarray
    high: np.ndarray
    seed: np.ndarray  # NO_SEED for a box that covers them all

    def __len__(self) -> int:
        return len(self.seed)

    def __getitem__(self, rows: slice | np.ndarray) -> "Regions":
        return Regions(self.low[rows], self.high[rows], self.seed[rows])

    @property
    def box(self) -> Interval:
        return Interval(self.low, self.high)


NOWHERE = Regions(np.zeros((1, 1)), np.zeros((1, 1)), np.array([NO_SEED]))


def seed_columns(target: Target) -> np.ndarray:
    """(seeds, columns)"""
    tables = [table.reshape(len(table), -1) for table in target.limits.seed_tables.values()]
    return np.hstack([np.zeros((len(target.space.seeds), 0)), *tables])


def cover(target: Target, most: int) -> Regions:
    """At most this many boxes. Where the space has more, one box around several stands for them."""
    space, tables = target.space, seed_columns(target)
    is_by_seed = space.near_seeds or bool(tables.size)
    seeds = np.arange(len(space.seeds)) if is_by_seed and len(space.seeds) <= most else np.array([NO_SEED])
    groups = [*space.ties, *([each] for each in space.searched if not each.table)]
    options = [_of_group(group, target) for group in groups]
    while len(seeds) * math.prod(len(low) for low, _ in options) > max(most, 1):
        longest = max(range(len(options)), key=lambda place: len(options[place][0]))
        options[longest] = _around(*options[longest])
    picks = np.array(list(itertools.product(seeds, *(range(len(low)) for low, _ in options))))
    low, high = (np.hstack([ends[side][picks[:, i + 1]] for i, ends in enumerate(options)]) for side in (0, 1))
    order = np.argsort(np.concatenate([np.r_[space.columns[each.name]] for group in groups for each in group]))
    low, high, seed = low[:, order], high[:, order], picks[:, 0]
    if is_by_seed:
        rows = np.hstack([space.seeds.x, tables])
        first, last = _around(rows, rows) if seeds[0] == NO_SEED else (rows[seed], rows[seed])
        reach = np.concatenate([_reach(each) for each in space.searched])
        low = np.hstack([np.maximum(low, first[:, : space.size] - reach), _filled(first[:, space.size :], len(seed))])
        high = np.hstack([np.minimum(high, last[:, : space.size] + reach), _filled(last[:, space.size :], len(seed))])
    return Regions(low, high, seed)


def _of_group(group: Sequence[Input], target: Target) -> Ends:
    """The boxes of inputs that take the same row, side by side. A cohort has one: its patients are bounded apart."""
    parts = [_boxes(each, target.spec.inputs[each.name]) for each in group]
    low, high = (np.hstack([ends[side] for ends in parts]) for side in (0, 1))
    return _around(low, high) if group[0].table == PATIENTS else (low, high)


def _filled(rows: np.ndarray, count: int) -> np.ndarray:
    return np.broadcast_to(rows, (count, rows.shape[1]))


def _around(low: np.ndarray, high: np.ndarray) -> Ends:
    return low.min(0, keepdims=True), high.max(0, keepdims=True)


def _reach(each: Input) -> np.ndarray:
    if each.within is None:
        return np.full(each.size, np.inf)
    last_bit = np.spacing(np.maximum(abs(each.low), abs(each.high)).astype(_float(each)))
    return np.asarray(np.maximum(each.within, each.reach.astype(np.float64)) + 4 * last_bit)


def _float(each: Input) -> np.dtype:
    return np.dtype(np.float16 if each.dtype == np.float16 else np.float32)


def _boxes(each: Input, spec: InputSpec) -> Ends:
    """(boxes, size) each."""
    if each.non_finite:
        return np.full((1, each.size), np.nan), np.full((1, each.size), np.nan)
    if each.only_seeds and each.seeds is not None:
        rows = (each.seeds if each.table else np.unique(each.seeds, axis=0)).astype(np.float64)
        if each.is_whole:
            rows = rows.round().astype(each.dtype).astype(np.float64)
        return precision_of(_float(each)).outward(rows, rows)
    if each.encoded:
        return each.low[None].astype(np.float64), each.high[None].astype(np.float64)
    # The search's own ranges are rounded inwards. The declared ones may round to the next number out.
    declared: Sequence[BoxSpec | InputSpec] = spec.boxes or [
        BoxSpec(low=spec.range[0], high=spec.range[1]) if spec.range else spec
    ]
    low, high = (np.stack([_spread(getattr(box, end), each) for box in declared]) for end in ("low", "high"))
    if each.is_whole:
        most = 1 if each.dtype == bool else np.inf
        return np.minimum(np.ceil(low), most), np.minimum(np.floor(high), most)
    return precision_of(_float(each)).outward(low, high)


def _spread(numbers: object, each: Input) -> np.ndarray:
    array = np.asarray(numbers, np.float64)
    return array if array.shape == (each.size,) else np.broadcast_to(array, each.shape).ravel()

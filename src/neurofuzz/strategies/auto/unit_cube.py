"""Rows as points of the unit cube, so that one step size suits every input and every range."""

import numpy as np

from neurofuzz.space.batch import Batch, Origin
from neurofuzz.space.space import Space


class UnitCube:
    """Converts between inputs and points in [0, 1]. With `within`, the cube is the box round each row's seed."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._is_identity = not space.near_seeds and bool((space.low == 0).all() and (space.high == 1).all())

    def points(self, batch: Batch) -> np.ndarray:
        if self._is_identity:
            return np.asarray(batch.x)
        low, high = self.space.box(batch.seed)
        return np.asarray((batch.x - low) / np.where(high > low, high - low, 1))

    def batch(self, points: np.ndarray, seed: np.ndarray | int) -> Batch:
        if not self._is_identity:
            low, high = self.space.box(np.broadcast_to(seed, len(points)))
            points = low * (1 - points) + high * points
        return Batch.of(points, Origin.FREE, seed)

"""An electrode array, in the order of the model's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.limits.tree import Expression

MOST_PAIRS = 10_000_000


@dataclass(frozen=True)
class Device:
    """An electrode array: its names, positions, sizes and raster."""

    names: tuple[str, ...]
    columns: Mapping[str, Expression]  # constants, one element an electrode
    groups: tuple[str, ...] = ()  # each electrode's raster group; empty without a raster
    slot: float | None = None  # the seconds that each group has for its turn
    implant: str | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(f"electrode {name}" for name in self.names)

    @property
    def positions(self) -> np.ndarray | None:
        """(electrodes, 2) in micrometres."""
        if not self.columns.keys() >= {"x", "y"}:
            return None
        return np.stack([self.columns[axis].detail * 1e6 for axis in "xy"], 1)

    def pairs_within(self, distance: float) -> np.ndarray:
        """(pairs, 2): each two electrodes whose centres are at most `distance` metres apart, once."""
        from scipy.spatial import KDTree

        if self.positions is None:
            raise InputError("this needs the electrodes' positions. Give the device x and y.")
        centres = np.stack([self.columns[axis].detail for axis in "xyz" if axis in self.columns], 1)
        index = KDTree(centres)
        pairs = (index.count_neighbors(index, distance) - len(centres)) // 2
        if not pairs:
            raise InputError(
                f"no two electrodes are that close, so this would check nothing. The nearest are "
                f"{index.query(centres, [2])[0].min() * 1e6:.4g} um apart; check the distance, and the positions' unit."
            )
        if pairs > MOST_PAIRS:
            raise InputError(
                f"{pairs:,} pairs of electrodes are that close, over the limit of {MOST_PAIRS:,}. Shorten it."
            )
        return np.asarray(index.query_pairs(distance, output_type="ndarray"))

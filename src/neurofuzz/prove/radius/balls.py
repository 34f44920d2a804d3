"""The inputs within a radius of a seed. A radius is a share of the main input's range, and holds for each element."""

import numpy as np

from neurofuzz.bounds import regions
from neurofuzz.errors import OptionError
from neurofuzz.space.mutators.ordinary import main_input
from neurofuzz.target.target import Target

GREY_LEVELS = 255


class Balls:
    """The main input stays near one of its seeds, and every other input takes all of its declared values.

    Raises OptionError if the target has no such input.
    """

    def __init__(self, target: Target) -> None:
        space = target.space
        self.target, self.main = target, main_input(space)
        name, self.columns = self.main.name, space.columns[self.main.name]
        if self.main.seeds is None:
            raise OptionError("radius", f"the input '{name}' has no seeds. Give it some, in the target or as data.")
        if self.main.only_seeds or space.natural_only or self.main.encoded or self.main.boxes is not None:
            raise OptionError("radius", f"the values of '{name}' can't change freely. Give it a plain range instead.")
        self.centres = space.seeds.x[:, self.columns].astype(np.float64)
        self.names = [self.main.seed_names[seed % len(self.main.seed_names)] for seed in range(len(self.centres))]
        self._span = self.main.span.astype(np.float64)
        self.largest = min(1.0, (self.main.within or np.inf) / self._span.max())  # that the declared space allows
        self._whole, self._tables = regions.cover(target, 1), regions.seed_columns(target)

    def __len__(self) -> int:
        return len(self.centres)

    def region(self, seed: int, radius: float) -> regions.Regions:
        """A box that holds the ball."""
        low, high, size = self._whole.low.copy(), self._whole.high.copy(), self.target.space.size
        reach = radius * self._span * (1 + 1e-6) + np.spacing(abs(self.centres[seed]))
        low[:, self.columns] = np.maximum(low[:, self.columns], self.centres[seed] - reach)
        high[:, self.columns] = np.minimum(high[:, self.columns], self.centres[seed] + reach)
        if self._tables.size:
            low[:, size:] = high[:, size:] = self._tables[seed]
        return regions.Regions(low, high, np.array([seed]))

    def ends(self, seeds: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest tests of these balls, (seeds, space.size) each."""
        space, reach = self.target.space, radii[:, None] * self._span
        low, high = (np.broadcast_to(end, (len(seeds), space.size)).copy() for end in space.box(seeds))
        low[:, self.columns] = np.maximum(low[:, self.columns], self.centres[seeds] - reach)
        high[:, self.columns] = np.minimum(high[:, self.columns], self.centres[seeds] + reach)
        return low, high

    def distances(self, x: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        change = abs(x[:, self.columns] - self.centres[seeds])
        return np.asarray((change / np.where(self._span > 0, self._span, 1)).max(1))

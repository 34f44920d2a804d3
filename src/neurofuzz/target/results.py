"""The outputs of a batch, and their scores on every limit."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from neurofuzz.arrays import Array, device_of, host, library
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.limit import JUST_OVER, Limits, severity, violated
from neurofuzz.limits.sites import SiteValue
from neurofuzz.models.base import Arrays
from neurofuzz.models.runner import count


@dataclass
class Results:
    """The outputs and scores of a batch. Every array has the tests on axis 0.

    Arrays by test and site stay on the device of the outputs; the rest are NumPy.
    """

    limits: Limits
    inputs: Arrays
    outputs: Arrays
    extras: Arrays = field(default_factory=dict)

    def __len__(self) -> int:
        return count(self.outputs)

    @cached_property
    def reading(self) -> Evaluation:
        output = next(iter(self.outputs.values()))
        return Evaluation(self.inputs | self.outputs, library(output), device_of(output))

    @cached_property
    def score(self) -> Array:
        """(tests, sites): over 1 or NaN where violated; the ratio, where the limit has one."""
        return self.limits.scores(self.reading, len(self))

    @cached_property
    def guide(self) -> Array:
        """(tests, sites): the score, with a slope added where it moves in steps. Searches maximise this."""
        return self.limits.guides(self.reading, self.score)

    @cached_property
    def violated(self) -> Array:
        """(tests, sites): whether each site is violated."""
        return violated(self.score)

    @cached_property
    def violated_limits(self) -> np.ndarray:
        """(tests, limits): whether each limit is violated."""
        return np.asarray(violated(self._highest_or_nan))

    @cached_property
    def limit_scores(self) -> np.ndarray:
        """(tests, limits): each limit's highest score; just over 1 where only NaN violates it."""
        if not self.has_undefined:
            return self._highest_or_nan
        highest = self._by_limit(self._numbers)
        return np.where(self.violated_limits, np.fmax(highest, JUST_OVER), highest)

    @cached_property
    def violating(self) -> np.ndarray:
        """(tests,): whether any limit is violated."""
        return np.asarray(self.violated_limits.any(1))

    @cached_property
    def has_undefined(self) -> bool:
        return bool(np.isnan(self._highest_or_nan).any())

    @cached_property
    def site_highest(self) -> np.ndarray:
        """(sites,): the highest score that is a number."""
        return host(self.reading.xp.amax(self._numbers, 0))

    @cached_property
    def site_undefined(self) -> np.ndarray:
        """(sites,): whether NaN broke it."""
        if not self.has_undefined:
            return np.zeros(self.limits.sites, bool)
        return host(self.reading.xp.isnan(self.score).any(0))

    def highest_rows(self, sites: np.ndarray) -> np.ndarray:
        return host(self._numbers[:, sites].argmax(0))

    def undefined_rows(self, sites: np.ndarray) -> np.ndarray:
        return host((self.reading.xp.isnan(self.score[:, sites]) * 1).argmax(0))

    @cached_property
    def _numbers(self) -> Array:
        xp = self.reading.xp
        return xp.where(xp.isnan(self.score), -np.inf, self.score) if self.has_undefined else self.score

    @cached_property
    def _highest_or_nan(self) -> np.ndarray:
        return self._by_limit(self.score)

    def _by_limit(self, scores: Array) -> np.ndarray:
        xp = self.reading.xp
        return host(xp.stack([xp.amax(scores[:, columns], 1) for columns in self.limits.columns.values()], 1))

    @cached_property
    def sides(self) -> np.ndarray:
        """(tests, 2, sites): value and bound, in SI units."""
        return self.limits.sides(self.reading, len(self))

    @cached_property
    def _worst_frames(self) -> dict[str, np.ndarray]:
        """By limit, filled as needed: listing every site must not score the limit again for each."""
        return {}

    def at(self, row: int, site: int) -> SiteValue:
        value, bound = self.sides[row, :, site]
        limit, frame = self.limits.all[self.limits.limit_of_site[site]], None
        if limit.tree and limit.tree.frame and not limit.seeds:
            if limit.name not in self._worst_frames:
                self._worst_frames[limit.name] = self.limits.worst_frames(self.reading, limit, len(self))
            frame = int(self._worst_frames[limit.name][row, site - self.limits.columns[limit.name].start])
        return SiteValue.of(self.limits, site, self.score[row, site], value, bound, frame)

    def worst(self, row: int, limit: str | None = None) -> SiteValue:
        """The site that is furthest over. One that NaN broke comes before any that holds."""
        columns = self.limits.columns[limit] if limit else slice(0, self.limits.sites)
        return self.at(row, columns.start + int(severity(self.score[row])[columns].argmax()))

    def signal(self, name: str) -> Array:
        """(tests, *shape), in the signal's own unit."""
        node = self.limits.signals[name]
        return self.reading.xp.broadcast_to(self.reading.value(node) / node.unit.scale, (len(self), *node.shape))

    @property
    def signal_levels(self) -> np.ndarray:
        """(tests, measured signals): each signal's mean magnitude, in its own unit."""
        means = [host(abs(self.signal(name)).reshape(len(self), -1).mean(1)) for name in self.limits.measured]
        return np.reshape(means, (len(means), len(self))).T

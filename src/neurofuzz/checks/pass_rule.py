"""The rule for a pass: a search that found nothing supports one only if its margin is wider than it may have missed by.

Everything here is a function of plain numbers. `benchmarks/calibration.py` measures the table and the false passes.
"""

from dataclasses import dataclass, replace

import numpy as np

from neurofuzz.store.summary import Grounds, Guidance
from neurofuzz.target.batch_sizes import FEW_INPUTS

# The factor by which the true worst may exceed the worst found, at each effort. See `SearchEvidence.efforts`.
MISS_FACTORS: dict[Guidance, dict[float, float]] = {
    "gradients": {50: 2.5, 300: 2.0, 1_000: 1.65, 5_000: 1.35, 20_000: 1.15, 100_000: 1.06},
    "outputs": {0.01: 10.0, 0.1: 6.5, 0.5: 4.0, 2: 2.4, 6: 1.8, 40: 1.3, 100: 1.15, 400: 1.08},
    "none": {0.02: 12.0, 5: 6.0, 400: 3.0, 4_000: 1.5},
}
# Among many inputs, a search without gradients can stall far below the worst, however long it runs.
_LEAST_MISS_AMONG_MANY = 1.7
FEWEST_TESTS = 50
# Two results are the same if they differ by less than this share.
SAME = 1e-3
# Added to two results before one is divided by the other, so that noise near zero does not count as a rise.
_NOISE = 0.02
_EFFORT_TO_CONVERGE: dict[Guidance, float] = {"gradients": 2_000, "outputs": 20, "none": 200}


def miss_factor(guidance: Guidance, effort: float) -> float:
    """Read `MISS_FACTORS`, between its entries on logarithmic scales. Under the least effort it is infinite."""
    efforts, factors = np.log(list(MISS_FACTORS[guidance].items())).T
    return float(np.exp(np.interp(np.log(max(effort, 1e-9)), efforts, factors, left=np.inf)))


@dataclass(frozen=True)
class SearchEvidence:
    """What a search has shown of one limit. A result is a share of the way to a violation, such as the ratio."""

    worst: float
    halfway: float  # the worst of the first half of the tests
    restarts: tuple[float, ...]  # the worst of each search that started afresh; fewer than two say nothing
    tests: int
    guidance: Guidance
    inputs: int  # the numbers that can vary
    is_stepped: bool = False  # the results move in steps, so two searches may tie by chance
    is_at_cap: bool = False  # the worst is at what looks like a clamp
    is_exhaustive: bool = False

    @property
    def efforts(self) -> dict[Guidance, float]:
        """With gradients, the tests; without, the tests for each input. A search with gradients does both kinds."""
        for_each_input = self.tests / max(self.inputs, 1)
        if self.guidance == "gradients":
            return {"gradients": self.tests, "outputs": for_each_input}
        return {self.guidance: for_each_input}

    @property
    def rise(self) -> float:
        """The factor by which the worst rose in the second half of the search."""
        return (self.worst + _NOISE) / (self.halfway + _NOISE)

    @property
    def spread(self) -> float:
        """The factor between the restarts' results. Without restarts, the rise stands in for it."""
        return (self.worst + _NOISE) / (min(self.restarts) + _NOISE) if len(self.restarts) > 1 else self.rise

    @property
    def miss_factor(self) -> float:
        """How far this kind of search is known to miss by, at this effort."""
        least = _LEAST_MISS_AMONG_MANY if self.inputs > FEW_INPUTS else 1
        factors = {guidance: miss_factor(guidance, effort) for guidance, effort in self.efforts.items()}
        return min(each if guidance == "gradients" else max(each, least) for guidance, each in factors.items())

    @property
    def plausible_worst(self) -> float:
        """How high the true worst may be, given the search's known misses, its late rise and its restarts."""
        if self.tests < FEWEST_TESTS or self.miss_factor == np.inf:
            return np.inf
        return self.worst * self.miss_factor * max(self.rise, self.spread)

    @property
    def grounds(self) -> Grounds | None:
        """Why finding nothing supports a pass, or None if it does not."""
        if self.is_exhaustive:
            return "exhaustive"
        if self.plausible_worst <= 1:
            return "margin"
        if self.plausible_worst == np.inf or max(self.rise, self.spread) > 1 + SAME:
            return None
        if self.is_at_cap:
            return "capped"
        may_tie_by_chance = self.is_stepped and self.guidance != "gradients" and self.inputs > FEW_INPUTS
        # Without restarts, a flat curve may only mean that the search began at another patient's best input.
        caution = 1 if len(self.restarts) > 1 or self.inputs <= FEW_INPUTS else 10
        is_long = any(effort >= caution * _EFFORT_TO_CONVERGE[guidance] for guidance, effort in self.efforts.items())
        return "converged" if is_long and not may_tie_by_chance else None

    def tests_to_settle(self, most: int) -> int | None:
        """Estimate the budget that would support a pass if nothing worse turned up; None if over `most`."""
        longer = self
        while (tests := 2 * max(longer.tests, FEWEST_TESTS)) <= most:
            # A doubling is taken to halve what the restarts differ by.
            restarts = tuple((each + self.worst) / 2 for each in longer.restarts)
            longer = replace(longer, tests=tests, halfway=self.worst, restarts=restarts)
            if longer.grounds:
                return tests
        return None

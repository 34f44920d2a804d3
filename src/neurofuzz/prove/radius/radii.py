"""Works on the proved radii and the nearest violations in turn."""

import math
import statistics

import numpy as np

from neurofuzz.bounds import Proofs
from neurofuzz.prove.radius.balls import GREY_LEVELS, Balls
from neurofuzz.prove.radius.proving import ProvedRadii
from neurofuzz.prove.radius.violating import NearestViolations
from neurofuzz.prove.summary import RadiusSummary, SeedRadius
from neurofuzz.space.batch import Batch
from neurofuzz.state import Stateful
from neurofuzz.target.target import Target

_ATTACK_SHARE, _PLAIN_SHARE, _PLAIN_BUDGETS = 0.1, 2.5, (4e8, 6e9)


class Radii(Stateful):
    """`budget` is about a third of all the work that there is time for, and `test_work` that of one test."""

    saved = ("proving", "violating")

    def __init__(self, target: Target, proofs: Proofs, budget: float, test_work: float) -> None:
        self.balls, self._test_work, self.is_over = Balls(target), test_work, False
        line_budget = float(np.clip(_PLAIN_SHARE * budget / len(self.balls), *_PLAIN_BUDGETS))
        self.proving = ProvedRadii(self.balls, proofs, budget, line_budget)
        self.violating = NearestViolations(self.balls)

    @property
    def work(self) -> float:
        return float(self.proving.work.sum()) + self._test_work * self.violating.tests

    @property
    def is_contradicted(self) -> bool:
        return bool(((self.proving.proved > 0) & (self.violating.radius <= self.proving.proved)).any())

    def step(self, known: np.ndarray | None, rng: np.random.Generator) -> Batch | None:
        """Returns any violations that came nearer. `known` is one from anywhere in the space."""
        is_due = self._test_work * self.violating.tests <= _ATTACK_SHARE * self.work and not self.violating.is_over
        if not is_due and self.proving.step(self.violating.radius):
            return None
        self.is_over = self.violating.is_over
        return None if self.is_over else self.violating.step(known, rng)

    def summary(self, objection: str) -> RadiusSummary:
        """With an `objection`, no radius counts as proved."""
        obstacle, limits = objection or self.proving.obstacle, self.balls.target.limits.all
        proved = self.proving.proved * (not obstacle)
        seeds = [
            SeedRadius(
                seed=name,
                proved=_in_levels(proved[seed], -1),
                violated=_in_levels(violated, 1) if violated < np.inf else None,
                limit=limits[self.violating.limit[seed]].name if violated < np.inf else None,
            )
            for seed, (name, violated) in enumerate(zip(self.balls.names, self.violating.radius, strict=True))
        ]
        median = statistics.median_high(np.inf if each.violated is None else each.violated for each in seeds)
        return RadiusSummary(
            input=self.balls.main.name,
            unit="grey levels" if self.balls.main.is_picture else "255ths of the range",
            proved=statistics.median_low(each.proved for each in seeds),
            violated=median if median < np.inf else None,
            seeds=seeds,
            obstacle=obstacle,
        )


def _in_levels(radius: float, side: int) -> float:
    """To three figures, rounded to this side."""
    if not (levels := float(radius) * GREY_LEVELS):
        return 0.0
    digits = 2 - math.floor(math.log10(levels))
    return round(side * math.ceil(side * levels * 10.0**digits - 1e-9) / 10.0**digits, digits)

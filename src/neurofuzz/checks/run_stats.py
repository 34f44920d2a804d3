"""Exact counts over every test, and the measurements that health checks and reports draw on."""

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.checks.signs import SignCheck
from neurofuzz.checks.unit_scale import currents_of
from neurofuzz.limits import robustness, units
from neurofuzz.limits.limit import SEED_INDEX, Limit, Limits
from neurofuzz.models.base import Arrays
from neurofuzz.state import Stateful
from neurofuzz.target.results import Results
from neurofuzz.target.target import Target

_CURVE_GROWTH = 1.03
# Two runtimes give a constant output slightly differently.
_ROUNDING = 1e-5


class RunStats(Stateful):
    """Counts, worst scores and the progress curve of a run, updated with every batch."""

    saved = (
        *("tests", "violating", "violating_by_limit", "first_violation", "highest", "ever_violated"),
        *("varied", "_first_signals", "seed_scores", "seed_levels", "_curve", "site_highest", "used_gradients"),
        *("currents", "lowest", "tests_by_seed", "signs"),
    )

    def __init__(self, target: Target) -> None:
        self.limits, seeds = target.limits, len(target.space.starts())
        self.tests = self.violating = 0
        self.violating_by_limit = np.zeros(len(self.limits.all), np.int64)
        self.first_violation = np.zeros(len(self.limits.all), np.int64)
        self.highest = np.full(len(self.limits.all), -np.inf)
        self.ever_violated = np.zeros(self.limits.sites, bool)
        self.site_highest = np.full(self.limits.sites, -np.inf)
        self.used_gradients = False
        self.varied, self._first_signals = False, np.zeros(0)
        self.seed_scores = np.full((seeds, len(self.limits.all)), np.nan)
        self.seed_levels = np.full((seeds, len(self.limits.measured)), np.nan)
        self.currents, self.unsigned = currents_of(self.limits), _unsigned_ceilings(self.limits)
        self.lowest, self.tests_by_seed = np.zeros(len(self.unsigned)), np.zeros(seeds, np.int64)
        self.signs = SignCheck(self.limits)
        self._curve = np.zeros((0, 4 + len(self.limits.all)))

    def add(self, results: Results) -> None:
        by_limit = results.violated_limits
        is_first = by_limit.any(0) & (self.first_violation == 0)
        self.first_violation[is_first] = self.tests + 1 + by_limit.argmax(0)[is_first]
        self.tests += len(results)
        self.violating += int(results.violating.sum())
        self.violating_by_limit += by_limit.sum(0)
        self.highest = np.fmax(self.highest, np.fmax.reduce(results.limit_scores, 0))
        self.ever_violated |= (results.site_highest > 1) | results.site_undefined
        self.site_highest = np.fmax(self.site_highest, results.site_highest)
        self.used_gradients |= "gradient" in results.extras
        self.signs.add(results)
        for current in self.currents:
            current.update(results)
        for index, limit in enumerate(self.unsigned):
            ratios = host(robustness.score(results.reading, limit.tree))  # type: ignore[arg-type]
            self.lowest[index] = np.fmin.reduce(ratios, None, initial=self.lowest[index])
        if SEED_INDEX in results.outputs:
            np.add.at(self.tests_by_seed, host(results.outputs[SEED_INDEX]), 1)
        if not self.varied:
            self._check_variation(results)

    def add_seeds(self, first: int, results: Results) -> None:
        """The ordinary inputs from number `first` on: the seeds or, without any, the middle of the space."""
        rows = slice(first, first + len(results))
        self.seed_scores[rows] = results.limit_scores
        for column, name in enumerate(self.limits.measured):
            self.seed_levels[rows, column] = abs(results.signal(name)).reshape(len(results), -1).mean(1)

    def mark(self, seconds: float, coverage: float | None) -> None:
        """Adds a point to the curve. Points thin out, so a long run keeps a few hundred."""
        sites = self.ever_violated[self.limits.stated_sites].sum()
        point = [self.tests, seconds, sites, np.nan if coverage is None else coverage]
        keep_last = len(self._curve) < 2 or self._curve[-1, 0] >= _CURVE_GROWTH * self._curve[-2, 0]
        self._curve = np.vstack([self._curve if keep_last else self._curve[:-1], [*point, *self.highest]])

    @property
    def next_mark(self) -> float:
        return float(self._curve[-1, 0] * _CURVE_GROWTH) if len(self._curve) else 0.0

    def measurements(self) -> Arrays:
        names = ("tests", "seconds", "sites", "coverage")
        curve = {f"curve_{name}": self._curve[:, column] for column, name in enumerate(names)}
        whole = {
            n: np.asarray(getattr(self, n)) for n in ("seed_scores", "seed_levels", "site_highest", "used_gradients")
        }
        return curve | {"curve_scores": self._curve[:, len(names) :]} | whole

    def _check_variation(self, results: Results) -> None:
        """Only signals that a limit reads from the model count: another output may vary to no effect."""
        read = {node for limit in self.limits.stated if limit.tree for node in limit.tree.walk()}
        names = [n for n, node in self.limits.measured.items() if node in read and node.sources & {*results.outputs}]
        watched = [results.signal(name) for name in names] or [results.outputs[n] for n in self.limits.outputs]
        signals = np.concatenate([host(array).reshape(len(results), -1) for array in watched], 1)
        if not self._first_signals.size:
            self._first_signals = signals[0].copy()
        self.varied = not np.allclose(signals, self._first_signals, _ROUNDING, 0, equal_nan=True)


def _unsigned_ceilings(limits: Limits) -> list[Limit]:
    """The upper bounds on a current that the limit builds from pure numbers, so that it can be negative."""
    magnitudes = {node for node in limits.signals.values() if node.unit.dimension in units.MAGNITUDES and node.varies}
    return [
        limit
        for limit in limits.stated
        if limit.tree
        and limit.tree.unit.dimension in units.MAGNITUDES
        and limit.has_constant_ceiling
        and not (value := limit.tree.args[0]).never_negative
        and value.ops.isdisjoint(("-", "negate"))
        and magnitudes.isdisjoint(value.walk())
    ]

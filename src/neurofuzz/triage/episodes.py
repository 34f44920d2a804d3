"""Minimises an episode: first to the fewest steps that break the limit, and then to the least disturbance."""

from dataclasses import replace

import numpy as np

from neurofuzz.limits.endings import STEPS
from neurofuzz.plant import sensing
from neurofuzz.plant.spec import ACTION
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.space.mutators import series
from neurofuzz.store.evidence import Finding
from neurofuzz.store.minimised import Sample
from neurofuzz.target import traces
from neurofuzz.target.results import Results
from neurofuzz.target.target import Target
from neurofuzz.triage.trials import Minimisation, TrialBatch

_SHARE_FOR_SHORTENING, _MOST_AT_ONCE, _PATIENCE = 0.4, 32, 12
_STRETCHES = (sensing.STUCK, sensing.DROPOUT)


def undisturbed(target: Target, finding: Finding, ordinary: Batch) -> Batch:
    """Return the finding's episode with ordinary parameters and no disturbance, or as little as the ranges allow."""
    space, x = target.space, ordinary.x.copy()
    for each in space.searched:
        if target.spec.inputs[each.name].to_plant in ("observation", "sensing") and each.seeds is None:
            x[0, space.columns[each.name]] = np.clip(0, each.low, each.high)
    x[0, _incidental(target)] = space.flatten(finding.results.inputs)[0, _incidental(target)]
    return space.project(replace(ordinary, x=x))


def steps_of(target: Target, sample: Sample, limit: str) -> int:
    """Return how many steps a violating episode needs; 0 for a target without a plant."""
    stated = next(each for each in target.limits.all if each.name == limit)
    return traces.steps_to_violation(sample.results(target.limits), stated) if target.spec.plant else 0


def _incidental(target: Target) -> np.ndarray:
    """Mark the columns that have no greater or less: the seed, the phase of a hum, and when a fault begins."""
    space, marked = target.space, np.zeros(target.space.size, bool)
    for name, columns in space.columns.items():
        marked[columns] = name == sensing.HUM_PHASE or target.spec.inputs[name].to_plant == "seed"
        marked[columns][::2] |= name in _STRETCHES
    return marked


class EpisodeMinimisation(Minimisation):
    """A minimisation in which a candidate counts only if it breaks the limit within `horizon` steps."""

    def __init__(self, target: Target, finding: Finding, limit: str, ordinary: Batch, calls: int) -> None:
        assert target.spec.plant
        self._limit = next(each for each in target.limits.all if each.name == limit)
        self._steps = self.horizon = target.spec.plant.steps
        self._ignored = _incidental(target)
        super().__init__(target, finding, limit, ordinary, calls, None)
        self.movable &= ~self._ignored
        space = target.space
        self._series = [space.columns[each.name] for each in space.searched if each.shape[:1] == (self._steps,)]
        self._starts = [space.columns[name] for name in _STRETCHES if name in space.columns]

    def change(self, x: np.ndarray) -> np.ndarray:
        return np.where(self._ignored, 0, super().change(x))

    def shorten(self) -> None:
        """Bring the violation forward, by moving the disturbances earlier and by varying them. Then drop the rest."""
        stop, rng = self.left - int(_SHARE_FOR_SHORTENING * self.left), np.random.default_rng(0)
        self._accept(self.best_sample.results(self.target.limits))
        climber, failures = self.best, 0
        while self.left - stop > 2 and self.horizon > 1 and failures < _PATIENCE and self._series + self._starts:
            count, reached = min(_MOST_AT_ONCE, self.most_at_once, max(2, (self.left - stop - 1) // 3)), self.horizon
            x = self._earlier(count) if failures == 0 or not self._series else self._varied(climber, count, rng)
            self.horizon = reached - 1
            outcome = self.screened(self.target.space.project(Batch.of(x, Origin.FREE, self.seed)).x)
            needed = [self._steps_needed(outcome, row) for row in np.flatnonzero(outcome.breaks)]
            row = np.flatnonzero(outcome.breaks)[np.argmin(needed)] if needed else outcome.peak.argmax()
            climber, self.horizon, failures = outcome.x[row] if failures else self.best, reached, failures + 1
            if needed and (alone := self.alone(outcome.x[row])).breaks[0]:
                self.take(alone)
                self._accept(alone.results)
                climber, failures = self.best, 0 if self.horizon < reached else failures
        self._found = quiet = self.best.copy()
        for columns in self._series:
            later = slice(columns.start + (columns.stop - columns.start) // self._steps * self.horizon, columns.stop)
            quiet[later] = self.ordinary[later]
        if self.left:
            self.alone(self.rows(self.change(quiet))[0])

    def _accept(self, results: Results) -> None:
        """Make the horizon that of this episode, which is the best."""
        self.horizon = traces.steps_to_violation(results, self._limit)
        if not self.undefined:
            peak = np.nanmax(self._within_horizon(results).score[0, self.columns])
            self._over = min(self._over, 1 + (peak - 1) / 2)
        self.best_peak = float(self._outcome(self.best[None], results).peak[0])

    def _earlier(self, count: int) -> np.ndarray:
        shifts = np.unique(np.linspace(1, self.horizon - 1, count).round().astype(int))[:, None]
        x = np.tile(self.best, (len(shifts), 1))
        for columns in self._series:
            x[:, columns] = series.shifted(x[:, columns].reshape(len(x), self._steps, -1), -shifts).reshape(len(x), -1)
        for columns in self._starts:
            x[:, columns][:, ::2] -= shifts
        return x

    def _varied(self, start: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Mutate the disturbances before the horizon. The first row is left as it is."""
        space, x = self.target.space, np.tile(start, (count, 1))
        points = (x - space.low) / self.scale
        actions = np.nan_to_num(self.best_sample.outputs[ACTION]).reshape(1, self._steps, -1)[:, : self.horizon]
        for columns in self._series:
            whole = points[1:, columns].reshape(count - 1, self._steps, -1)
            early = whole[:, : self.horizon]
            early[:] = series.mutate(early, early[:, ::-1], actions.repeat(count - 1, 0), rng)
            x[1:, columns] = space.low[columns] + whole.reshape(count - 1, -1) * space.span[columns]
        return x

    def _steps_needed(self, outcome: TrialBatch, row: int | np.integer) -> int:
        inputs, outputs = (
            {name: a[row, ...] for name, a in each.items()}
            for each in (outcome.results.inputs, outcome.results.outputs)
        )
        return traces.steps_to_violation(Sample(inputs, outputs).results(self.target.limits), self._limit)

    def _within_horizon(self, results: Results) -> Results:
        return traces.cut(results, self.horizon) if self._is_cut else results

    @property
    def _is_cut(self) -> bool:
        return bool(self._limit.tree and traces.is_irrevocable(self._limit.tree))

    def _outcome(self, x: np.ndarray, results: Results) -> TrialBatch:
        early = super()._outcome(x, self._within_horizon(results))
        outcome = replace(early, results=results, keeps=~results.violated[:, self.columns].any(1))
        if not self._is_cut and (late := np.flatnonzero(outcome.breaks & (results.outputs[STEPS] > self.horizon))).size:
            outcome.breaks[late] = [self._steps_needed(outcome, row) <= self.horizon for row in late]
        return outcome

"""The state of one minimisation, through which its algorithms call the model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from neurofuzz.space.batch import Batch, Origin
from neurofuzz.store.evidence import Finding
from neurofuzz.store.minimised import Sample
from neurofuzz.target.results import Results
from neurofuzz.target.target import Target

if TYPE_CHECKING:
    from neurofuzz.gradients.torch_surrogate import TorchSurrogate

# A minimised input stays this far over its bound, so that it violates on another runtime too.
_CLEARANCE = 1e-3
_BATCH_ELEMENTS = 2**20


@dataclass(frozen=True)
class TrialBatch:
    """Candidates as they were run, after projection, and whether each still breaks the limit."""

    x: np.ndarray
    results: Results
    breaks: np.ndarray  # clearly, and in the way that the finding did
    keeps: np.ndarray
    peak: np.ndarray  # the limit's highest smoothed score


class Minimisation:
    """One finding's minimisation: runs candidates, counts the calls left, and keeps the smallest violation.

    A change is a row's difference from the ordinary input, in shares of each element's range.
    """

    def __init__(
        self,
        target: Target,
        finding: Finding,
        limit: str,
        ordinary: Batch,
        calls: int,
        surrogate: "TorchSurrogate | None",
    ) -> None:
        space = target.space
        self.target, self.left, self.surrogate = target, calls, surrogate
        self.columns = target.limits.columns[limit]
        self.ordinary, self.seed = ordinary.x[0], ordinary.seed[0]
        self.scale = np.where(space.span > 0, space.span, 1)
        self.most_at_once = int(np.clip(_BATCH_ELEMENTS // max(space.size, target.limits.sites), 1, 256))
        self.best = space.flatten(finding.results.inputs)[0]
        self.best_sample = Sample(finding.inputs, finding.outputs)

        scores = finding.results.score[0, self.columns]
        self.undefined = not (scores > 1).any()
        self._over = 1 if self.undefined else 1 + min(_CLEARANCE, (np.nanmax(scores) - 1) / 2)
        self.best_peak = float(self._outcome(self.best[None], finding.results).peak[0])
        # Part of the way to a natural transformation is not one, so such pictures stay whole.
        self.movable = space.span > 0
        for each in space.pictures if space.natural_only else ():
            self.movable[space.columns[each.name]] = False
        if space.cohort:
            self.movable[space.cohort.columns] = False
        self._origin = Origin.NATURAL if space.natural_only else Origin.FREE
        self._found = self.best
        low, high = space.box(np.array([self.seed]))
        self.box = self.change(low).ravel(), self.change(high).ravel()

    def change(self, x: np.ndarray) -> np.ndarray:
        """Turn rows into changes. A NaN or an infinity counts as its element's whole range."""
        return np.asarray(np.nan_to_num((x - self.ordinary) / self.scale, nan=1, posinf=1, neginf=-1))

    def distance(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(np.linalg.norm(self.change(x).astype(np.float64), axis=-1))

    def rows(self, changes: np.ndarray) -> np.ndarray:
        """Turn changes into rows inside the space."""
        changes = np.atleast_2d(changes)
        as_found = ~self.movable | (~np.isfinite(self._found) & (changes != 0))
        x = np.where(as_found, self._found, self.ordinary + changes * self.scale)
        return np.asarray(self.target.space.project(Batch.of(x, self._origin, self.seed)).x)

    def alone(self, row: np.ndarray) -> TrialBatch:
        """Run one row alone on the model's own runtime. Only this can make a row the best."""
        self.left -= 1
        outcome = self._outcome(row[None], self.target.evaluate_alone(row, self.seed))
        if outcome.breaks[0] and self.distance(row) <= self.distance(self.best):
            self.take(outcome)
        return outcome

    def take(self, outcome: TrialBatch) -> None:
        self.best, self.best_sample, self.best_peak = outcome.x[0], self.sample(outcome), float(outcome.peak[0])

    def screened(self, x: np.ndarray) -> TrialBatch:
        """Run a batch, without confirming it."""
        self.left -= len(x)
        return self._outcome(x, self.target.evaluate(x, None, np.full(len(x), self.seed)))

    def screened_variants(self, groups: Sequence[Any], vary: Callable[[np.ndarray, Any], Any]) -> Iterator[TrialBatch]:
        """Run the best input once for each group of elements, with their change set to `vary(change, group)`."""
        change = self.change(self.best)
        for start in range(0, len(groups), self.most_at_once):
            chunk = groups[start : start + self.most_at_once]
            changes = np.tile(change, (len(chunk), 1))
            for row, group in enumerate(chunk):
                changes[row, group] = vary(change[group], group)
            yield self.screened(self.rows(changes))

    def climbed(self, x: np.ndarray, aim: np.ndarray) -> TrialBatch:
        """Run a batch on the surrogate, with the gradients of the sites in `aim`."""
        self.left -= len(x)
        assert self.surrogate is not None
        seed = np.full(len(x), self.seed)
        return self._outcome(x, self.target.evaluate(x, partial(self.surrogate.climb, aim=aim, seed=seed), seed))

    def sample(self, outcome: TrialBatch) -> Sample:
        both = (self.target.space.split(outcome.x), outcome.results.outputs)
        return Sample(*({name: array[0, ...] for name, array in arrays.items()} for arrays in both))

    def _outcome(self, x: np.ndarray, results: Results) -> TrialBatch:
        score = results.score[:, self.columns]
        breaks = (np.isnan(score) if self.undefined else score > self._over).any(1)
        peak = breaks * 2.0 if self.undefined else np.fmax.reduce(results.guide[:, self.columns], 1, initial=-1e30)
        keeps = ~results.violated[:, self.columns].any(1)
        return TrialBatch(x, results, *map(np.asarray, (breaks, keeps, peak)))

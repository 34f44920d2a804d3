"""The model calls of one minimisation: kept inside the space, counted, and the nearest violation remembered."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from neurofuzz.space.batch import Batch, Origin
from neurofuzz.store.evidence import Finding
from neurofuzz.store.minimised import Sample
from neurofuzz.target.target import Results, Target

if TYPE_CHECKING:
    from neurofuzz.gradients.torch_surrogate import TorchSurrogate

# A minimised input stays this far over its bound, so that it violates on another runtime too.
_CLEARANCE = 1e-3
_BATCH_ELEMENTS = 2**20


@dataclass(frozen=True)
class TrialBatch:
    """Rows as they were run, after projection."""

    x: np.ndarray
    results: Results
    breaks: np.ndarray  # clearly, and in the way that the finding did
    keeps: np.ndarray
    height: np.ndarray  # the limit's guide: what a step towards the ordinary input uses up


class Minimisation:
    """A change is a row's difference from the ordinary input, in shares of each element's range."""

    def __init__(self, target: Target, finding: Finding, limit: str, ordinary: Batch, calls: int) -> None:
        space = target.space
        self.target, self.left = target, calls
        self.columns = target.limits.columns[limit]
        self.ordinary, self.seed = ordinary.x[0], ordinary.seed[0]
        self.scale = np.where(space.span > 0, space.span, 1)
        self.most_at_once = int(np.clip(_BATCH_ELEMENTS // max(space.size, target.limits.sites), 1, 256))
        self.best = space.flatten(finding.results.inputs)[0]
        self.best_sample = Sample(finding.inputs, finding.outputs)

        scores = finding.results.score[0, self.columns]
        self.undefined = not (scores > 1).any()
        self._over = 1 if self.undefined else 1 + min(_CLEARANCE, (np.nanmax(scores) - 1) / 2)
        self.best_height = float(self._outcome(self.best[None], finding.results).height[0])
        # Part of the way to a natural transformation is not one, so such pictures stay whole.
        self.movable = space.span > 0
        for each in space.pictures if space.natural_only else ():
            self.movable[space.columns[each.name]] = False
        self._origin = Origin.NATURAL if space.natural_only else Origin.FREE
        self._found = self.best
        self.box = [self.change(end).ravel() for end in space.box(np.array([self.seed]))]

    def change(self, x: np.ndarray) -> np.ndarray:
        """A NaN or an infinity in an input counts as its whole range."""
        return np.asarray(np.nan_to_num((x - self.ordinary) / self.scale, nan=1, posinf=1, neginf=-1))

    def distance(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(np.linalg.norm(self.change(x).astype(np.float64), axis=-1))

    def rows(self, changes: np.ndarray) -> np.ndarray:
        changes = np.atleast_2d(changes)
        as_found = ~self.movable | (~np.isfinite(self._found) & (changes != 0))
        x = np.where(as_found, self._found, self.ordinary + changes * self.scale)
        return self.target.space.project(Batch.of(x, self._origin, self.seed)).x

    def alone(self, row: np.ndarray) -> TrialBatch:
        """On the user's own model. Only this can make a row the best."""
        self.left -= 1
        outcome = self._outcome(row[None], self.target.evaluate_alone(row, self.seed))
        if outcome.breaks[0] and self.distance(row) <= self.distance(self.best):
            self.take(outcome)
        return outcome

    def take(self, outcome: TrialBatch) -> None:
        self.best, self.best_sample, self.best_height = outcome.x[0], self.sample(outcome), float(outcome.height[0])

    def screened(self, x: np.ndarray) -> TrialBatch:
        self.left -= len(x)
        return self._outcome(x, self.target.evaluate(x, None, np.full(len(x), self.seed)))

    def climbed(self, x: np.ndarray, aim: np.ndarray, surrogate: "TorchSurrogate") -> TrialBatch:
        self.left -= len(x)
        seed = np.full(len(x), self.seed)
        return self._outcome(x, self.target.evaluate(x, lambda rows: surrogate.climb(rows, aim, seed), seed))

    def sample(self, outcome: TrialBatch) -> Sample:
        both = (self.target.space.split(outcome.x), outcome.results.outputs)
        return Sample(*({name: array[0, ...] for name, array in arrays.items()} for arrays in both))

    def _outcome(self, x: np.ndarray, results: Results) -> TrialBatch:
        score = results.score[:, self.columns]
        breaks = (np.isnan(score) if self.undefined else score > self._over).any(1)
        height = breaks * 2.0 if self.undefined else np.fmax.reduce(results.guide[:, self.columns], 1, initial=-1e30)
        keeps = ~results.violated[:, self.columns].any(1)
        return TrialBatch(x, results, *map(np.asarray, (breaks, keeps, height)))

"""The inner maximisation of adversarial training."""

import numpy as np

from neurofuzz.gradients.ascent import SignAscent
from neurofuzz.harden.student import Student
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.space.mutators import generators, ordinary
from neurofuzz.target.results import Results

_FEWEST, _MOST_VALUES = 192, 2**25
# Steps are shares of each input's range. They shrink with each one taken since the last restart.
_STEPS, _FIRST_STEP, _LAST_STEP, _SHRINKING, _MOMENTUM = 4, 0.6, 0.04, 0.93, 0.7
_YOUNG, _RESTARTING, _BORROWING = 40, 0.3, 0.25  # a climb is young for so many steps, and may then start again
_SHARPNESS, _LEAST_TURN, _HOPE = 0.1, 0.02, 0.7
_BETTER, _BEHIND, _SHARED_AGE = 0.02, 0.9, 5
_TRIES, _QUICK_SHRINKING = 4, 0.65


class AdversarialPool:
    """Persistent adversarial inputs. Each continues its PGD on one site while the model is trained."""

    def __init__(self, student: Student, rng: np.random.Generator) -> None:
        self.target, self.space, self.surrogate = student.teacher, student.teacher.space, student.screen
        self._climbs = not self.space.natural_only and student.has_input_gradients
        self.sites = np.flatnonzero(self.target.limits.movable)
        count = max(min(len(self.sites), _MOST_VALUES // self.space.size), _FEWEST)
        self.aim = np.resize(rng.permutation(self.sites), count)
        self.batch = self._starts(self.aim, rng)
        self.momentum = np.zeros_like(self.batch.x)
        self.age, self.score = np.zeros(count, int), np.ones(count)

    @property
    def are_beaten(self) -> bool:
        return bool((self.score <= 1).all())

    @property
    def _is_tied(self) -> np.ndarray:
        return np.asarray(self.target.limits.seed_of_site[self.aim] >= 0)

    def advance(self, count: int, rng: np.random.Generator) -> Batch:
        """Moves some of them on, the most dangerous most often, and returns those with finite outputs."""
        danger = np.exp((np.minimum(self.score, 1.1) - 1.1) / _SHARPNESS) + _LEAST_TURN
        danger += (self.age < _YOUNG) * _HOPE * self.score.clip(0.1, 1)
        # The worst of a classifier's seeds are often its oddest, and must not lead the training.
        danger[self._is_tied] = 1
        chosen = rng.choice(len(danger), min(count, len(danger)), replace=False, p=danger / danger.sum())
        if self._climbs:
            is_old = (self.age[chosen] >= _YOUNG) & (rng.random(len(chosen)) < _RESTARTING)
            # A model soon learns one seed's change by heart, so each turn makes a new one, in a short climb.
            self._restart(chosen[np.where(self._is_tied[chosen], self.age[chosen] != _YOUNG, is_old)], rng)
        results = self._climb(chosen) if self._climbs else self._vary(chosen, rng)
        is_finite = ~results.violated[:, self.target.limits.finite_site]
        self._restart(chosen[~is_finite], rng)
        return self.batch[chosen[is_finite]]

    def adopt(self, found: Batch, sites: np.ndarray, scores: np.ndarray) -> None:
        """Each site's best input from a search takes the place of the site's weakest adversary."""
        for row, site in enumerate(sites):
            own = np.flatnonzero(self.aim == site)
            slot = own[self.score[own].argmin()] if len(own) else self.score.argmin()
            if scores[row] > self.score[slot] or scores[row] > 1:
                self._put(np.array([slot]), found[[row]])
                self.aim[slot], self.score[slot], self.age[slot], self.momentum[slot] = site, scores[row], _YOUNG, 0

    def _climb(self, chosen: np.ndarray) -> Results:
        aim, seed, x, momentum = self.aim[chosen], self.batch.seed[chosen], self.batch.x[chosen], self.momentum[chosen]
        ascent = SignAscent(*self.space.box(seed), _MOMENTUM)
        shrinking = np.where(self._is_tied[chosen], _QUICK_SHRINKING, _SHRINKING)
        for _ in range(_STEPS):
            judged, (outputs, extras) = x, self.surrogate.climb(x, aim, seed)
            ascent.accumulate(x, momentum, extras["gradient"])
            ascent.move(x := x.copy(), momentum, np.maximum(_FIRST_STEP * shrinking ** self.age[chosen], _LAST_STEP))
            x = self.space.project(Batch.of(x, seed=seed)).x
            self.age[chosen] += 1
        self.batch.x[chosen], self.momentum[chosen] = x, momentum
        results = self.target.results_of(judged, outputs | self.target.limits.of_seeds(seed))
        scores = _ranked(results.score)
        self.score[chosen] = scores[np.arange(len(aim)), aim]
        self._share(Batch.of(judged, Origin.FREE, seed), scores[:, self.aim])
        return results

    def _share(self, rows: Batch, scores: np.ndarray) -> None:
        """Replace adversaries by others' inputs that score higher at their site. `scores` is (rows, pool)."""
        best = scores.max(0)
        is_free = (self.age >= _YOUNG) | (self.score < _BEHIND * best)
        slots = np.flatnonzero(is_free & ~self._is_tied & (best > self.score + _BETTER))
        self._put(slots, rows[scores[:, slots].argmax(0)])
        self.score[slots], self.age[slots], self.momentum[slots] = best[slots], _SHARED_AGE, 0

    def _vary(self, chosen: np.ndarray, rng: np.random.Generator) -> Results:
        """Without gradients, keep the highest-scoring of each input and a few random restarts."""
        tries = Batch.join([self.batch[chosen], self._starts(np.tile(self.aim[chosen], _TRIES), rng)])
        results = self.target.evaluate(tries.x, lambda x: self.surrogate.activations(x, ()), tries.seed)
        own = np.arange(len(tries)), np.resize(self.aim[chosen], len(tries))
        scores = _ranked(results.score[own]).reshape(-1, len(chosen))
        best = scores.argmax(0) * len(chosen) + np.arange(len(chosen))
        self._put(chosen, tries[best])
        self.score[chosen], self.age[chosen] = scores.max(0), self.age[chosen] + _TRIES
        return self.target.results_of(tries.x[best], {name: array[best] for name, array in results.outputs.items()})

    def _restart(self, slots: np.ndarray, rng: np.random.Generator) -> None:
        if not len(slots):
            return
        if len(self.aim) < len(self.sites):
            self.aim[slots] = rng.choice(self.sites, len(slots))
        starts = self._starts(self.aim[slots], rng)
        if not self.space.near_seeds and not self.space.natural_only:
            borrows = rng.random(len(slots)) < _BORROWING
            starts.x[borrows] = self.batch.x[rng.integers(len(self.aim), size=borrows.sum())]
        self._put(slots, starts)
        self.age[slots], self.momentum[slots] = 0, 0

    def _starts(self, aim: np.ndarray, rng: np.random.Generator) -> Batch:
        """Noise, a dark picture, a generated one, or an ordinary input."""
        space, count, seed = self.space, len(aim), self.target.limits.seed_of_site[aim]
        if len(space.seeds):
            seed = np.where(seed >= 0, seed, rng.integers(len(space.seeds), size=count))
        if space.natural_only:
            return space.project(ordinary.vary(space, seed, rng))
        x, kind = space.uniform(count, rng, seed).x, rng.integers(4, size=count)
        if not space.near_seeds:
            x[kind == 1] = np.where(space.is_pixel, space.low, x[kind == 1])
            if generated := int((kind == 2).sum()):
                x[kind == 2] = generators.generate(space, generated, rng).x
        if len(space.seeds):
            x[kind == 3] = ordinary.vary(space, seed[kind == 3], rng).x
        return space.project(Batch.of(x, Origin.FREE, seed))

    def _put(self, slots: np.ndarray, rows: Batch) -> None:
        self.batch.x[slots], self.batch.origin[slots], self.batch.seed[slots] = rows.x, rows.origin, rows.seed


def _ranked(scores: np.ndarray) -> np.ndarray:
    """Rank NaN lowest, since it has no gradient to train on."""
    return np.asarray(np.nan_to_num(scores, nan=-1e9, posinf=1e9, neginf=-1e9))

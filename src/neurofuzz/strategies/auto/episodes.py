"""The search of a closed loop: evolution with moves made for disturbances, screened by a Gaussian process.

An episode is dear, so the first batches are small, and each is picked from many more candidates.
"""

from typing import Any

import numpy as np

from neurofuzz.plant.spec import ACTION, OBSERVATION
from neurofuzz.space.batch import Batch
from neurofuzz.space.mutators import series
from neurofuzz.strategies.auto.edits import nudged
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.gaussian_process import upper_confidence
from neurofuzz.strategies.auto.method import SearchMethod, sample
from neurofuzz.strategies.base import Proposal
from neurofuzz.target.results import Results
from neurofuzz.target.target import Target

_MOST_REMEMBERED, _MOST_ELEMENTS = 96, 2**21
_FIRST_BATCH, _TESTS_FOR_ONE_MORE = 4, 12
_CANDIDATES, _FEWEST_TO_FIT, _LONG_SEARCH = 160, 6, 1000
_SHORTEST_SERIES, _FEATURE_BLOCKS, _TRACED_CHANNELS = 8, 25, 6
_WEIGHT_OF_A_SERIES = 4  # in a distance, counted in single numbers


def suits(target: Target) -> bool:
    return target.spec.plant is not None and not any(each.is_picture or each.encoded for each in target.space.searched)


class EpisodeSearch(SearchMethod):
    """Remembers the best episodes for each limit, and the latest, and breeds from them. Points are in the unit cube."""

    saved = ("points", "seed", "scores", "traces", "tests")
    learns_from_opening = True

    def __init__(self, target: Target, elites: EliteArchive) -> None:
        super().__init__(elites)
        assert target.spec.plant
        space, self._steps = self.space, target.spec.plant.steps
        timed = [each for each in space.searched if each.shape[:1] == (self._steps,) and each.span.any()]
        self._series = [space.columns[each.name] for each in timed if self._steps >= _SHORTEST_SERIES]
        # Neighbouring seeds have nothing in common, so a seed is kept or drawn afresh.
        self._seeds = [space.columns[e.name] for e in space.searched if target.spec.inputs[e.name].to_plant == "seed"]
        is_parameter = space.span > 0
        for columns in (*self._series, *self._seeds):
            is_parameter[columns] = False
        self._parameters = np.flatnonzero(is_parameter)
        self._room = max(_FEWEST_TO_FIT, _MOST_ELEMENTS // max(space.size, self._steps * 2 * _TRACED_CHANNELS))
        self._firsts = np.flatnonzero(np.diff(elites.limit, prepend=-1))
        self.points, self.seed = np.zeros((0, space.size), np.float32), np.zeros(0, np.int32)
        self.scores = np.zeros((0, len(self._firsts)), np.float32)
        self.traces, self.tests = self._traces_of(target.runner.fingerprint)[:0], 0

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        count = min(most, _FIRST_BATCH + self.tests // _TESTS_FOR_ONE_MORE)
        limit = int(sample(self._priority(), 1, rng)[0])
        usable = np.flatnonzero(np.isfinite(self.scores[:, limit]))
        if len(usable) < _FEWEST_TO_FIT or not np.ptp(self.scores[usable, limit]):
            return Proposal(self.cube.batch(*self._fresh(count, rng)), memo=limit)
        # Faults such as NaN give no score to climb, so a share of the tests is random, and more in a long search.
        explored = rng.binomial(count, 0.1 + 0.3 * self.tests / (self.tests + _LONG_SEARCH))
        wanted = max(4 * explored, count + explored, min(_CANDIDATES + count, self._room))
        drawn, bred = self._fresh(wanted // 4, rng), self._bred(wanted - wanted // 4, limit, usable, rng)
        points, seed = (np.concatenate(pair) for pair in zip(drawn, bred, strict=True))
        known, features = self._features(self.points[usable]), self._features(points)
        promise = upper_confidence(known, self.scores[usable, limit].astype(float), features, 3 * rng.random() ** 2)
        promise[:explored] = np.inf
        chosen = _chosen(promise, features, count, rng)
        return Proposal(self.cube.batch(points[chosen], seed[chosen]), memo=limit)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        self.tests += len(batch)
        scores = np.maximum.reduceat(self.elites.scores(results), self._firsts, 1)
        scores[~np.isfinite(batch.x).all(1)] = -np.inf
        # The newest come first, and so win ties, which lets the search drift across plateaus.
        new = (np.nan_to_num(self.cube.points(batch)), batch.seed, scores, self._traces_of(results.outputs))
        merged = [
            np.concatenate(pair) for pair in zip(new, (self.points, self.seed, self.scores, self.traces), strict=True)
        ]
        ranks = np.argsort(np.argsort(-merged[2], 0, kind="stable"), 0).min(1)
        kept = np.sort(np.argsort(np.minimum(ranks, np.arange(len(ranks))), kind="stable")[: self._capacity])
        self.points, self.seed, self.scores, self.traces = (array[kept] for array in merged)

    @property
    def _capacity(self) -> int:
        return min(_MOST_REMEMBERED, self._room)

    def _priority(self) -> np.ndarray:
        """Weigh the limits: those that still hold come first, and the nearer to breaking, the more."""
        elites = self.elites
        by_site = np.where(elites.violated, 0.15, elites.closeness() + 0.3) * elites.trust
        return np.asarray(np.maximum.reduceat(by_site, self._firsts))

    def _fresh(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        start = self.space.uniform(count, rng)
        points = self.cube.points(start).astype(np.float32)
        values = points[:, self._parameters]
        points[:, self._parameters] = np.where(
            rng.random(values.shape) < rng.random((count, 1)), values.round(), values
        )
        for columns in self._series:
            channels = (columns.stop - columns.start) // self._steps
            points[:, columns] = series.draw(count, self._steps, channels, rng).reshape(count, -1)
        return points, start.seed

    def _bred(
        self, count: int, limit: int, usable: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        ranked = usable[np.argsort(-self.scores[usable, limit], kind="stable")]
        weights = np.arange(1.0, len(ranked) + 1) ** -1.5
        parents, donors = (ranked[sample(each, count, rng)] for each in (weights, np.sqrt(weights)))
        points, seed = self.points[parents], self.seed[parents]
        if len(sites := np.flatnonzero(self.elites.limit == limit)) > 1:
            # Each electrode has a best episode of its own.
            rows = np.flatnonzero(rng.random(count) < 0.5)
            best = self.elites.of(sites[sample(np.where(self.elites.violated[sites], 0.1, 1), len(rows), rng)])
            points[rows], seed[rows] = self.cube.points(best), best.seed
        shares = np.array([*[3.0] * len(self._series), min(3, len(self._parameters)), 0.4 * len(self._seeds)])
        moves = (rng.random((count, len(shares))) < shares / 15) | np.eye(len(shares), dtype=bool)[
            sample(shares, count, rng)
        ]
        for columns, rows in zip(self._series, map(np.flatnonzero, moves.T), strict=False):
            if len(rows):
                own, lent = (
                    a.reshape(len(rows), self._steps, -1)
                    for a in (points[rows, columns], self.points[donors[rows], columns])
                )
                points[rows, columns] = series.mutate(own, lent, self.traces[parents[rows]], rng).reshape(len(rows), -1)
        if len(rows := np.flatnonzero(moves[:, -2])) and len(self._parameters):
            block = np.ix_(rows, self._parameters)
            points[block] = _varied(points[block], self.points[np.ix_(donors[rows], self._parameters)], rng)
        for columns in self._seeds:
            points[moves[:, -1], columns] = rng.random((moves[:, -1].sum(), 1))
        return points, seed

    def _features(self, points: np.ndarray) -> np.ndarray:
        parts = [points[:, self._parameters]]
        starts = np.unique(np.arange(_FEATURE_BLOCKS) * self._steps // _FEATURE_BLOCKS)
        for columns in self._series:
            sums = np.add.reduceat(points[:, columns].reshape(len(points), self._steps, -1), starts, 1)
            means = (sums / np.diff(starts, append=self._steps)[:, None]).reshape(len(points), -1)
            parts.append(means * np.sqrt(_WEIGHT_OF_A_SERIES / means.shape[1]))
        return np.concatenate(parts, 1)

    def _traces_of(self, outputs: dict[str, np.ndarray]) -> np.ndarray:
        """(tests, steps, any): the first few numbers of the action and of the observation."""
        whole = [outputs[name] for name in (ACTION, OBSERVATION) if name in outputs]
        parts = [each.reshape(len(each), self._steps, -1)[..., :_TRACED_CHANNELS] for each in whole]
        return np.asarray(np.nan_to_num(np.concatenate(parts, 2).clip(-1e30, 1e30)), np.float32)


def _varied(values: np.ndarray, others: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Nudge some parameters, or move some to an end or to another's values, or step along the line to another."""
    count, size = values.shape
    kind, some = rng.random((count, 1)), rng.random(values.shape) < 1.5 / size
    options = [
        nudged(values, 10 ** rng.uniform(-2, -0.2, (count, 1)), rng),
        values + (values - others) * rng.uniform(-0.6, 1.2, (count, 1)),
        np.where(some, others, values),
    ]
    ends = np.where(some, rng.integers(2, size=values.shape), values)
    return np.asarray(np.select([kind < 0.6, kind < 0.75, kind < 0.85], options, ends).clip(0, 1))


def _chosen(promise: np.ndarray, features: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Pick the most promising distinct candidates, and a share at random, since the guess can be wrong."""
    order = np.argsort(-promise, kind="stable")
    is_repeat = np.zeros(len(order), bool)
    is_repeat[1:] = (features[order[1:]] == features[order[:-1]]).all(1)
    order = order[np.argsort(is_repeat, kind="stable")]
    best = count - rng.binomial(count, 0.15)
    return np.concatenate([order[:best], rng.choice(order[best:], count - best, replace=False)])

"""Searches a cohort: one search over all patients, then a visit to each, which starts from what the others found.

A round has three stages. The shared search finds good inputs for every site. The best of those are tried on every
patient, so that those at risk show early. Then each patient gets a search of their own, the unviolated first.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.space.mutators.faults import extremes_and_faults
from neurofuzz.state import State
from neurofuzz.strategies.auto.strategy import AutoSearch
from neurofuzz.strategies.base import Proposal, Strategy, StrategyContext
from neurofuzz.target.results import Results

_SHARED, _SCREENING, _VISITING = range(3)
_SHARED_TESTS_A_SITE, _SHARED_TESTS, _SHARED_SHARE = 20, (300, 10_000), 0.1
_VISIT_TESTS_A_SITE, _VISIT_TESTS, _LONGEST_VISIT = 4, (300, 2_000), 8
_SCREENED_INPUTS, _NEIGHBOURS, _SEEDS_A_VISIT, _MOST_BORROWED = 16, 12, 64, 512


class CohortSearch(Strategy):
    """Shares the tests between patients. `create` builds the strategy that the user chose, for a context.

    Attributes:
        visits: (patients,): how many searches of their own each has had.
        score: (patients, limits): the highest smoothed score, of the inputs in `x`.
    """

    saved = (
        *("shared", "visitors", "round", "stage", "left", "order", "turn", "visits"),
        *("score", "x", "origin", "seed", "queue_x", "queue_origin", "queue_seed", "served"),
    )

    def __init__(self, context: StrategyContext, create: Callable[[StrategyContext], Strategy]) -> None:
        super().__init__(context)
        self.space, self.limits, self._create = context.target.space, context.target.limits, create
        assert self.space.cohort
        self.cohort, self.shared = self.space.cohort, create(context)
        self.notes, self.opening_forward = self.shared.notes, self.shared.opening_forward
        self.visitors: list[Strategy] = []  # the search of the patient whose turn it is, if they have one of their own
        self._faults = extremes_and_faults(self.space.for_patient(0)) if context.search.faults else self.space.seeds[:0]
        sites = int(self.limits.movable.sum())
        self._shared_tests = int(np.clip(_SHARED_TESTS_A_SITE * sites, *_SHARED_TESTS))
        has_range = bool(self.space.for_patient(0).span.any())
        self._visit_tests = int(np.clip(_VISIT_TESTS_A_SITE * sites, *_VISIT_TESTS)) * has_range

        shape = len(self.cohort), max(1, len(self.limits.stated))
        self.score, self.x = np.full(shape, -np.inf), np.zeros((*shape, self.space.size), np.float32)
        self.origin, self.seed = np.zeros(shape, np.int8), np.zeros(shape, np.int32)
        self.round, self.stage, self.left = 0, _SHARED, self._shared_tests
        self.order, self.turn, self.visits = np.arange(shape[0]), 0, np.zeros(shape[0], np.int64)
        self._enqueue(self.space.seeds[:0])

    @property
    def coverage(self) -> float | None:
        return self.shared.coverage

    def tests_for_a_verdict(self) -> int:
        """Estimate how many more tests it takes until every patient has had a visit."""
        opening = len(self._faults) + min(len(self.space.starts()), _SEEDS_A_VISIT) + _NEIGHBOURS * self.score.shape[1]
        each = self._visit_tests + opening + min(int(self.limits.movable.sum()), _MOST_BORROWED)
        before = self.left * (self.stage == _SHARED) + _SCREENED_INPUTS * len(self.cohort) * (self.stage != _VISITING)
        return int(before + each * (self.visits == 0).sum())

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        if self.served < self._queued:
            rows, count = np.arange(self.served, min(self.served + most, self._queued)), len(self.queue_x)
            queue = Batch(self.queue_x, self.queue_origin, self.queue_seed)
            batch = self.cohort.assigned(queue[rows % count], self.order[self.turn + rows // count])
            return Proposal(batch, self.opening_forward, (None,))
        proposal = self._searcher.ask(min(most, self.left), rng)
        batch = proposal.batch
        if self.stage == _VISITING:
            batch = self.cohort.assigned(batch[:], self.order[self.turn])
        return Proposal(batch, proposal.forward, (proposal.memo,))

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        self._keep_best(batch, results)
        inner = memo[0] if memo else None
        self._searcher.tell(batch, results, inner, rng)
        if self.visitors:
            self.shared.tell(batch, results, None, rng)
        if memo is None:
            return
        if self.served < self._queued:
            self.served += len(batch)
        else:
            self.left -= len(batch)
        if self.served >= self._queued and self.left <= 0:
            self._move_on(rng)

    def author_of(self, test: int) -> str:
        return self.shared.author_of(test)

    def restore(self, state: State) -> None:
        is_visiting = state["stage"] == _VISITING
        self.visitors = self._visitors(int(state["order"][state["turn"]])) if is_visiting else []
        super().restore(state)

    @property
    def _searcher(self) -> Strategy:
        return self.visitors[0] if self.visitors else self.shared

    @property
    def _queued(self) -> int:
        """How many tests the queue stands for: its inputs for one patient or, while screening, for all."""
        return len(self.queue_x) * (len(self.cohort) if self.stage == _SCREENING else 1)

    def _move_on(self, rng: np.random.Generator) -> None:
        if self.stage == _SHARED:
            self.stage, self.left, self.turn = _SCREENING, 0, 0
            self._enqueue(self._most_harmful())
            return
        if self.stage == _SCREENING:
            worst = self.score.max(1)
            self.stage, self.order = _VISITING, np.lexsort((-worst, worst > 1))
        else:
            self.visits[self.order[self.turn]] += 1
            self.turn += 1
        length = self._visit_tests * min(2**self.round, _LONGEST_VISIT)
        if self.turn < len(self.order):
            patient = int(self.order[self.turn])
            self.visitors, self.left = self._visitors(patient), length
            self._enqueue(self._head_start(patient, rng))
        else:
            self.round, self.stage, self.turn, self.visitors = self.round + 1, _SHARED, 0, []
            self.left = max(self._shared_tests, int(_SHARED_SHARE * length * len(self.cohort)))
            self._enqueue(self.space.seeds[:0])

    def _visitors(self, patient: int) -> list[Strategy]:
        """A strategy other than the default may be costly to build, so its one instance takes all the turns."""
        if not isinstance(self.shared, AutoSearch) or not self._visit_tests:
            return []
        return [self._create(replace(self.context, target=self.context.target.for_patient(patient)))]

    def _enqueue(self, batch: Batch) -> None:
        self.queue_x, self.queue_origin, self.queue_seed, self.served = batch.x, batch.origin, batch.seed, 0

    def _most_harmful(self) -> Batch:
        """For each limit, the best inputs of the patients who are furthest over it."""
        count = max(1, _SCREENED_INPUTS // self.score.shape[1])
        patients = np.argsort(-self.score, 0, kind="stable")[:count]
        return self._distinct(self.space.starts()[:1], self._best(patients, np.arange(self.score.shape[1])))

    def _head_start(self, patient: int, rng: np.random.Generator) -> Batch:
        """What a visit tries first: ordinary inputs, the best of similar patients, and the best for each site."""
        seeds, visits = self.space.starts(), int(self.visits[patient])
        parts = [self._faults[: len(self._faults) * (visits == 0)]]
        parts.append(seeds[self._seed_order[visits * _SEEDS_A_VISIT : (visits + 1) * _SEEDS_A_VISIT]])
        similar = np.append(patient, self.cohort.nearest(patient, _NEIGHBOURS, rng))
        parts.append(self._best(similar[:, None], np.arange(self.score.shape[1])))
        if isinstance(self.shared, AutoSearch):
            sites = rng.permutation(len(self.shared.elites))[:_MOST_BORROWED]
            best = self.shared.elites.of(sites)
            parts.append(Batch.of(best.x, Origin.NATURAL if self.space.natural_only else Origin.FREE, best.seed))
        return self._distinct(*parts)

    @property
    def _seed_order(self) -> np.ndarray:
        """The seeds in a fixed order that spreads each visit's over all of them."""
        return np.random.default_rng(0).permutation(len(self.space.starts()))

    def _best(self, patients: np.ndarray, limits: np.ndarray) -> Batch:
        patients, limits = np.broadcast_arrays(patients, limits)
        has_one = self.score[patients, limits] > -np.inf
        held = patients[has_one], limits[has_one]
        return Batch(self.x[held], self.origin[held], self.seed[held])

    def _distinct(self, *parts: Batch) -> Batch:
        """Join batches, without the inputs that differ from an earlier one only in their patient."""
        batch = self.cohort.assigned(Batch.join(parts), 0)
        firsts: dict[tuple[bytes, int], int] = {}
        for row, seed in enumerate((batch.seed * self.space.near_seeds).tolist()):
            firsts.setdefault((batch.x[row].tobytes(), seed), row)
        return batch[list(firsts.values())]

    def _keep_best(self, batch: Batch, results: Results) -> None:
        patients, guide = self.cohort.of(batch.x), host(results.guide)
        scores = np.fmax(np.fmax.reduceat(guide, self.limits.starts, 1), -np.inf)[:, : self.score.shape[1]]
        rows, limits = np.nonzero(scores > self.score[patients])
        # Of the rows that compete for one place, the best is the first in this order.
        order = np.argsort(-scores[rows, limits], kind="stable")
        firsts = order[np.unique((patients[rows] * scores.shape[1] + limits)[order], return_index=True)[1]]
        rows, place = rows[firsts], (patients[rows[firsts]], limits[firsts])
        self.score[place], self.x[place], self.seed[place] = (
            scores[rows, place[1]],
            host(batch.x[rows]),
            batch.seed[rows],
        )
        # A scene is known by its view, which is not kept here.
        self.origin[place] = batch.origin[rows] if batch.source is None or self.space.natural_only else Origin.FREE

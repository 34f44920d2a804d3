"""Searches a cohort: one search over all patients, then a visit to each, which starts from what the others found.

A round has four stages. The shared search finds good inputs for every site. The best of those are tried on every
patient, so that those at risk show early. Then each patient gets a search of their own, the unviolated first.
Last, where the model has gradients, all patients climb together from one another's best inputs.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from neurofuzz.space.batch import Batch, Origin
from neurofuzz.space.mutators.faults import extremes_and_faults
from neurofuzz.state import State
from neurofuzz.strategies.auto.sign_pgd import SignPGD
from neurofuzz.strategies.auto.strategy import AutoSearch
from neurofuzz.strategies.base import Proposal, Strategy, StrategyContext
from neurofuzz.strategies.cohort.elites import PatientElites
from neurofuzz.strategies.cohort.pgd import CohortPGD
from neurofuzz.target.results import Results

_SHARED, _SCREENING, _VISITING, _CLIMBING = range(4)
_SHARED_TESTS_A_SITE, _SHARED_TESTS, _SHARED_SHARE = 20, (300, 10_000), 0.3
_VISIT_TESTS_A_SITE, _VISIT_TESTS, _MOST_GROWTH, _CLIMBING_FOR_A_VISIT = 2, (300, 1_000), 16, 4
_SCREENED_INPUTS, _NEIGHBOURS, _SEEDS_A_VISIT, _MOST_BORROWED = 16, 12, 64, 512


class CohortSearch(Strategy):
    """Shares the tests between patients. `create` builds the strategy that the user chose, for a context.

    Attributes:
        visits: (patients,): how many searches of their own each has had.
    """

    saved = (
        *("shared", "visitors", "round", "stage", "left", "order", "turn", "visits"),
        *("elites", "climbers", "queue_x", "queue_origin", "queue_seed", "served"),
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

        methods = self.shared.methods if isinstance(self.shared, AutoSearch) and self.limits.stated else []
        self._gradient_method = next((each for each in methods if isinstance(each, SignPGD)), None)
        self.elites = PatientElites(context.target)
        self.climbers = [CohortPGD(context, each.elites, self.elites) for each in [self._gradient_method] if each]
        self.round, self.stage, self.left = 0, _SHARED, self._shared_tests
        self.order, self.turn, self.visits = np.arange(len(self.cohort)), 0, np.zeros(len(self.cohort), np.int64)
        self._enqueue(self.space.seeds[:0])

    @property
    def coverage(self) -> float | None:
        return self.shared.coverage

    def tests_for_a_verdict(self) -> int:
        """Estimate how many more tests it takes until every patient has had a visit."""
        opening = (
            len(self._faults) + min(len(self.space.starts()), _SEEDS_A_VISIT) + _NEIGHBOURS * self.elites.limit_count
        )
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
        self.elites.tell(batch, results)
        inner = memo[0] if memo else None
        self._searcher.tell(batch, results, inner, rng)
        if self._searcher is not self.shared:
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
        if self.stage == _CLIMBING:
            return self.climbers[0]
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
        growth = min(2**self.round, _MOST_GROWTH)
        if self.stage == _CLIMBING:
            self.round, self.stage = self.round + 1, _SHARED
            self.left = max(self._shared_tests, int(_SHARED_SHARE * growth * self._visit_tests * len(self.cohort)))
            return
        if self.stage == _SCREENING:
            worst = self.elites.score.max(1)
            self.stage, self.order = _VISITING, np.lexsort((-worst, worst > 1))
        else:
            self.visits[self.order[self.turn]] += 1
            self.turn += 1
        if self.turn < len(self.order):
            patient = int(self.order[self.turn])
            self.visitors, self.left = self._visitors(patient), growth * self._visit_tests
            self._enqueue(self._head_start(patient, rng))
            return
        usefulness = self._gradient_method.usefulness if self._gradient_method else 0
        self.stage, self.turn, self.visitors = _CLIMBING, 0, []
        self.left = int(_CLIMBING_FOR_A_VISIT * usefulness * growth * self._visit_tests * len(self.cohort))
        self._enqueue(self.space.seeds[:0])
        if not self.left:
            self._move_on(rng)

    def _visitors(self, patient: int) -> list[Strategy]:
        """A strategy other than the default may be costly to build, so its one instance takes all the turns."""
        if not isinstance(self.shared, AutoSearch) or not self._visit_tests:
            return []
        return [self._create(replace(self.context, target=self.context.target.for_patient(patient)))]

    def _enqueue(self, batch: Batch) -> None:
        self.queue_x, self.queue_origin, self.queue_seed, self.served = batch.x, batch.origin, batch.seed, 0

    def _most_harmful(self) -> Batch:
        """For each limit, the best inputs of the patients who are furthest over it."""
        count = max(1, _SCREENED_INPUTS // self.elites.limit_count)
        patients = np.argsort(-self.elites.score, 0, kind="stable")[:count]
        return self._distinct(self.space.starts()[:1], self.elites.of(patients, np.arange(self.elites.limit_count)))

    def _head_start(self, patient: int, rng: np.random.Generator) -> Batch:
        """What a visit tries first: ordinary inputs, the best of similar patients, and the best for each site."""
        seeds, visits = self.space.starts(), int(self.visits[patient])
        parts = [self._faults[: len(self._faults) * (visits == 0)]]
        parts.append(seeds[self._seed_order[visits * _SEEDS_A_VISIT : (visits + 1) * _SEEDS_A_VISIT]])
        similar = np.append(patient, self.cohort.nearest(patient, _NEIGHBOURS, rng))
        parts.append(self.elites.of(similar[:, None], np.arange(self.elites.limit_count)))
        if isinstance(self.shared, AutoSearch):
            sites = rng.permutation(len(self.shared.elites))[:_MOST_BORROWED]
            best = self.shared.elites.of(sites)
            parts.append(Batch.of(best.x, Origin.NATURAL if self.space.natural_only else Origin.FREE, best.seed))
        return self._distinct(*parts)

    @property
    def _seed_order(self) -> np.ndarray:
        """The seeds in a fixed order that spreads each visit's over all of them."""
        return np.random.default_rng(0).permutation(len(self.space.starts()))

    def _distinct(self, *parts: Batch) -> Batch:
        """Join batches, without the inputs that differ from an earlier one only in their patient."""
        batch = self.cohort.assigned(Batch.join(parts), 0)
        firsts: dict[tuple[bytes, int], int] = {}
        for row, seed in enumerate((batch.seed * self.space.near_seeds).tolist()):
            firsts.setdefault((batch.x[row].tobytes(), seed), row)
        return batch[list(firsts.values())]

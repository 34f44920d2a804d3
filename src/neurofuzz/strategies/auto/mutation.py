"""Methods that follow no slope. They reach what slopes don't lead to: crashes, special cases, flat ground."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neurofuzz.space.batch import Batch, Origin
from neurofuzz.space.inputs import Input
from neurofuzz.space.mutators.generators import generate
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import SearchMethod, sample
from neurofuzz.strategies.base import Proposal, StrategyContext
from neurofuzz.strategies.published import CoverageGuidedFuzzer
from neurofuzz.strategies.table import PUBLISHED
from neurofuzz.target.target import Results

RowMutator = Callable[[np.ndarray, np.ndarray, Input, np.random.Generator], np.ndarray]
_CORPUS_MEGABYTES = 8


class RandomGeneration(SearchMethod):
    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        return Proposal(generate(self.space, most, rng))


class EliteMutation(SearchMethod):
    """Applies one mutator to some of the inputs, of seeds and of the sites' best."""

    def __init__(self, elites: EliteArchive, mutator: RowMutator, inputs: Sequence[Input]) -> None:
        super().__init__(elites)
        self.mutator, self.inputs = mutator, inputs

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        parents, donors = self._parents(most, rng), self._parents(most, rng)
        chosen = rng.integers(len(self.inputs), size=most)
        for index, each in enumerate(self.inputs):
            rows, columns = np.flatnonzero(chosen == index), self.space.columns[each.name]
            if len(rows):
                parents.x[rows, columns] = self.mutator(parents.x[rows, columns], donors.x[rows, columns], each, rng)
        return Proposal(Batch.of(parents.x, Origin.FREE, parents.seed))

    def _parents(self, count: int, rng: np.random.Generator) -> Batch:
        elites, seeds = self.elites, self.space.seeds
        # The best inputs alone may all be blank.
        seeds = seeds if len(seeds) else self.space.project(generate(self.space, 1 + count // 16, rng))
        sites = sample((elites.closeness() + 0.1) * np.where(elites.violated, 0.3, 1), count - count // 3, rng)
        both = Batch.join([elites.of(sites), seeds[rng.integers(len(seeds), size=count // 3)]])
        return both[rng.permutation(count)]


class ParameterCrossover(SearchMethod):
    """One site's best pictures with other numbers, such as another site's patient.

    A climb settles on the patient nearest its start, though the same picture may do far more to another.
    """

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        elites, numbers = self.elites, np.flatnonzero(~self.space.is_pixel)
        top = np.maximum(elites.record[elites.leaders()][elites.limit], 1e-9)
        standing = np.clip(elites.record / top, 0, 1) * elites.trust
        crossed = elites.of(sample(standing + 0.01, most, rng))
        lent = elites.of(sample(standing**6 + 1e-6, most, rng)).x[:, numbers]
        ends = np.where(rng.random(lent.shape) < 0.5, self.space.low[numbers], self.space.high[numbers])
        crossed.x[:, numbers] = np.where(rng.random(lent.shape) < rng.random((most, 1)) ** 3, ends, lent)
        return Proposal(crossed)


class PaperMutations(SearchMethod):
    """The published method, which finds natural-looking failures that gradients don't."""

    saved = ("published",)
    is_on_device = True

    def __init__(self, context: StrategyContext) -> None:
        search = context.search.updated({"corpus_mb": min(context.search.corpus_mb, _CORPUS_MEGABYTES)})
        self.published = CoverageGuidedFuzzer(replace(context, search=search), PUBLISHED["vo-kmvp"])

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        return self.published.ask(most, rng)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        self.published.tell(batch, results, memo, rng)

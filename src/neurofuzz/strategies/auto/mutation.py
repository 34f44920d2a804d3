"""Random generation, mutation and crossover. They find what gradients don't: crashes, special cases, plateaus."""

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
from neurofuzz.target.results import Results

RowMutator = Callable[[np.ndarray, np.ndarray, Input, np.random.Generator], np.ndarray]
_CORPUS_MEGABYTES = 8


class RandomGeneration(SearchMethod):
    """Generation-based fuzzing: new inputs from random generators, with no feedback."""

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        return Proposal(generate(self.space, most, rng))


class EliteMutation(SearchMethod):
    """Mutation-based fuzzing: applies one mutator to the seeds and to the sites' best inputs."""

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
    """Pairs one site's best picture with another's parameters, such as its patient, or with extreme ones.

    Ascent settles on the patient nearest its start, though the same picture may do far more to another.
    """

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        elites, numbers = self.elites, self.elites.parameters
        top = np.maximum(elites.limit_records(), 1e-9)
        standing = np.clip(elites.record / top, 0, 1) * elites.trust
        crossed = elites.of(sample(standing + 0.01, most, rng))
        lent = elites.of(sample(standing**6 + 1e-6, most, rng)).x[:, numbers]
        ends = elites.extreme_parameters(most, rng)
        crossed.x[:, numbers] = np.where(rng.random(lent.shape) < rng.random((most, 1)) ** 3, ends, lent)
        return Proposal(crossed)


class PaperMutations(SearchMethod):
    """The published fuzzer `vo-kmvp`, as one method. It finds natural-looking failures that gradients don't."""

    saved = ("published",)
    is_on_device = True

    def __init__(self, context: StrategyContext) -> None:
        search = context.search.updated({"corpus_mb": min(context.search.corpus_mb, _CORPUS_MEGABYTES)})
        self.published = CoverageGuidedFuzzer(replace(context, search=search), PUBLISHED["vo-kmvp"])

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        return self.published.ask(most, rng)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        self.published.tell(batch, results, memo, rng)

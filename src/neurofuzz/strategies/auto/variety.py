"""Methods that follow no slope. They reach what slopes don't lead to: crashes, special cases, flat ground."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neurofuzz.space.batch import Batch, Origin
from neurofuzz.space.inputs import Input
from neurofuzz.space.mutators.generators import generate
from neurofuzz.space.space import Space
from neurofuzz.strategies.auto.elites import Elites
from neurofuzz.strategies.auto.method import Method, sample
from neurofuzz.strategies.base import Proposal, StrategyContext
from neurofuzz.strategies.published import Published
from neurofuzz.strategies.table import PUBLISHED
from neurofuzz.target.target import Results

Mutator = Callable[[np.ndarray, np.ndarray, Input, np.random.Generator], np.ndarray]
_CORPUS_MEGABYTES = 8


class Generation(Method):
    def __init__(self, space: Space) -> None:
        self.space = space

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        return Proposal(generate(self.space, most, rng))


class Mutation(Method):
    """Applies one mutator to some of the inputs, of seeds and of the sites' best."""

    def __init__(self, space: Space, elites: Elites, mutator: Mutator, inputs: Sequence[Input]) -> None:
        self.space, self.elites, self.mutator, self.inputs = space, elites, mutator, inputs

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


class Crossing(Method):
    """One site's best pictures with other numbers, such as another site's patient.

    A climb settles on the patient nearest its start, though the same picture may do far more to another.
    """

    def __init__(self, space: Space, elites: Elites) -> None:
        self.space, self.elites, self._numbers = space, elites, np.flatnonzero(~space.is_pixel)

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        elites, numbers = self.elites, self._numbers
        top = np.maximum(elites.record[elites.leaders()][elites.limit], 1e-9)
        standing = np.clip(elites.record / top, 0, 1) * elites.trust
        crossed = elites.of(sample(standing + 0.01, most, rng))
        lent = elites.of(sample(standing**6 + 1e-6, most, rng)).x[:, numbers]
        ends = np.where(rng.random(lent.shape) < 0.5, self.space.low[numbers], self.space.high[numbers])
        crossed.x[:, numbers] = np.where(rng.random(lent.shape) < rng.random((most, 1)) ** 3, ends, lent)
        return Proposal(crossed)


class PaperMutations(Method):
    """The published method, which finds natural-looking failures that gradients don't."""

    saved = ("published",)
    is_on_device = True

    def __init__(self, setting: StrategyContext) -> None:
        search = setting.search.updated({"corpus_mb": min(setting.search.corpus_mb, _CORPUS_MEGABYTES)})
        self.published = Published(replace(setting, search=search), PUBLISHED["vo-kmvp"])

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        return self.published.ask(most, rng)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        self.published.tell(batch, results, memo, rng)

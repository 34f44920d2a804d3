"""The fuzzing loop of "Fuzzing the brain", which runs each of the published strategies."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neurofuzz.errors import InputError, located, suggest
from neurofuzz.limits.limit import severity
from neurofuzz.models.base import NoNetwork
from neurofuzz.space.batch import Batch
from neurofuzz.space.mutators import paper
from neurofuzz.state import State
from neurofuzz.strategies.base import Proposal, Strategy, StrategyContext
from neurofuzz.strategies.corpus import USED, Corpus
from neurofuzz.strategies.coverage.cells import CoverageCriterion, CoverageMap
from neurofuzz.strategies.measures import CriterionFactory, UnsuitedStrategy
from neurofuzz.strategies.table import PUBLISHED, PublishedConfig
from neurofuzz.target.results import Results

CHILDREN = 10
MOST_CELLS = 2**28


@dataclass(frozen=True)
class _Lineage:
    """Each child's parent, and the mutations that it has been through."""

    parents: np.ndarray  # the corpus entry of each child
    history: np.ndarray


class CoverageGuidedFuzzer(Strategy):
    """Picks corpus entries, mutates them, and keeps the children that its configuration admits."""

    saved = ("corpus", "covered", "children", "parent", "seed_merits")

    def __init__(self, context: StrategyContext, config: PublishedConfig) -> None:
        self.config, self.space, self.search = config, context.target.space, context.search
        self.allowed = self._allowed_mutations()
        measures = CriterionFactory(context)
        self.measure = self._build_measure(measures)
        self.digests, self._notes = measures.digests, measures.notes
        self.opening_forward = self.measure.forward if self.measure else None
        self.covered = CoverageMap(self.measure.size if self.measure else 0, context.device)
        self.corpus = Corpus(self.space.starts(), self.search.corpus_mb, context.device)
        self.children = self.parent = 0
        self.seed_merits = np.full((2, len(self.corpus.seeds)), -np.inf)  # highest score, and sites violated

    @property
    def coverage(self) -> float | None:
        return self.covered.share if self.measure else None

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        if self.corpus.admitted <= self.corpus.capacity:
            return self._notes
        full = f"The corpus filled its {self.search.corpus_mb:g} MB (corpus_mb), so its oldest entries were replaced."
        return [*self._notes, full]

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        # A batch of under ten takes several steps over one pick.
        if owed := -self.children % CHILDREN:
            entries = np.full(min(owed, most), self.parent)
        else:
            entries = np.repeat(self._pick(max(1, most // CHILDREN), rng), min(CHILDREN, most))
        pool, history = self.corpus.entries, self.corpus.history_of(entries)
        children, history = paper.mutate(pool, entries, history, self.allowed, self.space, rng)
        return Proposal(children, self.opening_forward, _Lineage(entries, history))

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        cells = self.measure.cells(batch, results) if self.measure else np.zeros((len(batch), 0), np.intp)
        adds_coverage = self.covered.add(cells)
        if memo is None:
            if self.config.worst_seed_only:
                self._rate_seeds(batch, results)
            return
        self.children, self.parent = self.children + len(batch), int(memo.parents[-1])
        self.corpus.weight[memo.parents] = USED
        rule = self.config.admits
        admitted = np.full(len(batch), rule == "all") if rule in ("all", "none") else adds_coverage
        if rule == "new_violating":
            admitted = admitted & results.violating
        if self.space.natural_only:
            admitted = admitted & ~paper.exhausted(memo.history, self.allowed)
        self.corpus.add(batch[np.flatnonzero(admitted)], memo.history[admitted])

    def snapshot(self) -> State:
        return super().snapshot() | {f"digest.{key}": np.array(digest) for key, digest in self.digests.items()}

    def restore(self, state: State) -> None:
        for key, digest in self.digests.items():
            if state[f"digest.{key}"] != digest:
                raise InputError(
                    f"search.{key}: {getattr(self.search, key)} changed since this run began. "
                    "Restore it, or start a new run."
                )
        super().restore(state)

    def _pick(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Each seed in turn, and after that at random by weight."""
        if self.config.worst_seed_only:
            return np.full(count, np.lexsort(self.seed_merits)[-1])
        if (picks := self.children // CHILDREN) < len(self.corpus.seeds):
            return np.arange(picks, min(picks + count, len(self.corpus.seeds)))
        weight = self.corpus.weight[: len(self.corpus)]
        return rng.choice(len(weight), count, p=weight / weight.sum())

    def _rate_seeds(self, batch: Batch, results: Results) -> None:
        # The extremes arrive as the seeds do, and some of them name a seed.
        rows = np.flatnonzero((batch.x == self.corpus.seeds.x[batch.seed]).all(1))
        merits = severity(results.score[rows]).max(1), results.violated[rows].sum(1)
        self.seed_merits[:, batch.seed[rows]] = merits

    def _allowed_mutations(self) -> np.ndarray:
        names = self.search.mutations or paper.MUTATIONS
        with located("search.mutations"):
            if unknown := [name for name in names if name not in paper.MUTATIONS]:
                raise InputError(f"unknown mutation '{unknown[0]}'. {suggest(unknown[0], paper.MUTATIONS)}")
            if not self.config.mutations:
                return paper.usable(names, self.space)
        if self.space.natural_only:
            raise UnsuitedStrategy(self.search.strategy, "'natural' rules out uniform pictures", "Choose keep-none.")
        return paper.usable(self.config.mutations, self.space)

    def _build_measure(self, measures: CriterionFactory) -> CoverageCriterion | None:
        if self.config.measure is None:
            return None
        given = self.search.model_dump(include=set(self.config.defaults), exclude_none=True)
        try:
            measure = self.config.measure(measures, **{**self.config.defaults, **given})
        except NoNetwork as reason:
            others = ", ".join(name for name, config in PUBLISHED.items() if not config.needs_activations)
            why = f"there are no activations to read: {reason}"
            raise UnsuitedStrategy(self.search.strategy, why, f"These would work: auto, {others}.") from None
        if measure.size > MOST_CELLS:
            raise InputError(f"search.bins: that makes {measure.size:,} cells; the limit is {MOST_CELLS:,}. Use fewer.")
        return measure

"""Tries many local edits on one site's best input, then adds up those that helped each site.

Edits in different places have nearly additive effects, above all in convolutional models.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.space.batch import Batch
from neurofuzz.strategies.auto.edits import edit
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import SearchMethod
from neurofuzz.strategies.auto.site_scheduler import SiteScheduler, difference
from neurofuzz.strategies.base import Proposal
from neurofuzz.target.results import Results

_LEAST_SIDE = 4.0
_CANDIDATES, _TRANSPLANTS, _MOST_MISMATCH = 24, 12, 0.2
# An output is stepped if more of the edits than this leave it unchanged.
_STEPPED_TIES, _EDGE_ROUNDS = 0.3, 3


@dataclass(frozen=True)
class _Visit:
    """The site that a batch of edits aims at, the input that was edited, and that input's scores."""

    site: int
    parent: np.ndarray
    score: np.ndarray


class PatchSearch(SearchMethod):
    """Black-box search by random patches, like Square Attack, which then sums the patches that raised a score."""

    saved = (
        *("scheduler", "merged", "merged_seed", "site", "seed", "score_before"),
        *("step_edge", "edge_score", "edge_rounds", "summed"),
    )
    stored_as: ClassVar = {"scheduler": "prospects", "summed": "hoard"}
    stored_as |= {"step_edge": "brink", "edge_score": "brink_score", "edge_rounds": "brink_rounds"}

    def __init__(self, elites: EliteArchive) -> None:
        super().__init__(elites)
        self.scheduler = SiteScheduler(elites)
        self.merged, self.merged_seed = np.zeros((0, self.space.size), np.float32), np.zeros(0, np.int32)
        self.step_edge, self.summed = np.zeros((2, self.space.size), np.float32)
        self.edge_score, self.edge_rounds = np.zeros_like(elites.score), 0
        self.site, self.seed, self.score_before = 0, 0, 0.0

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        if len(self.merged):
            return Proposal(self.cube.batch(self.merged[:most], self.merged_seed[:most]))
        if self.edge_rounds:
            visit, seed = _Visit(self.site, self.step_edge, self.edge_score), self.seed
        else:
            site = self.scheduler.choose(rng)
            best, scores = self.elites.of(np.array([site])), host(self.elites.row_scores[self.elites.slot[site]])
            visit, seed = _Visit(site, self.cube.points(best)[0], scores.copy()), int(best.seed[0])
        points = np.tile(visit.parent, (most, 1))
        edit(points, self.space, _LEAST_SIDE, rng)
        return Proposal(self.cube.batch(points, seed), memo=visit)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        if memo is not None:
            self._merge(memo, batch, self.elites.scores(results), rng)
            return
        self.merged, self.merged_seed = self.merged[len(batch) :], self.merged_seed[len(batch) :]
        if self.elites.score[self.site] > self.score_before:
            self.edge_rounds = 0
        if not len(self.merged) and not self.edge_rounds:
            self.scheduler.visited(self.site, self.score_before)

    def _merge(self, visit: _Visit, batch: Batch, score: np.ndarray, rng: np.random.Generator) -> None:
        edits, gain = self.cube.points(batch) - visit.parent, difference(score, visit.score)
        own_gain = gain[:, visit.site]
        if self.edge_rounds:
            start, self.edge_rounds = self.summed, self.edge_rounds - 1
            self.summed = np.clip(start + edits[own_gain > 0].sum(0), 0, 1)
        else:
            start, self.site, self.seed = visit.parent, visit.site, int(batch.seed[0])
            self.score_before = float(visit.score[visit.site])
            self._find_step_edge(visit.parent, edits, score, own_gain)
        # Edits interfere, so try the best quarter and the best half as well as all that helped.
        rank = np.argsort(np.argsort(-own_gain, kind="stable"))
        counts = np.unique(np.maximum((own_gain > 0).sum() // np.array([1, 2, 4]), 2))
        own = start + (rank < counts[:, None]).astype(np.float32) @ edits
        others, their_seeds = self._transplants(visit.parent, edits, gain, rng)
        self.merged = np.concatenate([own, others]).clip(0, 1)
        self.merged_seed = np.concatenate([np.full(len(own), self.seed, np.int32), their_seeds])

    def _find_step_edge(self, parent: np.ndarray, edits: np.ndarray, score: np.ndarray, gain: np.ndarray) -> None:
        """For a quantised output, find an input just under a step, where small gains show.

        The slightest edit that lost a step is such an input. The next rounds edit it, and add to the parent whatever
        wins the step back, until the sum gains a whole step.
        """
        lost = np.flatnonzero(gain < 0)
        if len(lost) and (gain == 0).mean() > _STEPPED_TIES:
            slightest = lost[np.lexsort((abs(edits[lost]).sum(1), -gain[lost]))[0]]
            self.step_edge, self.edge_score = parent + edits[slightest], score[slightest].copy()
            self.summed, self.edge_rounds = parent, _EDGE_ROUNDS

    def _transplants(
        self, parent: np.ndarray, edits: np.ndarray, gain: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Other sites' best inputs, each with the edits that helped that site here, and their seeds."""
        elites = self.elites
        urge = np.where(elites.violated, 0.5, 1 / (1.1 - elites.closeness())) * (gain > 0).any(0) * elites.trust
        urge *= rng.random(len(elites))
        urge[self.site] = 0
        sites = np.argsort(-urge, kind="stable")[:_CANDIDATES]
        best = elites.of(sites)
        starts, touched = self.cube.points(best), abs(edits)
        # An effect carries over only where the two inputs agree under the edit.
        mismatch = abs(starts - parent) @ touched.T / (touched.sum(1) + 1e-9)
        hope = np.maximum(gain[:, sites].T, 0) * (mismatch < _MOST_MISMATCH)
        promise = hope.sum(1) * urge[sites]
        chosen = np.argsort(-promise, kind="stable")[: min(_TRANSPLANTS, (promise > 0).sum())]
        borrowed = hope[chosen] > 0.1 * hope[chosen].max(1, keepdims=True)
        return starts[chosen] + borrowed.astype(np.float32) @ edits, best.seed[chosen]

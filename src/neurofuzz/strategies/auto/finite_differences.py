"""Black-box gradient ascent, with finite differences in a low-rank subspace.

First a Jacobian is measured, by probing every cell of a grid once. In a dense model its rows span the gradients of all
sites at all inputs, so later estimates need to probe only along that basis.
"""

from functools import cache
from typing import Any, ClassVar

import numpy as np

from neurofuzz.space.batch import Batch
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import SearchMethod, sample, sample_distinct
from neurofuzz.strategies.auto.site_scheduler import SiteScheduler, difference, level
from neurofuzz.strategies.base import Proposal
from neurofuzz.target.results import Results

_MOST_RANK, _JACOBIAN_SITES = 80, 256
_FIRST_CELLS, _MOST_CELLS = 2_560, 10_000
_TESTS_PER_CELL_BETWEEN_JACOBIANS = 10
_PROBE, _STEP, _BLEND = 0.01, 0.4, 0.5
_OWN_STEPS, _OTHER_STEPS = 8, 64


class SubspaceGradientSearch(SearchMethod):
    """Estimates all sites' gradients at one site's best input, the anchor, and steps along them."""

    saved = (
        *("scheduler", "cell_side", "basis", "gradient", "watched", "anchor", "seed", "responses"),
        *("site", "score_before", "probed", "spent", "jacobians"),
    )
    stored_as: ClassVar = {"scheduler": "prospects", "jacobians": "surveys"}

    def __init__(self, elites: EliteArchive) -> None:
        super().__init__(elites)
        self.scheduler = SiteScheduler(elites)
        self._cells_of_side = cache(self._grid)
        self._begin_jacobian(_FIRST_CELLS)
        self.gradient = np.zeros((len(elites), 0), np.float32)  # in the basis, near each site's best
        self.watched, self.anchor = np.zeros(0, np.int64), np.zeros(self.space.size, np.float32)
        self.responses = np.zeros((0, 0), np.float32)  # at the anchor, then at each probe
        self.site = self.seed = self.probed = self.spent = self.jacobians = 0
        self.score_before = 0.0

    @property
    def is_preparing(self) -> bool:
        return not len(self.basis)

    @property
    def is_untried(self) -> bool:
        return not self.jacobians

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        if self.probed == self._probes:
            return Proposal(self._steps(most, rng))
        visit, anchor, seed = None, self.anchor, self.seed
        if not self.probed:
            site, watched = self.scheduler.choose(rng), np.arange(len(self.elites))
            if self.is_preparing:
                watched = sample_distinct(self.elites.closeness() + 0.02, min(len(watched), _JACOBIAN_SITES), rng)
            best = self.elites.of(np.array([site]))
            anchor, seed = self.cube.points(best)[0], int(best.seed[0])
            visit = site, anchor, seed, watched
        index = np.arange(self.probed, min(self.probed + most, self._probes)) - 1
        if self.is_preparing:
            directions = (index[:, None] == self._cells).astype(np.float32)
        else:
            directions = (self.basis[index] / abs(self.basis[index]).max(1, keepdims=True))[:, self._cells]
            directions[index < 0] = 0
        # Pulled in from the faces of the cube, so that no probe is clipped.
        return Proposal(self.cube.batch(anchor * (1 - 2 * _PROBE) + _PROBE + _PROBE * directions, seed), memo=visit)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        self.spent += len(batch)
        if self.probed == self._probes:
            self.scheduler.visited(self.site, self.score_before)
            self.probed, cells = 0, self.basis.shape[1]
            if cells > _MOST_RANK and self.spent > _TESTS_PER_CELL_BETWEEN_JACOBIANS * cells:
                self._begin_jacobian(min(4 * cells + _FIRST_CELLS, _MOST_CELLS))
            return
        if memo is not None:
            self.site, self.anchor, self.seed, self.watched = memo
            self.score_before = float(self.elites.score[self.site])
            self.responses = np.zeros((self._probes, len(self.watched)), np.float32)
        self.responses[self.probed : self.probed + len(batch)] = self.elites.scores(results)[:, self.watched]
        self.probed += len(batch)
        if self.probed == self._probes and self.is_preparing:
            self._fit_basis()
        elif self.probed == self._probes:
            self.gradient += (_BLEND * self._nearness()[:, None] ** 2) * (self._gradients() - self.gradient)

    def _begin_jacobian(self, cells: int) -> None:
        self.cell_side = max(1, int(np.ceil(np.sqrt(self.space.is_pixel.sum() / cells))))
        self.basis = np.zeros((0, self._cells.max() + 1), np.float32)

    def _grid(self, side: int) -> np.ndarray:
        """The cell of each column. A plain number is a cell of its own, unless there are very many."""
        label = np.arange(self.space.size)
        for each in self.space.pictures:
            frames = each.as_frames(label[None, self.space.columns[each.name]])[0]
            down, across = (np.arange(length) // side * side for length in each.frame_shape[:2])
            frames[:] = frames[:, down[:, None], across]
        return np.asarray(np.unique(label, return_inverse=True)[1] % _MOST_CELLS)

    @property
    def _cells(self) -> np.ndarray:
        return self._cells_of_side(self.cell_side)

    @property
    def _probes(self) -> int:
        return 1 + (len(self.basis) or int(self.basis.shape[1]))

    def _gradients(self) -> np.ndarray:
        change = difference(self.responses[1:], self.responses[0]).T
        return _unit_rows(change if self.is_preparing else change * abs(self.basis).max(1))

    def _nearness(self) -> np.ndarray:
        """Rate how near the anchor scores to each site's best, and so how far its gradient applies."""
        return np.asarray(np.exp(np.minimum(difference(level(self.responses[0]), level(self.elites.score)), 0)))

    def _steps(self, most: int, rng: np.random.Generator) -> Batch:
        want = np.where(self.elites.violated, 0.05, np.sqrt(self.elites.closeness() + 1e-3))
        others = sample((self._nearness() + 0.02) * want, _OTHER_STEPS, rng)
        sites = np.concatenate([np.full(_OWN_STEPS, self.site), others])[:most]
        # Half follow the fresh slope from the anchor, and half the averaged one from their own best.
        fresh, best = rng.random((len(sites), 1)) < 0.5, self.elites.of(sites)
        starts = np.where(fresh, self.anchor, self.cube.points(best))
        directions = _unit_rows(np.where(fresh, self._gradients()[sites], self.gradient[sites])) @ self.basis
        length = _STEP * np.sqrt(self.basis.shape[1]) * rng.lognormal(size=(len(sites), 1))
        points = np.clip(starts + (directions * length.astype(np.float32))[:, self._cells], 0, 1)
        return self.cube.batch(points, np.where(fresh[:, 0], self.seed, best.seed))

    def _fit_basis(self) -> None:
        slopes, cells = self._gradients(), self.basis.shape[1]
        if cells <= _MOST_RANK:
            self.basis = np.eye(cells, dtype=np.float32)
        else:
            self.basis = np.linalg.svd(slopes, full_matrices=False)[2][:_MOST_RANK].copy()
        self.gradient = np.zeros((len(self.elites), len(self.basis)), np.float32)
        self.gradient[self.watched] = slopes @ self.basis.T
        self.probed, self.spent, self.jacobians = 0, 0, self.jacobians + 1


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    length = np.linalg.norm(vectors.astype(np.float64), axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(length, 1e-300), np.float32)

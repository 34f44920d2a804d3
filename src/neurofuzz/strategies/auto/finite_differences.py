"""Black-box gradient ascent, with finite differences in a low-rank subspace.

First a Jacobian is measured, by probing every cell of a grid once. In a dense model its rows span the gradients of all
sites at all inputs, so later estimates need to probe only along that basis.
"""

from functools import cache
from typing import Any, ClassVar

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.gradients.ascent import L2Ascent
from neurofuzz.space.batch import Batch
from neurofuzz.state import State
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import SearchMethod, sample, sample_distinct
from neurofuzz.strategies.auto.site_scheduler import SiteScheduler, difference, level
from neurofuzz.strategies.base import Proposal
from neurofuzz.target.results import Results

# A site's first steps probe only the strongest directions. Each later step probes more.
_FIRST_RANK, _RANK_A_STEP, _MOST_RANK, _JACOBIAN_SITES = 32, 8, 128, 512
_FIRST_CELLS, _MOST_CELLS = 2_560, 10_000
_TESTS_PER_CELL_BETWEEN_JACOBIANS = 10
# One cell must move further than a whole direction, to stand out from rounding.
_CELL_PROBE, _PROBE_SIZES, _TRIALS_A_SIZE, _SAME_AGREEMENT = 0.025, np.array([0.002, 0.007, 0.025]), 4, 0.03
_STEP, _STEPS_A_CLIMB, _MOMENTUM = 0.9, 4, 0.65
_STEPS_TO_JUDGE_BY, _FOCUS, _TOP_SHARE = 20, 2.0, (0.12, 0.25)
_OWN_LENGTHS, _OTHER_STEPS = _STEP * np.geomspace(0.1, 3, 6), 6
# A climb that takes only gains is caught on the ridges of a rectified model. So it prefers long steps, and may lose
# this much, both in units of `level`.
_WORTH_OF_LENGTH, _MOST_LOSS = 0.07, 0.4


class SubspaceGradientSearch(SearchMethod):
    """Climbs one site at a time. Each step estimates all sites' gradients at one input, the anchor.

    `gradient` is each site's momentum, in the basis. `rank` is how many directions the current step probes.
    """

    saved = (
        *("scheduler", "cell_side", "basis", "gradient", "watched", "anchor", "seed", "responses"),
        *("site", "score_before", "probed", "spent", "jacobians", "rank", "steps_left", "sketch", "probe"),
    )
    stored_as: ClassVar = {"scheduler": "prospects", "jacobians": "surveys"}

    def __init__(self, elites: EliteArchive) -> None:
        super().__init__(elites)
        self.scheduler = SiteScheduler(elites, _FOCUS, _TOP_SHARE)
        self._cells_of_side = cache(self._grid)
        self._begin_jacobian(_FIRST_CELLS)
        self.gradient = np.zeros((len(elites), 0), np.float32)
        self.watched, self.anchor = np.zeros(0, np.int64), np.zeros(self.space.size, np.float32)
        self.sketch = np.zeros((0, 0), np.float32)  # the basis, with each row as long as its singular value
        self.responses = np.zeros((0, 0), np.float32)  # at the anchor, then at each probe
        self.site = self.seed = self.probed = self.spent = self.jacobians = self.rank = self.steps_left = 0
        self.score_before, self.probe = 0.0, 0.01

    def restore(self, state: State) -> None:
        # Before revision 3, every step probed the whole basis.
        rank = np.array(max(len(state["responses"]) - 1, 0))
        super().restore(self.snapshot() | {"rank": rank, "sketch": state["basis"]} | state)

    @property
    def is_preparing(self) -> bool:
        return not len(self.basis)

    @property
    def is_untried(self) -> bool:
        return bool(self.scheduler.visits.sum() < _STEPS_TO_JUDGE_BY)

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        if self.probed > self.rank:
            return self._steps(most, rng)
        site, anchor, seed, rank, visit = self.site, self.anchor, self.seed, self.rank, None
        if not self.probed:
            if not self.steps_left:
                site = self.scheduler.choose(rng)
                best = self.elites.of(np.array([site]))
                anchor, seed = self.cube.points(best)[0], int(best.seed[0])
            watched = np.arange(len(self.elites))
            if self.is_preparing:
                watched = sample_distinct(self.elites.closeness() + 0.02, min(len(watched), _JACOBIAN_SITES), rng)
            rank = self._rank_for(site)
            visit = site, anchor, seed, rank, watched
        index = np.arange(self.probed, min(self.probed + most, 1 + rank)) - 1
        if self.is_preparing:
            directions, trials = (index[:, None] == self._cells).astype(np.float32), index - self.basis.shape[1]
            directions[trials >= 0] = np.concatenate(self._trials())[trials[trials >= 0]][:, self._cells]
        else:
            directions = (self.basis[index] / abs(self.basis[index]).max(1, keepdims=True))[:, self._cells]
            directions[index < 0] = 0
        # Pulled in from the faces of the cube, so that no probe is clipped.
        probe = _CELL_PROBE if self.is_preparing else self.probe
        return Proposal(self.cube.batch(anchor * (1 - 2 * probe) + probe + probe * directions, seed), memo=visit)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        self.spent += len(batch)
        if self.probed > self.rank:
            self._move_on(batch, host(self.elites.scores(results))[:, self.site], memo)
            return
        if memo is not None:
            self.site, self.anchor, self.seed, self.rank, self.watched = memo
            self.score_before = float(self.elites.score[self.site])
            self.responses = np.zeros((1 + self.rank, len(self.watched)), np.float32)
        self.responses[self.probed : self.probed + len(batch)] = self.elites.scores(results)[:, self.watched]
        self.probed += len(batch)
        if self.probed > self.rank and self.is_preparing:
            self._fit_basis()

    def _rank_for(self, site: int) -> int:
        directions, cells = self.basis.shape
        if self.is_preparing:
            return int(cells + len(_PROBE_SIZES) * _TRIALS_A_SIZE)
        if cells <= _MOST_RANK:
            return int(directions)
        return int(min(_FIRST_RANK + _RANK_A_STEP * self.scheduler.visits[site], directions))

    def _steps(self, most: int, rng: np.random.Generator) -> Proposal:
        """Step from the anchor: a line search for its own site, and one step for each of a few others."""
        elites, own = self.elites, len(_OWN_LENGTHS)
        nearness = np.exp(np.minimum(difference(level(self.responses[0]), level(elites.score)), 0))
        want = nearness * np.where(elites.violated, 0.02, elites.closeness() + 1e-4)
        slopes = self._gradients()[np.append(np.full(own, self.site), sample(want, _OTHER_STEPS, rng))]
        slopes[:own] += self.gradient[self.site] * rng.lognormal(-0.2, 0.7, (own, 1))
        lengths = np.append(rng.permutation(_OWN_LENGTHS), np.full(_OTHER_STEPS, _STEP))
        lengths *= rng.lognormal(0, np.where(np.arange(len(lengths)) < own, 0.3, 1))
        points = np.tile(self.anchor, (len(slopes), 1))[:most]
        ascent, momentum = L2Ascent(np.float32(0), np.float32(1), 0), np.zeros_like(points)
        ascent.accumulate(points, momentum, (slopes[:most] @ self.basis)[:, self._cells])
        ascent.move(points, momentum, lengths[:most])
        return Proposal(self.cube.batch(points, self.seed), memo=lengths[: min(own, most)])

    def _move_on(self, batch: Batch, scores: np.ndarray, lengths: np.ndarray) -> None:
        """Take the best step of the line search as the next anchor, or end the climb."""
        elites, site, cells = self.elites, self.site, self.basis.shape[1]
        self.gradient[site] = _MOMENTUM * self.gradient[site] + self._gradients()[site]
        self.scheduler.visited(site, self.score_before)
        best = int((level(scores[: len(lengths)]) + _WORTH_OF_LENGTH * np.log(lengths)).argmax())
        is_lost = level(scores[best]) < level(elites.score[site]) - _MOST_LOSS
        start = elites.of(np.array([site])) if is_lost else batch[best : best + 1]
        self.anchor, self.seed, self.probed = self.cube.points(start)[0].copy(), int(start.seed[0]), 0
        has_broken = self.score_before <= 1 < elites.score[site]
        self.steps_left = 0 if has_broken else (self.steps_left or _STEPS_A_CLIMB) - 1
        # Once the basis is full, a further Jacobian adds less to it.
        patience = self.jacobians**2 if len(self.basis) == _MOST_RANK else 1
        if cells > _MOST_RANK and self.spent > _TESTS_PER_CELL_BETWEEN_JACOBIANS * cells * patience:
            self._begin_jacobian(min(4 * cells + _FIRST_CELLS, _MOST_CELLS))

    def _trials(self) -> np.ndarray:
        """(sizes, directions, cells): a few irregular moves of all cells at each probe size, in cell probes."""
        cells = np.arange(1.0, 1 + self.basis.shape[1])
        directions = np.sin(np.outer(np.arange(1, 1 + _TRIALS_A_SIZE), cells**2)) ** 3 / 2
        return np.asarray(directions * (_PROBE_SIZES / _CELL_PROBE)[:, None, None], np.float32)

    def _choose_probe(self, jacobian: np.ndarray, observed: np.ndarray) -> None:
        """Take the least probe size whose trials the Jacobian predicts well. A model that rounds needs a larger."""
        scale, shape = np.linalg.norm(jacobian, axis=0) + 1e-30, (len(_PROBE_SIZES), -1)
        predicted = _unit_rows((self._trials() @ jacobian / scale).reshape(shape))
        agreement = (predicted * _unit_rows((observed / scale).reshape(shape))).sum(1)
        self.probe = float(_PROBE_SIZES[np.argmax(agreement >= agreement.max() - _SAME_AGREEMENT)])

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

    def _gradients(self) -> np.ndarray:
        """(sites, directions): unit gradients, with 0 along the directions that were not probed."""
        change = difference(self.responses[1:], self.responses[0]).T
        slopes = _unit_rows(change * abs(self.basis[: self.rank]).max(1))
        return np.pad(slopes, ((0, 0), (0, len(self.basis) - self.rank)))

    def _fit_basis(self) -> None:
        cells = self.basis.shape[1]
        jacobian, trials = np.split(difference(self.responses[1:], self.responses[0]).astype(np.float64), [cells])
        if len(trials):  # a checkpoint from before revision 3 may have none
            self._choose_probe(jacobian, trials)
        if cells <= _MOST_RANK:
            self.basis = np.eye(cells, dtype=np.float32)
        else:
            # A rectifier that is off hides its direction, so the earlier Jacobians on this grid count too.
            earlier = self.sketch if self.sketch.shape[1] == cells else np.zeros((0, cells), np.float32)
            _, sizes, directions = np.linalg.svd(np.vstack([earlier, _unit_rows(jacobian.T)]), full_matrices=False)
            self.basis = directions[:_MOST_RANK].copy()
            self.sketch = sizes[:_MOST_RANK, None] * self.basis
        self.gradient = np.zeros((len(self.elites), len(self.basis)), np.float32)
        self.probed, self.spent, self.jacobians = 0, 0, self.jacobians + 1


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    length = np.linalg.norm(vectors.astype(np.float64), axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(length, 1e-300), np.float32)

"""Black-box PGD on the gradients of a substitute network, which learns from the tests as they are made."""

from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from neurofuzz.arrays import host
from neurofuzz.files import MEGABYTE
from neurofuzz.gradients.ascent import SignAscent
from neurofuzz.space.batch import NO_SEED, Batch
from neurofuzz.state import State
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import SearchMethod, sample, sample_distinct
from neurofuzz.strategies.base import Proposal
from neurofuzz.target.results import Results
from neurofuzz.target.target import Target

if TYPE_CHECKING:
    from neurofuzz.gradients.substitute import SubstituteNetwork

_LEAST_SIDE, _MOST_SITES = 32, 256
_MOST_TESTS, _TESTS_A_LANE = 64, 5
_STEPS_A_CLIMB, _MOMENTUM, _FIRST_STEP, _LEAST_FIRST_SHARE, _LAST_SHARE = 6, 0.5, 0.6, 0.13, 0.3
_TOP_SHARE, _RIVALRY, _FAINTEST = 0.2, 0.1, (0.004, 0.1)
_TESTS_TO_LEARN_FROM, _ENOUGH_SUCCESS, _SUCCESS_MEMORY = 6_000, 0.1, 30
# It learns from the latest tests, drawing each about once. The rate falls as the root of the tests, after a while.
_MOST_BYTES, _MOST_EXAMPLES, _MINIBATCH, _RATE, _FULL_RATE_TESTS = 16 * MEGABYTE, 2048, 32, 0.08, 10_000
_LANE_SHARE, _OTHER_NUMBERS_SHARE = 0.8, 0.2
_MOST_REPLACED, _FEWEST_CELLS, _MOST_CELLS = 0.6, 3, 24
_DONORS = {"noise": 0.15, "flat": 0.15, "shifted": 0.35, "unshifted": 0.35}


def suits(target: Target) -> bool:
    """Whether the model may be convolutional, over a picture that is free and too large for finite differences."""
    space = target.space
    is_large = bool(space.pictures) and min(space.pictures[0].frame_shape[:2]) >= _LEAST_SIDE
    return is_large and not space.near_seeds and not target.runner.model.is_dense


class SubstitutePGD(SearchMethod):
    """Each batch tests the next step of a few climbs, and patchworks of good inputs for the substitute to learn from.

    The substitute predicts the `watched` sites, less their `offset`. A lane's `aim` is an index into those.
    """

    saved = (
        *("networks", "watched", "offset", "examples", "answers"),
        *("x", "momentum", "aim", "age", "first_step", "spent", "success", "faintest"),
    )

    def __init__(self, elites: EliteArchive, batch: int) -> None:
        super().__init__(elites)
        self._lanes = max(min(batch, _MOST_TESTS) // _TESTS_A_LANE, 1)
        self.networks: list[SubstituteNetwork] = []  # one, from the first batch on
        self.watched, self.offset = np.zeros(0, np.int64), np.zeros(0, np.float32)
        self.examples, self.answers = np.zeros((0, 0), np.uint8), np.zeros((0, 0), np.float32)
        self.x, self.momentum = np.zeros((2, self._lanes, self.space.size), np.float32)
        self.aim, self.age = np.zeros((2, self._lanes), np.int64)
        self.first_step, self.spent = np.zeros(self._lanes), 0
        self.faintest = 0.0  # a score that is as good as none, such as one step of a quantised output
        self.success = 0.0  # the recent share of the climbs' steps that reached their site's record

    def restore(self, state: State) -> None:
        self.networks = [self._network(len(state["watched"]), np.random.default_rng(0))] if state["spent"] else []
        super().restore(state)

    @property
    def usefulness(self) -> float:
        """Low unless its climbs keep up with the other methods, as they can't on a dense model."""
        return float(np.clip(self.success / _ENOUGH_SUCCESS, 0.03, 1))

    @property
    def is_untried(self) -> bool:
        return self.spent < _TESTS_TO_LEARN_FROM

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        most = min(most, _MOST_TESTS)
        lanes = rng.permutation(self._lanes)[: max(most // _TESTS_A_LANE, 1)]
        points = np.concatenate([self.x[lanes], self._patchworks(most - len(lanes), rng)])
        return Proposal(self.cube.batch(points, NO_SEED), memo=lanes)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        scores = host(self.elites.scores(results))
        if not self.spent:
            self._begin(scores, rng)
        sites = self.watched[self.aim[memo]]
        has_moved = self.elites.record[sites] > self.elites.lowest[sites]
        has_reached = has_moved & (scores[np.arange(len(memo)), sites] >= self.elites.record[sites])
        self.success += (float(has_reached.mean()) - self.success) / _SUCCESS_MEMORY
        rows = (self.spent + np.arange(len(batch))) % len(self.examples)
        self.spent += len(batch)
        self.examples[rows] = np.rint(255 * np.nan_to_num(self.cube.points(batch)))
        self.answers[rows] = self._as_wanted(scores) - self.offset
        rate = _RATE * min(1.0, (_FULL_RATE_TESTS / self.spent) ** 0.5)
        for _ in range((self.spent - len(batch)) // _MINIBATCH, self.spent // _MINIBATCH):
            rows = rng.integers(min(self.spent, len(self.examples)), size=_MINIBATCH)
            self.networks[0].learn(self.examples[rows] * np.float32(1 / 255), self.answers[rows], rate)
        self._restart(memo[self.age[memo] % _STEPS_A_CLIMB == 0], rng)
        x, momentum, ascent = self.x[memo], self.momentum[memo], SignAscent(np.float32(0), np.float32(1), _MOMENTUM)
        ascent.accumulate(x, momentum, np.nan_to_num(self.networks[0].gradient(x, self.aim[memo])))
        sizes = self.first_step[memo] * _LAST_SHARE ** (self.age[memo] / _STEPS_A_CLIMB)
        ascent.move(x, momentum, sizes, proportional=np.arange(len(x)))
        self.x[memo], self.momentum[memo] = x, momentum
        self.age[memo] += 1

    def _network(self, outputs: int, rng: np.random.Generator) -> "SubstituteNetwork":
        # Imported only now, so that a short search never waits for PyTorch.
        from neurofuzz.gradients.substitute import SubstituteNetwork

        return SubstituteNetwork(self.space, outputs, rng)

    def _begin(self, scores: np.ndarray, rng: np.random.Generator) -> None:
        self.watched = sample_distinct(self.elites.closeness() + 0.02, min(len(self.elites), _MOST_SITES), rng)
        self.faintest = float(np.clip(1.5 * scores[scores > 0].min(initial=np.inf), *_FAINTEST))
        self.offset = np.nan_to_num(self._as_wanted(scores)).mean(0)
        self.networks = [self._network(len(self.watched), rng)]
        kept = np.clip(_MOST_BYTES // self.space.size, _MINIBATCH, _MOST_EXAMPLES)
        self.examples = np.zeros((kept, self.space.size), np.uint8)
        self.answers = np.zeros((kept, len(self.watched)), np.float32)

    def _as_wanted(self, scores: np.ndarray) -> np.ndarray:
        """Roughly undo a softplus: a logarithm down to `faintest`, and a line near the limit. NaN if undefined."""
        known = np.where(np.isfinite(scores), scores, np.nan)[:, self.watched]
        return np.asarray(0.8 * np.arcsinh(known / self.faintest) + 6 * np.arcsinh(known / 4), np.float32)

    def _restart(self, lanes: np.ndarray, rng: np.random.Generator) -> None:
        """Send these lanes to the best inputs of sites that are near their limit, or near their limit's worst."""
        elites, count = self.elites, len(lanes)
        nearness = np.where(elites.violated, 0.02, elites.closeness() ** 2 + 0.01) * elites.trust
        with np.errstate(invalid="ignore", over="ignore"):
            lag = np.nan_to_num(1 - elites.record / elites.limit_records().clip(0.1), nan=1)
        rivalry = np.exp(-lag / _RIVALRY) * elites.trust
        rivalry /= np.sqrt(np.bincount(elites.limit, rivalry))[elites.limit] + 1e-30
        choices = (sample(each[self.watched], count, rng) for each in (rivalry, nearness))
        self.aim[lanes] = np.where(rng.random(count) < _TOP_SHARE, *choices)
        self.x[lanes] = np.nan_to_num(self.cube.points(elites.of(self.watched[self.aim[lanes]])))
        self.momentum[lanes], self.age[lanes] = 0, 0
        self.first_step[lanes] = _FIRST_STEP * _LEAST_FIRST_SHARE ** rng.random(count)

    def _elites(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.cube.points(self.elites.of(sample(self.elites.trust, count, rng)))

    def _patchworks(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Take the lanes' pictures and some best inputs, and replace random cells of each by those of a donor."""
        picture = self.space.pictures[0]
        pixels, (height, width, _) = self.space.columns[picture.name], picture.frame_shape
        points, donors = self.x[rng.choice(self._lanes, count)], self._elites(count, rng)
        rows = np.flatnonzero(rng.random(count) > _LANE_SHARE)
        points[rows] = self._elites(len(rows), rng)
        frames, kinds = picture.as_frames(points[:, pixels]), rng.choice([*_DONORS], count, p=[*_DONORS.values()])
        for own, donor, kind in zip(frames, picture.as_frames(donors[:, pixels]), kinds, strict=True):
            if kind == "noise":
                donor = rng.random(donor.shape, np.float32) < rng.random()
            elif kind == "flat":
                donor = np.full_like(donor, rng.integers(2))
            elif kind == "shifted":
                # By a multiple of 4, which keeps the phase of the texture that strided layers respond to.
                donor = np.roll(donor, 4 * rng.integers([height, width]), (1, 2))
            side = round(_FEWEST_CELLS * (_MOST_CELLS / _FEWEST_CELLS) ** rng.random())
            cells = (rng.random((side, side)) < _MOST_REPLACED * rng.random()).astype(np.uint8)
            mask = cv2.resize(cells, (width, height), interpolation=cv2.INTER_NEAREST).astype(bool)
            np.copyto(own, donor, where=mask[None, :, :, None])
        points[:, pixels] = picture.from_frames(frames)
        # The substitute can learn what the other inputs do only if they vary too.
        block = np.ix_(np.flatnonzero(rng.random(count) < _OTHER_NUMBERS_SHARE), self.elites.parameters)
        points[block] = rng.random(points[block].shape)
        return np.asarray(points)

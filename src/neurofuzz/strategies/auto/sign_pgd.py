"""Gradient ascent on many sites at once: each row of a batch is a lane with an aim of its own."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from neurofuzz.arrays import Array, beside, host, library, normal, placed
from neurofuzz.limits.limit import FINITE
from neurofuzz.space.batch import NO_SEED, Batch, Origin
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import SearchMethod, sample, sample_distinct
from neurofuzz.strategies.base import Proposal
from neurofuzz.target.target import Results, Target

if TYPE_CHECKING:
    from neurofuzz.gradients.torch_surrogate import TorchSurrogate

# Steps are shares of each input's range, and shrink over a climb. Each return to a site climbs for longer.
_FIRST_STEP, _LAST_STEP, _FINEST_POLISH, _MOMENTUM = 0.6, 0.025, 0.003, 0.7
_FIRST_LENGTH, _LONGEST, _LENGTHENING = 50, 150, 1.5
_CARRY_ON_SHARE, _TOP_SHARE, _RIVALRY = 0.3, 0.3, 0.12
_FIRST_LANES, _TESTS_PER_NEW_LANE, _TESTS_TO_OPEN_ALL = 16, 32, 8192
_HAZARD_SHARE, _HAZARD_STEPS = 0.15, 25


class SignPGD(SearchMethod):
    """An aim is one of the elites' sites or, past those, one of the model's hazards."""

    saved = (
        *("x", "seed", "momentum", "aim", "age", "length", "first_step", "last_step", "record_before"),
        *("sighted", "lanes", "turn", "spent", "attempts", "failures"),
        *("hazard_x", "hazard_seed", "hazard_distance", "broke_finite"),
    )
    is_on_device = True

    def __init__(self, target: Target, surrogate: "TorchSurrogate", elites: EliteArchive, batch: int) -> None:
        self.space, self.surrogate, self.elites, self.hazards = target.space, surrogate, elites, surrogate.hazards
        self._finite = target.limits.columns[FINITE].start
        self._all_aims = np.concatenate([elites.sites, target.limits.sites + np.arange(self.hazards)])
        self.device = surrogate.device
        self.x, self.momentum = placed(np.zeros((2, batch, self.space.size), np.float32), self.device)
        self.seed, self.aim, self.age, self.length = np.zeros((4, batch), np.int32)
        self.first_step, self.last_step, self.record_before = np.zeros((3, batch), np.float32)
        self.lanes = self.turn = self.spent = 0
        self.attempts, self.failures = np.zeros((2, len(self._all_aims)))
        self.hazard_x = placed(np.repeat(self.space.starts().x[:1], self.hazards, 0), self.device)
        self.hazard_seed = np.full(self.hazards, NO_SEED, np.int32)
        self.hazard_distance = np.full(self.hazards, np.inf)
        self.broke_finite, self.sighted = False, 1.0

    @property
    def usefulness(self) -> float:
        """Low while the gradients are all zero, as behind a step that can't be seen through."""
        return min(1.0, 0.01 + 2 * self.sighted)

    def ask(self, most: int, rng: np.random.Generator) -> Proposal:
        if not self.lanes:
            # Lanes are opened in `tell`, so the very first batch is one plain input.
            return Proposal(self.space.uniform(1, rng), memo=np.zeros(0, int))
        lanes = np.arange(self.lanes) if most >= self.lanes else (self.turn + np.arange(most)) % self.lanes
        forward = partial(self.surrogate.climb, aim=self._all_aims[self.aim[lanes]], seed=self.seed[lanes])
        return Proposal(Batch.of(self.x[self._rows(lanes)], Origin.FREE, self.seed[lanes]), forward, lanes)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        lanes = memo
        self.spent += len(batch)
        self.broke_finite |= bool(results.site_undefined[self._finite])
        if len(lanes):
            self.turn = int(lanes[-1] + 1) % self.lanes
            distances = host(results.extras["hazards"][:, : self.hazards])
            self._note_hazards(batch, distances)
            self._step(lanes, results, distances, rng)
        site = np.minimum(self.aim[lanes], len(self.elites) - 1)
        is_settled = (self.elites.violated & ~self.elites.top_matters())[site] & (site == self.aim[lanes])
        ended = lanes[(self.age[lanes] >= self.length[lanes]) | is_settled]
        self._review(ended)
        # Few lanes at first, so that the first climbs finish early.
        pace = int(np.clip(_TESTS_TO_OPEN_ALL // len(self.x), _TESTS_PER_NEW_LANE // 2, _TESTS_PER_NEW_LANE))
        wanted = int(np.clip(self.spent // pace, min(_FIRST_LANES, len(self.x)), len(self.x)))
        opened, self.lanes = np.arange(self.lanes, wanted), wanted
        self._restart(np.concatenate([ended, opened]), rng)

    def _rows(self, lanes: np.ndarray) -> np.ndarray | slice:
        """A slice where it can be, which spares a copy of every lane."""
        return slice(len(lanes)) if len(lanes) == self.lanes else lanes

    def _step(self, lanes: np.ndarray, results: Results, distances: np.ndarray, rng: np.random.Generator) -> None:
        elites, aim, rows, xp = self.elites, self.aim[lanes], self._rows(lanes), library(self.x)
        low, high = self.space.box(self.seed[lanes], self.device)
        x, momentum, gradient = self.x[rows], self.momentum[rows], results.extras["gradient"]
        if is_stretched := bool(((span := high - low) != 1).any()):
            gradient *= span
        scratch = xp.abs(gradient)
        total = host(scratch.sum(1))
        self.sighted += 0.1 * (float((total > 0).mean()) - self.sighted)
        gradient /= beside(np.where(total > 0, total, 1)[:, None], x)
        momentum *= _MOMENTUM
        momentum += gradient

        progress = self.age[lanes] / self.length[lanes]
        step = self.first_step[lanes] * (self.last_step[lanes] / self.first_step[lanes]) ** progress
        value = host(results.guide[np.arange(len(lanes)), elites.sites[np.minimum(aim, len(elites) - 1)]])
        # NaN ends the slope, so the lane backs away along the way that it came.
        momentum[np.flatnonzero(np.isnan(value) & (aim < len(elites)))] *= -1
        flat = np.flatnonzero(total == 0)
        if len(blind := flat[~host((momentum[flat] != 0).any(1))]):
            momentum[blind] = normal(rng, (len(blind), self.space.size), self.device) * 1e-20
        if len(chasing := np.flatnonzero(aim >= len(elites))):
            momentum[chasing[total[chasing] > 0]] = gradient[chasing[total[chasing] > 0]]
            distance = distances[chasing, aim[chasing] - len(elites)]
            step[chasing] = self._newton_step(lanes[chasing], distance, gradient[chasing], total[chasing])

        xp.sign(momentum, out=scratch)
        scratch *= beside(step[:, None].astype(np.float32), x)
        if is_stretched:
            scratch *= span
        x += scratch
        xp.minimum(xp.maximum(x, low, out=x), high, out=x)
        if rows is lanes:
            self.x[rows], self.momentum[rows] = x, momentum
        self.age[lanes] += 1

    def _newton_step(self, lanes: np.ndarray, distance: np.ndarray, gradient: Array, total: np.ndarray) -> Any:
        """Just far enough to land on a zero divisor; in every other lane further, to get under a root."""
        low, high = self.space.box(self.seed[lanes], self.device)
        is_free = library(gradient).where(gradient > 0, self.x[lanes] < high, self.x[lanes] > low)
        slope = host((abs(gradient) * is_free).sum(1)) * total
        with np.errstate(all="ignore"):
            step = distance / slope * np.where(lanes % 2, 1.5, 1)
        return np.where(step > 0, np.minimum(step, _FIRST_STEP), _LAST_STEP)

    def _note_hazards(self, batch: Batch, distances: np.ndarray) -> None:
        distances = np.fmin(distances, np.inf)
        closer = np.flatnonzero(distances.min(0) < self.hazard_distance)
        rows = distances.argmin(0)[closer]
        self.hazard_x[closer], self.hazard_seed[closer] = batch.x[rows], batch.seed[rows]
        self.hazard_distance[closer] = distances[rows, closer]

    def _review(self, lanes: np.ndarray) -> None:
        """A climb that added little to its site's record makes the next one there less likely."""
        lanes = lanes[self.aim[lanes] < len(self.elites)]
        sites, before = self.aim[lanes], self.record_before[lanes]
        gain = self.elites.record[sites] - before
        paid = gain > np.where(self.elites.violated[sites], 0.005 * before, 0.1 * (1 - before))
        np.add.at(self.failures, sites[~paid], 1)

    def _restart(self, lanes: np.ndarray, rng: np.random.Generator) -> None:
        if not len(lanes):
            return
        elites, count = self.elites, len(lanes)
        aim = self._choose_aims(count, rng)
        site, is_hazard, attempts = np.minimum(aim, len(elites) - 1), aim >= len(elites), self.attempts[aim]
        np.add.at(self.attempts, aim, 1)

        start = elites.fresh_starts(site, rng, self.device)
        carries_on = rng.random(count) < np.where(attempts == 0, 1, _CARRY_ON_SHARE)
        at_site, at_hazard = np.flatnonzero(carries_on & ~is_hazard), np.flatnonzero(carries_on & is_hazard)
        hazards = aim[at_hazard] - len(elites)
        start.put(at_site, elites.of(site[at_site], self.device))
        start.put(at_hazard, Batch.of(self.hazard_x[hazards], Origin.FREE, self.hazard_seed[hazards]))
        start = self.space.project(start)

        self.x[lanes], self.seed[lanes], self.momentum[lanes] = start.x, start.seed, 0
        self.aim[lanes], self.age[lanes], self.record_before[lanes] = aim, 0, elites.record[site]
        length = np.minimum(_FIRST_LENGTH * _LENGTHENING ** np.minimum(attempts, 20), _LONGEST)
        self.length[lanes] = np.where(is_hazard, _HAZARD_STEPS, length * rng.uniform(0.7, 1.3, count))
        # A return to a summit polishes it, at any scale from coarse to fine.
        polish = np.where(carries_on & (attempts > 0), _FINEST_POLISH ** rng.random(count) ** 2, 1)
        self.first_step[lanes], self.last_step[lanes] = _FIRST_STEP * polish, _LAST_STEP * polish

    def _choose_aims(self, count: int, rng: np.random.Generator) -> np.ndarray:
        elites, sites = self.elites, len(self.elites)
        attempts, failures = self.attempts[:sites], self.failures[:sites]

        # Every site gets one climb. After that, the open ones that came closest get more.
        hope = (elites.closeness() + 0.02) ** 1.5 / (1 + failures) * ~elites.violated
        untried = (
            (attempts == 0) * (elites.closeness() + 0.05) * np.where(elites.violated, 0.3 * elites.top_matters(), 1)
        )
        more_sites = untried if untried.any() else hope

        top = elites.record[elites.leaders()][elites.limit]
        with np.errstate(invalid="ignore", over="ignore"):
            lag = np.nan_to_num((top - elites.record) / np.maximum(abs(top), 0.1), nan=0.0, posinf=100)
        rival = np.exp(-lag / _RIVALRY) / (1 + failures) * elites.trust * elites.top_matters()
        higher = rival / np.sqrt(np.bincount(elites.limit, rival)[elites.limit] + 1e-30)

        hazards = 0 if self.broke_finite else 1 / (1 + self.attempts[sites:] / 4)
        hazard_share = (_HAZARD_SHARE if elites.is_stated.any() else 0.8) * float(np.max(hazards, initial=0))
        top_share = _TOP_SHARE if untried.any() else _TOP_SHARE + (1 - _TOP_SHARE) / (1 + 5 * hope.sum())
        draw = rng.random(count) if higher.any() else np.ones(count)
        aims = np.where(draw < top_share, sample(higher, count, rng), sample_distinct(more_sites, count, rng))
        if hazard_share:
            aims = np.where(rng.random(count) < hazard_share, sites + sample(np.asarray(hazards), count, rng), aims)
        return aims

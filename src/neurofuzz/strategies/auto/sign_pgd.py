"""Sign PGD on many sites at once: the main search, wherever the model has gradients."""

from typing import Any, ClassVar

import numpy as np

from neurofuzz.arrays import beside, host, library, normal, placed
from neurofuzz.gradients.ascent import SignAscent
from neurofuzz.space.batch import NO_SEED, Batch, Origin
from neurofuzz.state import State
from neurofuzz.strategies.auto.elites import EliteArchive
from neurofuzz.strategies.auto.method import sample, sample_distinct
from neurofuzz.strategies.auto.pgd import BatchedPGD
from neurofuzz.strategies.auto.racing import Climbs, SiteRace
from neurofuzz.strategies.base import StrategyContext
from neurofuzz.target.results import Results

# Steps are shares of each input's range, and shrink over a climb. Each return to a site climbs for longer.
_FIRST_STEP, _LAST_STEP, _FINEST_POLISH, _MOMENTUM = 0.6, 0.025, 0.003, 0.7
_FIRST_LENGTH, _LONGEST, _LENGTHENING = 50, 150, 1.5
_CARRY_ON_SHARE, _TOP_SHARE, _RIVALRY = 0.3, 0.3, 0.12
_FIRST_LANES, _TESTS_PER_NEW_LANE, _TESTS_TO_OPEN_ALL = 16, 32, 8192
_TESTS_PER_RACING_LANE, _RACING_SHARE, _FIRST_PROPORTIONAL_STEP, _PROPORTIONAL_SHARE = 4, 0.97, 0.4, 0.35
_HAZARD_SHARE, _HAZARD_STEPS = 0.15, 25
_SINCE_FORMAT_1 = ("is_racing", "is_proportional")


class SignPGD(BatchedPGD):
    """Momentum PGD with signed steps and restarts. It raises sites' scores, and drives hazards towards a NaN."""

    saved = (
        *(*BatchedPGD.saved, "length", "first_step", "last_step", "record_before", "gradient_share", "failures"),
        *("hazard_x", "hazard_seed", "hazard_distance", "broke_finite", "race", *_SINCE_FORMAT_1),
    )
    stored_as: ClassVar = {"gradient_share": "sighted"}
    is_on_device = True

    def __init__(self, context: StrategyContext, elites: EliteArchive) -> None:
        self.hazards, self._finite = context.surrogate().hazards, context.target.limits.finite_site
        super().__init__(context, elites, context.batch, self.hazards)
        self.length, self.failures = np.zeros_like(self.age), np.zeros_like(self.attempts)
        self.first_step, self.last_step, self.record_before = np.zeros((3, context.batch), np.float32)
        self.hazard_x = placed(np.repeat(self.space.starts().x[:1], self.hazards, 0), self.device)
        self.hazard_seed = np.full(self.hazards, NO_SEED, np.int32)
        self.hazard_distance = np.full(self.hazards, np.inf)
        self.broke_finite, self.gradient_share = False, 1.0
        self.race, self._revision = SiteRace(elites, context.revision > 1), context.revision
        self.is_racing, self.is_proportional = np.zeros((2, context.batch), bool)

    def restore(self, state: State) -> None:
        super().restore({name: getattr(self, name) for name in _SINCE_FORMAT_1} | state)

    @property
    def usefulness(self) -> float:
        """Low while most gradients are zero, as they are behind a step that has no surrogate gradient."""
        return min(1.0, 0.01 + 2 * self.gradient_share)

    def tell(self, batch: Batch, results: Results, memo: Any, rng: np.random.Generator) -> None:
        self.broke_finite |= bool(results.site_undefined[self._finite])
        super().tell(batch, results, memo, rng)

    def _lanes_wanted(self) -> int:
        pace = max(_TESTS_TO_OPEN_ALL // len(self.x), _TESTS_PER_NEW_LANE // 2)
        if self._revision == 1:
            return max(self.spent // min(pace, _TESTS_PER_NEW_LANE), _FIRST_LANES)
        racing = min(self.spent // _TESTS_PER_RACING_LANE, int(self.race.is_waiting.sum()) // 2)
        # A power of two is cut into pieces that threads share evenly, and so are a few more than the first lanes.
        wanted = 1 << max(self.spent // min(pace, 4 * _TESTS_PER_NEW_LANE), racing, 1).bit_length() - 1
        return max(wanted, _FIRST_LANES + 4, self.lanes)

    def _step(
        self, lanes: np.ndarray, x: Any, momentum: Any, batch: Batch, results: Results, rng: np.random.Generator
    ) -> np.ndarray:
        elites, aim, gradient = self.elites, self.aim[lanes], results.extras["gradient"]
        site, distances = np.minimum(aim, len(elites) - 1), host(results.extras["hazards"][:, : self.hazards])
        self._note_hazards(batch, distances)
        ascent = SignAscent(*self.space.box(self.seed[lanes], self.device), _MOMENTUM)
        total = ascent.accumulate(x, momentum, gradient)
        self.gradient_share += 0.1 * (float((total > 0).mean()) - self.gradient_share)

        progress = self.age[lanes] / self.length[lanes]
        step = self.first_step[lanes] * (self.last_step[lanes] / self.first_step[lanes]) ** progress
        value = host(results.guide[np.arange(len(lanes)), elites.sites[site]])
        is_early = self.is_racing[lanes] & (self.race.rounds[site] == 1) & np.isin(self.age[lanes], (2, 3))
        self.race.note_first_steps((value < self.record_before[lanes])[is_early])
        if self.race.step_scale < 1:
            # Half of the long climbs keep the large steps, which leave a local maximum more easily.
            step *= self.race.step_scale ** ((1 - progress / 2) * (self.is_racing[lanes] | (lanes % 2 == 0)))
        # A NaN has no gradient, so the lane turns back.
        momentum[np.flatnonzero(np.isnan(value) & (aim < len(elites)))] *= -1
        flat = np.flatnonzero(total == 0)
        if len(blind := flat[~host((momentum[flat] != 0).any(1))]):
            momentum[blind] = normal(rng, (len(blind), self.space.size), self.device) * 1e-20
        if len(chasing := np.flatnonzero(aim >= len(elites))):
            momentum[chasing[total[chasing] > 0]] = gradient[chasing[total[chasing] > 0]]
            slope = host((abs(gradient) * ascent.can_move(x, gradient))[chasing].sum(1)) * total[chasing]
            step[chasing] = _newton_step(distances[chasing, aim[chasing] - len(elites)], slope, lanes[chasing])
        ascent.move(x, momentum, step, np.flatnonzero(self.is_proportional[lanes]))

        self.age[lanes] += 1
        has_ended = (self.age[lanes] >= self.length[lanes]) | (elites.is_settled()[site] & (site == aim))
        self._review(lanes[has_ended])
        return np.asarray(has_ended)

    def _note_hazards(self, batch: Batch, distances: np.ndarray) -> None:
        distances = np.fmin(distances, np.inf)
        closer = np.flatnonzero(distances.min(0) < self.hazard_distance)
        rows = distances.argmin(0)[closer]
        self.hazard_x[closer], self.hazard_seed[closer] = batch.x[rows], batch.seed[rows]
        self.hazard_distance[closer] = distances[rows, closer]

    def _review(self, lanes: np.ndarray) -> None:
        """Count the runs that added little to their site's record, which makes the next one there less likely."""
        racing = lanes[self.is_racing[lanes]]
        self.race.review(self.aim[racing], self.record_before[racing])
        lanes = lanes[(self.aim[lanes] < len(self.elites)) & ~self.is_racing[lanes]]
        sites, before = self.aim[lanes], self.record_before[lanes]
        gain = self.elites.record[sites] - before
        paid = gain > np.where(self.elites.violated[sites], 0.005 * before, 0.1 * (1 - before))
        np.add.at(self.failures, sites[~paid], 1)

    def _restart(self, lanes: np.ndarray, rng: np.random.Generator) -> tuple[Batch, np.ndarray]:
        self.is_racing[lanes] = self.is_proportional[lanes] = False
        if not self.race.is_waiting.any():
            return self._restart_long(lanes, rng)
        climbs = self.race.draw(rng.binomial(len(lanes), _RACING_SHARE), rng)
        racing, others = np.split(lanes, [len(climbs.sites)])
        rest, aim = self._restart_long(others, rng)
        start = self._restart_short(racing, climbs)
        x = library(start.x).concatenate([start.x, rest.x])
        return Batch.of(x, Origin.FREE, np.append(start.seed, rest.seed)), np.append(climbs.sites, aim)

    def _restart_short(self, lanes: np.ndarray, climbs: Climbs) -> Batch:
        self.is_racing[lanes], self.length[lanes] = True, climbs.lengths
        self.is_proportional[lanes] = climbs.refines | (climbs.is_fresh & (climbs.rounds > 2))
        self.record_before[lanes] = self.elites.record[climbs.sites]
        self.first_step[lanes] = np.where(self.is_proportional[lanes], _FIRST_PROPORTIONAL_STEP, _FIRST_STEP)
        self.last_step[lanes] = np.where(climbs.rounds == 1, 2 * _LAST_STEP, _LAST_STEP)
        # A short climb is no attempt, so that every site still gets a long one in its turn.
        self.attempts[climbs.sites] -= 1
        start = self.elites.of(climbs.lenders, self.device)
        dark = np.where(self.space.is_pixel, self.space.low, self.space.starts().x[0])
        start.x[np.flatnonzero(climbs.is_fresh)] = beside(dark, start.x)
        return self.space.project(start)

    def _restart_long(self, lanes: np.ndarray, rng: np.random.Generator) -> tuple[Batch, np.ndarray]:
        elites, count = self.elites, len(lanes)
        aim = self._choose_aims(count, rng)
        site, is_hazard, attempts = np.minimum(aim, len(elites) - 1), aim >= len(elites), self.attempts[aim]

        start = elites.fresh_starts(site, rng, self.device)
        carries_on = rng.random(count) < np.where(attempts == 0, 1, _CARRY_ON_SHARE)
        at_site, at_hazard = np.flatnonzero(carries_on & ~is_hazard), np.flatnonzero(carries_on & is_hazard)
        hazards = aim[at_hazard] - len(elites)
        lenders = site[at_site]
        if self._revision > 1:
            lenders = np.where(rng.random(len(lenders)) < _CARRY_ON_SHARE, self.race.lenders(lenders, rng), lenders)
        start.put(at_site, elites.of(lenders, self.device))
        start.put(at_hazard, Batch.of(self.hazard_x[hazards], Origin.FREE, self.hazard_seed[hazards]))

        self.record_before[lanes] = elites.record[site]
        length = np.minimum(_FIRST_LENGTH * _LENGTHENING ** np.minimum(attempts, 20), _LONGEST)
        self.length[lanes] = np.where(is_hazard, _HAZARD_STEPS, length * rng.uniform(0.7, 1.3, count))
        # A run that starts from a site's best input refines it, with steps of any size from coarse to fine.
        polish = np.where(carries_on & (attempts > 0), _FINEST_POLISH ** rng.random(count) ** 2, 1)
        self.first_step[lanes], self.last_step[lanes] = _FIRST_STEP * polish, _LAST_STEP * polish
        if self._revision > 1:
            self.is_proportional[lanes] = (rng.random(count) < _PROPORTIONAL_SHARE) & ~is_hazard
        return self.space.project(start), aim

    def _choose_aims(self, count: int, rng: np.random.Generator) -> np.ndarray:
        elites, sites = self.elites, len(self.elites)
        attempts, failures = self.attempts[:sites], self.failures[:sites]

        # Every site gets one climb. After that, the open ones that came closest get more.
        hope = (elites.closeness() + 0.02) ** 1.5 / (1 + failures) * ~elites.violated
        untried = (
            (attempts == 0) * (elites.closeness() + 0.05) * np.where(elites.violated, 0.3 * elites.top_matters(), 1)
        )
        more_sites = untried if untried.any() else hope

        top = elites.limit_records()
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


def _newton_step(distance: np.ndarray, slope: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    """Step just far enough to land on a zero divisor; in every other lane further, to pass the zero of a root."""
    with np.errstate(all="ignore"):
        step = distance / slope * np.where(lanes % 2, 1.5, 1)
    return np.where(step > 0, np.minimum(step, _FIRST_STEP), _LAST_STEP)

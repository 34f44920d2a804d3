"""Multilevel splitting: a rare event's probability as a product of common ones, level by level of its importance.

A pilot run chooses the levels and the step sizes. Independent replicas then use those fixed levels, so each is an
unbiased estimate, and their spread is valid however correlated the points within one may be.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from neurofuzz.estimate.chains import MarkovChains, MetropolisKernel, Testing
from neurofuzz.estimate.intervals import REPLICAS

_SHARE_KEPT, _PILOT_STEPS, _PILOT_LEVELS, _CHAIN_STEPS = 0.2, 10, 32, 24
_MOST_NUMBERS = 2**23  # in the points that are held at once
_OVERRUN, FEWEST_PILOT_TESTS = 2, 1_500

Draw = Callable[[int], Testing[MarkovChains]]


@dataclass
class LevelSchedule:
    """The levels that a pilot run chose, with each one's conditional probability and step sizes."""

    levels: list[float] = field(default_factory=list)  # the last is infinity, if a violation was reached
    # For each level, the share of the previous level's points that reached it.
    shares: list[float] = field(default_factory=list)
    step_sizes: list[np.ndarray] = field(default_factory=list)  # on the way to each

    @property
    def is_complete(self) -> bool:
        return self.levels[-1:] == [np.inf]

    def add(self, level: float, share: float, step_sizes: np.ndarray) -> None:
        self.levels.append(level)
        self.shares.append(share)
        self.step_sizes.append(step_sizes)


def pilot(kernel: MetropolisKernel, draw: Draw, tests: int) -> Testing[LevelSchedule]:
    """Choose the levels by adaptive splitting, in about `tests` tests; on a long plateau, up to twice as many."""
    most = _MOST_NUMBERS // (kernel.blocks[-1].stop * _PILOT_STEPS)
    count = int(np.clip(tests // (_PILOT_LEVELS * _PILOT_STEPS), 12, max(most, 12)))
    kept = round(count * _PILOT_STEPS * _SHARE_KEPT)
    schedule, step_sizes = LevelSchedule(), np.full(len(kernel.blocks), 0.5)
    chains = best = yield from draw(count)
    seen, lowest = count, chains.importance[:, kernel.limit].min()
    hit: tuple[int, float, np.ndarray] | None = None
    for _ in range(_OVERRUN * tests // count - 1):
        if schedule.levels:
            step_sizes = yield from kernel.step(chains, schedule.levels[-1], step_sizes)
        else:
            chains = yield from draw(count)
        best = best + chains
        importance = best.importance[:, kernel.limit]
        best = best[np.argsort(-importance, kind="stable")[: 2 * kept]] if len(best) > 4 * kept else best
        importance = best.importance[:, kernel.limit]
        seen, lowest = seen + count, min(lowest, chains.importance[:, kernel.limit].min())
        if importance.max() == np.inf:
            hit = len(schedule.levels), float((importance == np.inf).sum() / seen), step_sizes
        above = np.sort(importance[importance > lowest])[-kept:]
        # On a plateau nothing is above the rest, and the chains wander on until something is.
        if seen < count * _PILOT_STEPS or not len(above):
            continue
        survivors = best[importance >= above[0]]
        schedule.add(float(above[0]), len(survivors) / seen, step_sizes)
        if schedule.is_complete:
            return schedule
        chains = survivors[kernel.rng.integers(len(survivors), size=count)]
        best, seen, lowest = chains[:0], 0, np.inf
    if hit:
        # The pilot met a violation but did not complete its levels, so end at the last level that met one.
        steps, share, step_sizes = hit
        schedule = LevelSchedule(schedule.levels[:steps], schedule.shares[:steps], schedule.step_sizes[:steps])
        schedule.add(np.inf, share, step_sizes)
    return schedule


def climb(
    kernel: MetropolisKernel, draw: Draw, schedule: LevelSchedule, tests: int, others: list[int]
) -> Testing[np.ndarray]:
    """Return (2, REPLICAS): estimates of P(this limit is violated), and of P(it is and none of `others` is)."""
    shares = np.clip(schedule.shares, 1e-4, 0.9)
    effort = np.sqrt((1 - shares) / shares)
    most = max(1, _MOST_NUMBERS // (REPLICAS * kernel.blocks[-1].stop))
    estimates, alive = np.ones((2, REPLICAS)), np.arange(REPLICAS)
    risen: MarkovChains | None = None
    counts = np.zeros((2, 0, 0))
    for stage, allowed in enumerate((tests / REPLICAS * effort / effort.sum()).astype(int).tolist()):
        if not allowed or not len(alive):
            return np.zeros((2, REPLICAS))
        count = int(np.clip(allowed // _CHAIN_STEPS, 1, most))
        starts = len(alive) * count if risen is None else risen[_resampled(counts[0], count, kernel.rng)]
        risen, rises = yield from _stage(kernel, draw, schedule, stage, starts, allowed // count, others)
        counts = rises.reshape(2, len(alive), count)
        estimates[:, alive] = estimates[0, alive] * counts.sum(2) / (allowed // count * count)
        survives = counts[0].any(1)
        alive, counts, risen = alive[survives], counts[:, survives], risen[survives.repeat(count)]
    return estimates


def _stage(
    kernel: MetropolisKernel,
    draw: Draw,
    schedule: LevelSchedule,
    stage: int,
    starts: MarkovChains | int,
    steps: int,
    others: list[int],
) -> Testing[tuple[MarkovChains, np.ndarray]]:
    """For each chain: a uniform choice of its points that reached the next level, and how many did.

    The second row of counts leaves out points that violate the `others`. The first stage draws afresh at each step.
    """
    counts = np.zeros((2, starts if isinstance(starts, int) else len(starts)))
    for step in range(steps):
        if isinstance(starts, int):
            chains = yield from draw(starts)
        else:
            chains = starts
            yield from kernel.step(chains, schedule.levels[stage - 1], schedule.step_sizes[stage])
        if not step:
            risen = chains[np.arange(len(chains))]
        has_risen = chains.importance[:, kernel.limit] >= schedule.levels[stage]
        counts += [has_risen, has_risen & (chains.importance[:, others] < np.inf).all(1)]
        risen.take_over(chains, has_risen & (kernel.rng.random(len(chains)) * counts[0] < 1))
    return risen, counts


def _resampled(counts: np.ndarray, wanted: int, rng: np.random.Generator) -> np.ndarray:
    """Resample each replica's chains systematically, in proportion to their counts."""
    totals = np.cumsum(counts.ravel())
    ends = totals[counts.shape[1] - 1 :: counts.shape[1]]
    marks = (np.arange(wanted) + rng.random((len(counts), 1))) / wanted * counts.sum(1, keepdims=True)
    return np.asarray(np.searchsorted(totals, (np.floor(marks) + (ends - counts.sum(1))[:, None]).ravel(), "right"))

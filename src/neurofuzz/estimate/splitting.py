"""Multilevel splitting: a rare event's probability as a product of common ones, level by level of its score.

A pilot chooses the levels and the strides. Independent replicas then climb that fixed ladder, so each is an
unbiased estimate, and their spread is honest however correlated the points within one may be.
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
class SplittingLevels:
    levels: list[float] = field(default_factory=list)  # the last is infinity, if a violation was reached
    shares: list[float] = field(default_factory=list)  # of the points at the level before that reached each
    strides: list[np.ndarray] = field(default_factory=list)  # on the way to each

    @property
    def is_complete(self) -> bool:
        return self.levels[-1:] == [np.inf]

    def add(self, level: float, share: float, strides: np.ndarray) -> None:
        self.levels.append(level)
        self.shares.append(share)
        self.strides.append(strides)


def pilot(walk: MetropolisKernel, draw: Draw, tests: int) -> Testing[SplittingLevels]:
    """Paced for this many tests. A long plateau may take it up to twice as many."""
    most = _MOST_NUMBERS // (walk.blocks[-1].stop * _PILOT_STEPS)
    count = int(np.clip(tests // (_PILOT_LEVELS * _PILOT_STEPS), 12, max(most, 12)))
    kept = round(count * _PILOT_STEPS * _SHARE_KEPT)
    ladder, strides = SplittingLevels(), np.full(len(walk.blocks), 0.5)
    chains = best = yield from draw(count)
    seen, lowest = count, chains.heights[:, walk.limit].min()
    hit: tuple[int, float, np.ndarray] | None = None
    for _ in range(_OVERRUN * tests // count - 1):
        if ladder.levels:
            strides = yield from walk.step(chains, ladder.levels[-1], strides)
        else:
            chains = yield from draw(count)
        best = best + chains
        heights = best.heights[:, walk.limit]
        best = best[np.argsort(-heights, kind="stable")[: 2 * kept]] if len(best) > 4 * kept else best
        heights = best.heights[:, walk.limit]
        seen, lowest = seen + count, min(lowest, chains.heights[:, walk.limit].min())
        if heights.max() == np.inf:
            hit = len(ladder.levels), float((heights == np.inf).sum() / seen), strides
        above = np.sort(heights[heights > lowest])[-kept:]
        # On a plateau nothing is above the rest, and the chains wander on until something is.
        if seen < count * _PILOT_STEPS or not len(above):
            continue
        survivors = best[heights >= above[0]]
        ladder.add(float(above[0]), len(survivors) / seen, strides)
        if ladder.is_complete:
            return ladder
        chains = survivors[walk.rng.integers(len(survivors), size=count)]
        best, seen, lowest = chains[:0], 0, np.inf
    if hit:
        # It met a violation but ran out, or lost the trail: the ladder ends there.
        steps, share, strides = hit
        ladder = SplittingLevels(ladder.levels[:steps], ladder.shares[:steps], ladder.strides[:steps])
        ladder.add(np.inf, share, strides)
    return ladder


def climb(
    walk: MetropolisKernel, draw: Draw, ladder: SplittingLevels, tests: int, others: list[int]
) -> Testing[np.ndarray]:
    """(2, REPLICAS): estimates of the violation's probability, and of that with none of the `others` violated."""
    shares = np.clip(ladder.shares, 1e-4, 0.9)
    effort = np.sqrt((1 - shares) / shares)
    most = max(1, _MOST_NUMBERS // (REPLICAS * walk.blocks[-1].stop))
    estimates, alive = np.ones((2, REPLICAS)), np.arange(REPLICAS)
    risen: MarkovChains | None = None
    counts = np.zeros((2, 0, 0))
    for stage, allowed in enumerate((tests / REPLICAS * effort / effort.sum()).astype(int).tolist()):
        if not allowed or not len(alive):
            return np.zeros((2, REPLICAS))
        count = int(np.clip(allowed // _CHAIN_STEPS, 1, most))
        starts = len(alive) * count if risen is None else risen[_resampled(counts[0], count, walk.rng)]
        risen, rises = yield from _stage(walk, draw, ladder, stage, starts, allowed // count, others)
        counts = rises.reshape(2, len(alive), count)
        estimates[:, alive] = estimates[0, alive] * counts.sum(2) / (allowed // count * count)
        survives = counts[0].any(1)
        alive, counts, risen = alive[survives], counts[:, survives], risen[survives.repeat(count)]
    return estimates


def _stage(
    walk: MetropolisKernel,
    draw: Draw,
    ladder: SplittingLevels,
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
            yield from walk.step(chains, ladder.levels[stage - 1], ladder.strides[stage])
        if not step:
            risen = chains[np.arange(len(chains))]
        has_risen = chains.heights[:, walk.limit] >= ladder.levels[stage]
        counts += [has_risen, has_risen & (chains.heights[:, others] < np.inf).all(1)]
        risen.take_over(chains, has_risen & (walk.rng.random(len(chains)) * counts[0] < 1))
    return risen, counts


def _resampled(counts: np.ndarray, wanted: int, rng: np.random.Generator) -> np.ndarray:
    """For each replica, this many of its chains, in proportion to their counts."""
    totals = np.cumsum(counts.ravel())
    ends = totals[counts.shape[1] - 1 :: counts.shape[1]]
    marks = (np.arange(wanted) + rng.random((len(counts), 1))) / wanted * counts.sum(1, keepdims=True)
    return np.searchsorted(totals, (np.floor(marks) + (ends - counts.sum(1))[:, None]).ravel(), "right")

"""Limits over their sites, and the one matrix of scores that holds every verdict of a batch."""

import copy
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from neurofuzz.arrays import Array, beside, cast, library
from neurofuzz.errors import InputError
from neurofuzz.limits import robustness, units
from neurofuzz.limits.device import Device
from neurofuzz.limits.endings import STEPS
from neurofuzz.limits.evaluation import ON_THE_BOUND, Evaluation
from neurofuzz.limits.tree import COMPARISONS, OF_SEED, Expression

FINITE, PHYSICAL = "finite", "physical"
BUILT_IN = (FINITE, PHYSICAL)
# Beside a model's outputs: which seed a test is from, and whether and how an isolated model failed on it.
SEED_INDEX, FAILED, TRACE = OF_SEED + "index", "model.failed", "model.trace"
COMPLETES = "completes"
EARLY_END = 5  # a value of FAILED, after those of a worker
JUST_OVER = float(np.nextafter(1.0, 2.0))


def violated(score: Array) -> Array:
    """A score is over 1 exactly where its limit is false, and NaN where NaN or infinity broke it."""
    return ~(score <= 1)


def severity(score: np.ndarray) -> np.ndarray:
    """Scores made sortable. NaN is just over the bound, and `finite`, which explains it, a little further."""
    ranked = np.where(np.isnan(score), JUST_OVER, score)
    finite, physical = (BUILT_IN.index(name) - len(BUILT_IN) for name in (FINITE, PHYSICAL))
    ranked[..., finite] = np.where(np.isnan(score[..., finite]), 1 + 1e-9, -np.inf)
    ranked[..., physical] = np.where(score[..., physical] > 1, score[..., physical], -np.inf)
    return ranked


@dataclass(frozen=True)
class Limit:
    """One condition that a model's outputs must keep. The built-in limits have no expression tree."""

    name: str
    text: str
    tree: Expression | None = None
    source: str = ""
    seeds: int = 0  # a limit that is tied to the seed has one site for each

    def __post_init__(self) -> None:
        if self.tree is not None and not self.tree.is_truth:
            raise InputError("a limit must state what holds. Add a comparison, as in: ... <= 6 mA")

    @property
    def is_built_in(self) -> bool:
        return self.name in BUILT_IN

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of its sites. Time is left out: a site's worst frame stands for it."""
        if self.tree is None or self.seeds:
            return (self.seeds,) if self.seeds else ()
        return self.tree.shape[1:] if self.tree.frame else self.tree.shape

    @property
    def sites(self) -> int:
        return math.prod(self.shape)

    @property
    def comparison(self) -> Expression | None:
        """The tree, if it is one value against one bound."""
        return self.tree if self.tree and self.tree.op in COMPARISONS else None

    @property
    def is_upper_bound(self) -> bool:
        return self.tree is not None and self.tree.op in ("<=", "<")

    @property
    def has_constant_ceiling(self) -> bool:
        """Whether it is a value under a positive bound that neither an input nor a seed changes."""
        node = self.comparison
        return node is not None and not node.args[1].sources and robustness.is_plain_ratio(Evaluation({}), node)

    def by_site(self, array: Any) -> Any:
        """(tests, *tree.shape) -> (tests, frames, sites). The worst frame stands for a site."""
        assert self.tree is not None
        return array.reshape(len(array), -1, 1 if self.seeds else self.sites)

    def worst_by_site(self, scores: Array) -> Array:
        """(tests, *tree.shape) -> (tests, sites)"""
        frames = self.by_site(scores)
        return library(frames).amax(frames, 1) if frames.shape[1] > 1 else frames.reshape(len(frames), -1)


class Limits:
    """A target's limits, with their sites laid side by side as columns. The built-in two come last."""

    def __init__(
        self,
        stated: Sequence[Limit],
        signals: Mapping[str, Expression],
        measured: Sequence[str],
        outputs: Sequence[str],
        device: Device | None = None,
        on_seeds: Mapping[str, Expression] | None = None,
        signed: Collection[str] = (),
    ) -> None:
        self.stated, self.signals, self.outputs = list(stated), dict(signals), list(outputs)
        self.device = device
        self.withheld: Collection[str] = ()  # the limits whose values and bounds are not to be shown
        self.on_seeds = dict(on_seeds or {})  # what each seed(...) stands for
        self.seed_tables: dict[str, np.ndarray] = {}  # their values, and the labels, seeds on axis 0
        self.measured = {name: signals[name] for name in measured}
        self.all = [
            *stated,
            Limit(FINITE, "no NaN or infinity in any output"),
            Limit(PHYSICAL, "no negative frequency or duration"),
        ]
        self.limit_of_site = np.repeat(np.arange(len(self.all)), [limit.sites for limit in self.all])
        self.starts = np.searchsorted(self.limit_of_site, np.arange(len(self.all)))
        self.columns = {
            limit.name: slice(int(start), int(start) + limit.sites)
            for limit, start in zip(self.all, self.starts, strict=True)
        }
        self.sites = len(self.limit_of_site)
        self.finite_site, self.physical_site = self.columns[FINITE].start, self.columns[PHYSICAL].start
        # Without the built-in ones: of an array by site, and of one by limit.
        self.stated_sites, self.stated_limits = slice(self.finite_site), slice(len(self.stated))
        is_timing = {name: node.unit.dimension in (units.DURATION, units.FREQUENCY) for name, node in signals.items()}
        self.timings = [node for name, node in self.measured.items() if is_timing[name]]
        # One that is computed from those, such as what a pulse leaves of its period, may rightly be negative.
        for name, node in signals.items():
            is_new = {*self.timings}.isdisjoint(node.walk()) and node.varies and not node.is_truth
            if is_timing[name] and is_new and name not in signed and not node.never_negative:
                self.timings.append(node)

    def scores(self, reading: Evaluation, tests: int) -> Array:
        """(tests, sites): over 1 where a limit is false, and NaN where NaN or infinity broke it."""
        xp = reading.xp
        scores = xp.empty((tests, self.sites), dtype=xp.float64, device=reading.device)
        for limit in self.stated:
            assert limit.tree is not None
            self._fill(scores, limit, limit.worst_by_site(_decided(reading, limit.tree)), reading, -np.inf)
        finite = [xp.isfinite(reading.arrays[name]).reshape(tests, -1).all(1) for name in self.outputs]
        scores[:, self.finite_site] = xp.where(xp.stack(finite).all(0), 0.0, np.nan)
        lowest = xp.nan_to_num(self._lowest_timing(reading), nan=1.0)
        scores[:, self.physical_site] = xp.where(lowest < 0, (1 - lowest).clip(JUST_OVER), 1 - lowest)
        return self._without_failures(scores, reading)

    def frame_scores(self, reading: Evaluation, limit: Limit, tests: int) -> np.ndarray:
        """(tests, frames): for a limit over time, the score of each frame's worst site."""
        assert limit.tree is not None
        return np.asarray(
            limit.by_site(np.broadcast_to(_decided(reading, limit.tree), (tests, *limit.tree.shape))).max(2)
        )

    def guides(self, reading: Evaluation, scores: Array) -> Array:
        """`scores`, with a slope given to limits that move in steps."""
        guides = cast(scores, np.float64) if self._stepped else scores
        for limit in self._stepped:
            self._fill(guides, limit, self._slope(reading, limit), reading, -np.inf)
        return self._without_failures(guides, reading)

    def slopes(self, reading: Evaluation, sites: np.ndarray) -> Any:
        """(tests,): each test's guide at its site, in the reading's own array library. All are of one limit."""
        index = self.limit_of_site[sites[0]]
        limit = self.all[index]
        guides = self._slope(reading, limit) if limit.tree else 1 - self._lowest_timing(reading)[:, None]
        return guides[np.arange(len(sites)), (sites - self.starts[index]) * (not limit.seeds)]

    def sides(self, reading: Evaluation, tests: int) -> np.ndarray:
        """(tests, 2, sites): each site's value and bound in SI units; NaN where a limit has no such pair."""
        sides = np.full((tests, 2, self.sites), np.nan)
        for limit in self.stated:
            if node := limit.comparison:
                worst = self.worst_frames(reading, limit, tests)[:, None]
                for side, array in enumerate(reading.operands(node)):
                    whole = limit.by_site(np.broadcast_to(array, (tests, *node.shape)))
                    self._fill(sides[:, side], limit, np.take_along_axis(whole, worst, 1)[:, 0], reading, np.nan)
        return sides

    def worst_frames(self, reading: Evaluation, limit: Limit, tests: int) -> np.ndarray:
        """(tests, sites): for a limit over time, the frame that stands for each site."""
        assert limit.tree is not None
        rank = np.nan_to_num(robustness.score(reading, limit.tree), nan=1e300).clip(-1e300, 1e300)
        rank = np.where(reading.value(limit.tree) == 1, np.minimum(rank, 1), np.maximum(rank, JUST_OVER))
        return np.asarray(limit.by_site(np.broadcast_to(rank, (tests, *limit.tree.shape))).argmax(1))

    @cached_property
    def calls(self) -> list[Expression]:
        """The expressions that call a Python function of the user's."""
        return [node for limit in self.stated if limit.tree for node in limit.tree.walk() if node.op == "call"]

    def of_seeds(self, seed: np.ndarray) -> dict[str, np.ndarray]:
        """What the limits need to know of each test's seed."""
        return {name: table[seed] for name, table in self.seed_tables.items()}

    @cached_property
    def seed_of_site(self) -> np.ndarray:
        """(sites,): the seed that each is tied to, or -1."""
        return np.concatenate([np.arange(each.seeds) if each.seeds else np.full(each.sites, -1) for each in self.all])

    @cached_property
    def movable(self) -> np.ndarray:
        """(sites,): whether a search has a score to climb there."""
        stated = [bool(limit.tree and limit.tree.varies and FAILED not in limit.tree.sources) for limit in self.stated]
        return np.array([*stated, False, bool(self.timings)])[self.limit_of_site]

    def leaving_out(self, sites: np.ndarray) -> "Limits":
        """The same limits, but a search has nothing to climb at these (sites,)."""
        narrowed = copy.copy(self)
        narrowed.movable = self.movable & ~sites
        return narrowed

    @cached_property
    def _stepped(self) -> list[Limit]:
        return [limit for limit in self.stated if limit.tree and robustness.has_steps(limit.tree)]

    def _slope(self, reading: Evaluation, limit: Limit) -> Any:
        assert limit.tree is not None
        return limit.worst_by_site(robustness.score(reading, limit.tree, smooth=True))

    def _fill(self, matrix: Array, limit: Limit, values: Array, reading: Evaluation, elsewhere: float) -> None:
        block = matrix[:, self.columns[limit.name]]
        block[:] = elsewhere if limit.seeds else values
        if limit.seeds:
            block[beside(np.arange(len(block)), block), reading.arrays[SEED_INDEX]] = values[:, 0]

    def _without_failures(self, scores: np.ndarray, reading: Evaluation) -> np.ndarray:
        """A test on which the model crashed has no outputs for the other limits to judge. An episode has its steps."""
        if FAILED in reading.arrays:
            others = np.arange(self.sites) != self.columns[COMPLETES].start
            is_empty = (reading.arrays[FAILED] > 0) & (reading.arrays.get(STEPS, 0) == 0)
            scores[np.ix_(is_empty, others)] = -np.inf
        return scores

    def _lowest_timing(self, reading: Evaluation) -> Any:
        """(tests,): the lowest frequency or duration in its own unit. A NaN is left to `finite`."""
        xp, lowest = reading.xp, reading.floats([np.inf if self.timings else 1.0])
        for node in self.timings:
            values = reading.value(node)
            least = reading.reduce("min", values, None)
            if xp.isnan(least).any():
                least = reading.reduce("min", xp.where(xp.isnan(values), np.inf, values), None)
            lowest = xp.minimum(lowest, least / node.unit.scale)
        return lowest


def _decided(reading: Evaluation, tree: Expression) -> Array:
    """The scores of a limit, each moved to the side of 1 that the exact evaluation gives."""
    xp, score = reading.xp, robustness.score(reading, tree)
    # A plain ratio that is a number, and nowhere near 1, says the same as the truth would.
    if robustness.is_plain_ratio(reading, tree) and _is_clear_of_one(score):
        return score
    truth = reading.value(tree)
    decided = xp.where(truth == 1, xp.fmin(score, reading.floats(1.0)), score.clip(JUST_OVER))
    return xp.where(xp.isnan(truth) | (decided == np.inf), np.nan, decided)


def _is_clear_of_one(score: Array) -> bool:
    below, above, highest = 1 - 2 * ON_THE_BOUND, 1 + 2 * ON_THE_BOUND, score.max()
    return bool(highest < below or (highest < np.inf and not ((score >= below) & (score <= above)).any()))

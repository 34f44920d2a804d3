"""Gathers, as a search runs, the evidence that the rule for a pass reads: for each limit, and for each patient."""

import math

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.bounds.goal import fixed_bound
from neurofuzz.checks.exhaustion import Exhaustion
from neurofuzz.checks.pass_rule import SAME, SearchEvidence
from neurofuzz.limits import robustness
from neurofuzz.limits.limit import Limit
from neurofuzz.space.batch import Batch
from neurofuzz.state import State, Stateful
from neurofuzz.store.summary import Guidance
from neurofuzz.target.batch_sizes import FEW_INPUTS
from neurofuzz.target.results import Results
from neurofuzz.target.target import Target

_BINS_A_DOUBLING, _BINS = 4, 128
# A score moves in steps if no other comes this near to the highest.
_WIDEST_GAP = 0.005
_SHARE_AT_A_CAP, _SHARE_AT_A_STEPPED_CAP = 0.25, 0.6  # of the sites
_FEWEST_GRADIENT_STEPS, _LEAST_GRADIENT_SHARE = 25, 0.5
_NEAR_THE_BOUND, _LEAST_RESTART_SHARE = 1e-4, 0.05


class StrengthRecord(Stateful):
    """The course of each stated limit's worst score. Arrays have the patients on axis 0, or one row without any.

    `is_guided` says whether the strategy steers by the scores, as the default one does.
    """

    saved = (
        "tests",
        "curve",
        "by_restart",
        "restart_tests",
        "typical",
        "runner_up",
        "site_highest",
        "steps",
        "exhaustion",
    )

    def __init__(self, target: Target, is_guided: bool) -> None:
        self.limits, self.cohort, self.is_guided = target.limits, target.space.cohort, is_guided
        space = target.space.for_patient(0) if self.cohort else target.space
        self.inputs, shape = int(np.count_nonzero(space.span)), (len(self.cohort or [0]), len(self.limits.stated))
        self.tests = np.zeros(shape[0], np.int64)
        self.curve = np.full((*shape, _BINS), -np.inf, np.float32)  # the highest score, by the logarithm of `tests`
        self.by_restart = np.full((2, shape[1]), -np.inf)
        self.restart_tests = 0
        self.typical, self.runner_up = np.full(shape[1], np.inf), np.full(shape[1], -np.inf)
        self.site_highest = np.full((shape[0], self.limits.stated_sites.stop), -np.inf, np.float32)
        self.steps = np.zeros((2, shape[1]), np.int64)  # aimed at each limit, and those of them that had a gradient
        self.exhaustion = Exhaustion(target)
        self._count_scale, self._count_offset = np.reshape([*map(_count_scaling, self.limits.stated)], (-1, 2)).T

    def add(self, batch: Batch, results: Results, is_restart: bool) -> None:
        """Record a batch. `is_restart` says that the search which started afresh made it."""
        rows = self.cohort.of(batch.x) if self.cohort else np.zeros(len(batch), np.int64)
        self.exhaustion.add(batch, rows)
        scores, highest = self._scores(results), self.curve.max((0, 2), initial=-np.inf)
        self.tests += np.bincount(rows, minlength=len(self.tests))
        if self.cohort:
            np.fmax.at(self.site_highest, rows, host(results.score[:, self.limits.stated_sites]).astype(np.float32))
            np.fmax.at(self.curve.transpose(0, 2, 1), (rows, _bin(self.tests[rows])), scores)
        else:
            self.site_highest[0] = np.fmax(self.site_highest[0], results.site_highest[self.limits.stated_sites])
            latest = self.curve[0, :, _bin(self.tests[0])]
            np.fmax(latest, scores.max(0), out=latest)
        self.by_restart[int(is_restart)] = np.fmax(self.by_restart[int(is_restart)], scores.max(0))
        self.restart_tests += len(batch) * is_restart
        middle = np.partition(scores, len(scores) // 2, 0)[len(scores) // 2]
        self.typical = np.minimum(self.typical, np.where(np.isfinite(middle), middle, np.inf))
        seen = np.vstack([scores, highest, self.runner_up])
        self.runner_up = np.where(seen < seen.max(0) - 1e-5, seen, -np.inf).max(0)
        if "aim" in results.extras:
            self._count_steps(host(results.extras["aim"]), host((results.extras["gradient"] != 0).any(1)))

    def evidence(self, index: int, patient: int = 0) -> SearchEvidence:
        """Return what is known of the stated limit with this index."""
        limit, tests, curve = self.limits.stated[index], int(self.tests[patient]), self.curve[patient, index]
        top, half = float(curve.max()), curve[: max(0, _bin(tests) - _BINS_A_DOUBLING)].max(initial=-np.inf)
        # A score that is no ratio has no natural zero, so it is measured from that of a typical input.
        is_ratio = limit.has_constant_ceiling or self._count_offset[index]
        zero = 0.0 if is_ratio else min(float(self.typical[index]), 1 - SAME)

        def share(score: float) -> float:
            return max(0.0, (float(score) - zero) / (1 - zero))

        gap = self.curve[:, index].max() - self.runner_up[index]
        is_stepped = bool(gap > _WIDEST_GAP or self._count_scale[index])
        # The restart ends at the first violation, and then soon says nothing of the main search.
        has_restarted = not self.cohort and self.restart_tests > _LEAST_RESTART_SHARE * tests
        return SearchEvidence(
            worst=share(top),
            halfway=share(half),
            restarts=tuple(map(share, self.by_restart[:, index])) if has_restarted else (),
            tests=tests,
            guidance=self.guidance(index),
            inputs=self.inputs,
            is_stepped=is_stepped,
            is_at_cap=self._is_at_cap(index, patient, is_stepped),
            is_exhaustive=self.exhaustion.is_complete(patient),
        )

    def _is_at_cap(self, index: int, patient: int, is_stepped: bool) -> bool:
        """Whether the worst score looks like a clamp's: it is exactly the bound, or many sites share it."""
        sites = self.site_highest[patient, self.limits.columns[self.limits.stated[index].name]]
        sharing = int((sites >= sites.max() - _NEAR_THE_BOUND * abs(sites.max())).sum())
        is_on_bound, is_shared = abs(sites.max() - 1) < _NEAR_THE_BOUND, sharing >= _SHARE_AT_A_CAP * len(sites)
        # A search without gradients stalls on any step of a quantised output, and one step may be the bound.
        if is_stepped and self.guidance(index) != "gradients" and self.inputs > FEW_INPUTS:
            is_on_bound, is_shared = is_on_bound and is_shared, sharing >= _SHARE_AT_A_STEPPED_CAP * len(sites)
        # Only a search that pushes each site shows a cap by taking many to the same value.
        return bool(is_on_bound or (self.is_guided and is_shared and sharing > 1))

    def has_margin(self, name: str) -> bool:
        """Whether this limit's score says how near a violation is. That of a crash, or of a yes or no, does not."""
        index = [*self.limits.columns].index(name)
        if index >= len(self.limits.stated) or not self.limits.movable[self.limits.starts[index]]:
            return False
        is_constant = self.runner_up[index] == -np.inf and self.curve[:, index].max() == 0
        return not (is_constant and _calls_python(self.limits.stated[index]))

    @property
    def is_exhaustive(self) -> bool:
        return all(map(self.exhaustion.is_complete, range(len(self.tests))))

    def guidance(self, index: int) -> Guidance:
        aimed, guided = self.steps[:, index]
        # The search spends few steps on a limit that is far from breaking, so the others' speak for it.
        if aimed < _FEWEST_GRADIENT_STEPS and not _calls_python(self.limits.stated[index]):
            aimed, guided = self.steps.sum(1)
        if guided >= max(_FEWEST_GRADIENT_STEPS, _LEAST_GRADIENT_SHARE * aimed):
            return "gradients"
        return "outputs" if self.is_guided else "none"

    def restore(self, state: State) -> None:
        if state:  # a format 1 checkpoint has none, and the record then begins at the resumption
            super().restore(state)

    def _scores(self, results: Results) -> np.ndarray:
        """(tests, limits): the highest smoothed score, which also shows how near a count is to its next step."""
        scores, xp = results.limit_scores[:, self.limits.stated_limits].copy(), results.reading.xp
        for index in np.flatnonzero(self._count_scale).tolist():
            guide = host(xp.amax(results.guide[:, self.limits.columns[self.limits.stated[index].name]], 1))
            scores[:, index] = guide * self._count_scale[index] + self._count_offset[index]
        # A stretch has no length until its threshold is crossed, however near the signal stays to it.
        for index, limit in enumerate(self.limits.stated):
            if limit.tree and "longest" in limit.tree.ops:
                level = robustness.held_level(results.reading, limit.tree)
                scores[:, index] = scores[:, index] if level is None else np.fmax(scores[:, index], host(level))
        return np.asarray(np.fmax(scores, -np.inf).clip(-1e30, 1), np.float32)

    def _count_steps(self, aim: np.ndarray, has_gradient: np.ndarray) -> None:
        is_stated = aim < self.limits.stated_sites.stop
        limit = self.limits.limit_of_site[aim[is_stated]]
        self.steps += [
            np.bincount(each, minlength=self.steps.shape[1]) for each in (limit, limit[has_gradient[is_stated]])
        ]


def _bin(tests: np.ndarray | int) -> np.ndarray:
    return np.asarray(np.minimum(_BINS_A_DOUBLING * np.log2(np.maximum(tests, 1)), _BINS - 1), np.int64)[()]


def _calls_python(limit: Limit) -> bool:
    return bool(limit.tree and "call" in limit.tree.ops)


def _count_scaling(limit: Limit) -> tuple[float, float]:
    """For a count under a fixed bound, the scale and offset that bring its smoothed score to 1 where it breaks."""
    node = limit.comparison
    if node is None or node.args[0].op != "count" or not robustness.has_steps(node):
        return 0, 0
    if (bounds := fixed_bound(node)) is None or (bound := float(bounds.min())) != bounds.max():
        return 0, 0
    if bound == 0 and node.op in ("<=", "=="):
        return 1, -1
    if bound > 0 and limit.is_upper_bound:
        return bound / (math.ceil(bound) if node.op == "<" else math.floor(bound) + 1), 0
    return 0, 0

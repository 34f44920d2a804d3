"""Scores how near a limit is to being violated. Searches maximise the score; it never decides a verdict.

A score passes 1 where the limit breaks. For `value <= bound` with a positive bound it is the ratio.
"""

import functools
import operator
from typing import Any

import numpy as np

from neurofuzz.limits import temporal
from neurofuzz.limits.evaluation import Evaluation, aligned
from neurofuzz.limits.tree import Expression

_TINY, _NEARLY = 1e-30, 0.01


def score(reading: Evaluation, node: Expression, smooth: bool = False) -> Any:
    """(tests, *node.shape). With `smooth`, counts get the slope that they lack."""
    with np.errstate(all="ignore"):
        if smooth and "indicator" in node.ops:
            reading = _Softened(reading.arrays, reading.xp, reading.device)
        return _score(reading, node, smooth, is_whole=True)


def is_plain_ratio(reading: Evaluation, node: Expression) -> bool:
    """Whether it is a value under a fixed, positive bound, which makes its score the one over the other."""
    if node.op not in ("<=", "<") or node.args[1].varies:
        return False
    return bool((reading.value(node.args[1]) > 0).all())


def has_steps(node: Expression) -> bool:
    """Whether the smooth score differs from the plain one."""
    return not node.ops.isdisjoint(("count", "indicator", "longest"))


class _Softened(Evaluation):
    """An evaluation in which a false comparison counts for a little, and more the nearer it is to true."""

    def _compute(self, node: Expression) -> Any:
        value = super()._compute(node)
        if node.op != "indicator":
            return value
        return value + (1 - value) * _NEARLY / (1 + abs(_gap_to_true(self, node.args[0])))


def _score(reading: Evaluation, node: Expression, smooth: bool, is_whole: bool = False) -> Any:
    xp = reading.xp
    if not node.varies and not is_whole:
        # What no input can change must not be the part of a limit that a search climbs.
        return reading.floats(xp.where(reading.value(node) == 1, -np.inf, np.inf))
    match node.op:
        case "and" | "or":
            left, right = (aligned(_score(reading, arg, smooth), node) for arg in node.args)
            return xp.maximum(left, right) if node.op == "and" else xp.minimum(left, right)
        case "not":
            return 2 - _score(reading, node.args[0], smooth)
        case "all" | "any":
            inner = _score(reading, node.args[0], smooth)
            return reading.reduce("max" if node.op == "all" else "min", inner, node.detail)
        case "always":
            beyond = -np.inf if node.detail.beyond else np.inf
            inner = reading.until_end(node.args[0], _score(reading, node.args[0], smooth), beyond)
            return reading.held(node, temporal.looking_ahead(inner, node.detail.frames, xp.maximum, beyond, xp))
        case "index":
            return _score(reading, node.args[0], smooth)[(slice(None), *node.detail)]
        case "reshape":
            inner = _score(reading, node.args[0], smooth)
            return inner.reshape(len(inner), *node.shape)
        case "source" | "call":
            return 2 - 2 * reading.value(node)
    value, bound = reading.operands(node)
    if node.args[0].op in ("argmax", "argmin") and node.op in ("==", "!=") and not node.shape:
        lead = _lead_of_rivals(reading, node.args[0], bound)
        return 1 + lead if node.op == "==" else 1 - lead
    if smooth:
        value = value + _unfinished_counts(reading, node, bound) + _unfinished_stretch(reading, node, bound)
    return _comparison_score(reading, node, value, bound, is_whole)


def _comparison_score(reading: Evaluation, node: Expression, value: Any, bound: Any, is_whole: bool) -> Any:
    xp, fixed = reading.xp, not node.args[1].varies
    upper = node.op in ("<=", "<")
    if is_plain_ratio(reading, node):
        return value / bound
    scale = xp.where(bound != 0, abs(bound), node.unit.scale) if fixed else node.unit.scale
    excess = (value - bound) / scale
    # Parts of a compound limit are weighed against each other, and a ratio of two outputs would distort that.
    if upper and is_whole:
        has_ratio = (bound > 0) & (value >= 0)
        return xp.where(has_ratio, value / xp.where(has_ratio, bound, 1.0), 1 + excess)
    if node.op in ("==", "!="):
        return 1 + abs(excess) * (1 if node.op == "==" else -1)
    return 1 + excess if upper else 1 - excess


def _lead_of_rivals(reading: Evaluation, choice: Expression, label: Any) -> Any:
    """How far the best other element is ahead of the one at `label`."""
    xp, values = reading.xp, reading.value(choice.args[0])
    values = values.reshape(len(values), -1)
    # Probabilities saturate, and their logarithms don't.
    are_probabilities = ((values >= 0).all(1) & (abs(values.sum(1) - 1) < 0.02))[:, None]
    values = xp.where(are_probabilities, xp.log(abs(values) + 1e-45), values) * (1 if choice.op == "argmax" else -1)
    chosen = reading.floats(np.arange(values.shape[1])) == label[:, None]
    return xp.amax(xp.where(chosen, -np.inf, values), 1) - xp.where(chosen, values, 0.0).sum(1)


def _unfinished_counts(reading: Evaluation, node: Expression, bound: Any) -> Any:
    """A fraction that says how close the count on the left of `node` is to its next step."""
    if "count" not in node.ops:
        return 0.0
    counts = [inner for inner in node.args[0].walk(through_truths=False) if inner.op == "count"]
    if len(counts) != 1 or counts[0].shape != node.shape:
        return 0.0
    xp, (count,) = reading.xp, counts
    rising = node.op not in (">=", ">")
    gap = _gap_to_true(reading, count.args[0]) * (1 if rising else -1)
    gap = gap.reshape(len(gap), -1) if count.detail is None else xp.moveaxis(gap, count.detail + 1, -1)
    gap = np.sort(gap, -1) if xp is np else gap.sort(-1).values
    direct = count is node.args[0]
    next_up = _next_up(reading, gap, bound if rising and direct else None)
    remaining = xp.where(next_up, gap, 0.0).sum(-1) / reading.floats(next_up.sum(-1)).clip(1)
    step = 1.0 if direct else abs(bound) / count.args[0].size
    return step / (1 + remaining) * (1 if rising else -1)


def _unfinished_stretch(reading: Evaluation, node: Expression, bound: Any) -> Any:
    """For `longest(...) <= bound`: up to one frame, and more the nearer some stretch over the bound is to true."""
    if not _bounds_a_stretch(node):
        return 0.0
    (truth,), seconds, frames = node.args[0].args, node.args[0].args[0].frame or 0, _frames_to_break(node, bound)
    shortfall = reading.until_end(truth, (_score(reading, truth, smooth=True) - 1).clip(0, 1e3), 1e3)
    least = reading.reduce("min", temporal.over_windows(shortfall, frames, operator.add), 0)
    return aligned((1 - _NEARLY) * seconds / (1 + least), node)


def held_level(reading: Evaluation, limit: Expression) -> Any | None:
    """(tests,): how near each `longest(x > level) <= bound` in a limit is to breaking, by level and not by duration.

    It is the highest share of the level that x keeps for longer than the bound. None if the limit has no such part.
    """
    shares = []
    for node in filter(_bounds_a_stretch, limit.walk()):
        truth, frames = node.args[0].args[0], _frames_to_break(node, reading.value(node.args[1]))
        share = reading.until_end(truth, 2 - score(reading, truth), -np.inf)
        shares.append(reading.reduce("max", temporal.over_windows(share, frames, reading.xp.minimum), None))
    return functools.reduce(reading.xp.maximum, shares) if shares else None


def _bounds_a_stretch(node: Expression) -> bool:
    return node.op in ("<=", "<") and node.args[0].op == "longest" and not node.args[1].varies


def _frames_to_break(node: Expression, bound: Any) -> int:
    truth = node.args[0].args[0]
    return int(np.clip(float(bound.min()) / (truth.frame or 0) + 1 + 1e-6, 1, truth.shape[0]))


def _next_up(reading: Evaluation, gap: Any, bound: Any) -> Any:
    """Of sorted gaps, the nearest few, which alone matter: all that are needed to pass a bound, and some beyond."""
    wanted = reading.floats((gap < 0).sum(-1)) * 1.1 + 2
    wanted = wanted if bound is None else reading.xp.maximum(wanted, bound + 1)
    return (gap >= 0) & (reading.floats(np.arange(gap.shape[-1])) < wanted[..., None])


def count_weights(reading: Evaluation, node: Expression) -> np.ndarray:
    """For one `count(x > threshold) <= bound`: its smooth score's slope in x, up to a positive factor."""
    truth = node.args[0].args[0]
    gap = _gap_to_true(reading, truth).reshape(-1, truth.size)
    order, is_next = gap.argsort(1, kind="stable"), np.empty(gap.shape, bool)
    rows = np.arange(len(gap))[:, None]
    is_next[rows, order] = _next_up(reading, gap[rows, order], reading.value(node.args[1]))
    value, threshold = reading.operands(truth)
    side = -1 if truth.op in ("<=", "<") else 1
    return np.asarray(is_next.reshape(-1, *truth.shape) * side / (value + _TINY * threshold))


def is_threshold(reading: Evaluation, truth: Expression) -> bool:
    """Whether it compares a magnitude with a fixed, positive value."""
    if truth.op not in ("<=", "<", ">=", ">") or not truth.args[0].never_negative or truth.args[1].varies:
        return False
    return bool((reading.value(truth.args[1]) > 0).all())


def _gap_to_true(reading: Evaluation, truth: Expression) -> Any:
    """Positive while `truth` is false. In logs for magnitudes, which can be many orders too small."""
    if is_threshold(reading, truth):
        value, bound = reading.operands(truth)
        gap = reading.xp.log(value / bound + _TINY)
        return gap if truth.op in ("<=", "<") else -gap
    return _score(reading, truth, smooth=True).clip(-1e30, 1e30) - 1

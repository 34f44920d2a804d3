"""Domain clipping: cuts off the parts of a box in which the linear bounds already show that a limit holds."""

import numpy as np

from neurofuzz.bounds.goal import Goal
from neurofuzz.bounds.nodes.base import Interval
from neurofuzz.bounds.precision import OWN_ERROR
from neurofuzz.bounds.propagation import LinearBounds

_ROUNDS = 3


def clip_domain(
    goal: Goal, whole: Interval, highest: np.ndarray, gap: np.ndarray, lines: LinearBounds
) -> tuple[np.ndarray, np.ndarray]:
    """A box around all that may break the limit in each box; where nothing may, low is above high.

    The last three arguments are as `Goal.highest` gives them.
    """
    low, high, is_open = whole.low, whole.high, ~(goal.gap_excess(highest) <= 0)
    is_usable = np.isfinite(lines.level) & np.isfinite(lines.slopes).all(1)
    box, gap, slopes, level = lines.box[is_usable], gap[is_usable], lines.slopes[is_usable], lines.level[is_usable]
    for _ in range(_ROUNDS):
        # Upper ends are kept negated, so that a maximum intersects two boxes and a minimum joins them.
        ends = np.where(is_open[..., None], np.hstack([low, -high])[:, None], np.inf)
        ends[box, gap] = _where_not_negative(slopes, level, low[box], high[box])
        for gate in goal.gates:
            parts = ends[:, gate.parts]
            ends = np.concatenate([ends, _emptied(parts.min(2) if gate.needs_all else parts.max(2))], 1)
        low, negated = np.split(ends[:, -goal.sites :].min(1), 2, 1)
        high = -negated
    # A NaN breaks the limit wherever it is.
    is_spared = (np.isnan(highest).any(1) | whole.is_undefined.any(1))[:, None]
    return np.where(is_spared, whole.low, low), np.where(is_spared, whole.high, high)


def _where_not_negative(slopes: np.ndarray, level: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    best = np.where(slopes > 0, high, low)
    with np.errstate(all="ignore"):
        terms = slopes * best
        spare = level + terms.sum(1) + OWN_ERROR * (abs(level) + abs(terms).sum(1))
        edge = best - spare[:, None] / slopes * (1 + OWN_ERROR)
        edge -= np.sign(slopes) * OWN_ERROR * abs(best)
        ends = np.hstack(
            [np.fmax(low, np.where(slopes > 0, edge, low)), -np.fmin(high, np.where(slopes < 0, edge, high))]
        )
    return np.where((spare < 0)[:, None], np.inf, ends)


def _emptied(ends: np.ndarray) -> np.ndarray:
    low, negated = np.split(ends, 2, -1)
    return np.where((low > -negated).any(-1, keepdims=True), np.inf, ends)

"""The branching heuristic: which input to halve a box along. Nothing here bears on soundness."""

import numpy as np

from neurofuzz.bounds.goal import Goal
from neurofuzz.bounds.nodes.base import BoundNode
from neurofuzz.bounds.propagation import BoundPropagation, LinearBounds

_ROUNDS = 12
# Halving along a steep input gains little unless it also tightens the relaxations.
_WORTH_OF_SLOPE = 1e-3


def critical(goal: Goal, highest: np.ndarray) -> np.ndarray:
    """Mark the comparisons ("gaps") that keep each box's worst site open: (boxes, gaps). Proving any one helps."""
    values = np.nan_to_num(goal.gap_excess(highest), nan=np.inf)
    chosen = []
    for gate in goal.gates:
        parts = values[:, gate.parts]
        chosen.append(parts.argmax(2) if gate.needs_all else parts.argmin(2))
        values = np.hstack([values, np.take_along_axis(parts, chosen[-1][..., None], 2)[..., 0]])
    boxes, end = np.arange(len(values)), values.shape[1]
    wanted = np.zeros(values.shape, bool)
    wanted[boxes, end - goal.sites + values[:, -goal.sites :].argmax(1)] = True
    for gate, choice in zip(goal.gates[::-1], chosen[::-1], strict=True):
        end -= len(gate.parts)
        box, row = np.nonzero(wanted[:, end : end + len(gate.parts)])
        if gate.needs_all:
            wanted[box, gate.parts[row, choice[box, row]]] = True
        else:
            wanted[box[:, None], gate.parts[row]] = True
    return wanted[:, :end]


def blend(among: np.ndarray, gap: np.ndarray, lines: LinearBounds, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Find weights, (boxes, gaps), on the gaps `among` these, that minimise the mean of their linear upper bounds."""
    slopes, level = np.zeros((*among.shape, low.shape[1])), np.zeros(among.shape)
    slopes[lines.box, gap] = lines.slopes * (high - low)[lines.box] / 2
    level[lines.box, gap] = lines.level + (lines.slopes * (high + low)[lines.box] / 2).sum(1)
    alone = np.where(among, level + abs(slopes).sum(2), np.inf)
    boxes = np.arange(len(among))
    weights = np.zeros(among.shape)
    weights[boxes, alone.argmin(1)] = 1
    shares = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7])
    for _ in range(_ROUNDS):
        # Towards the gap that is lowest where the present mean is highest.
        mean_slopes, mean_level = np.einsum("bg,bgd->bd", weights, slopes), (weights * level).sum(1)
        other = np.where(among, level + np.einsum("bgd,bd->bg", slopes, np.sign(mean_slopes)), np.inf).argmin(1)
        tried = mean_slopes[:, None] + shares[:, None] * (slopes[boxes, other] - mean_slopes)[:, None]
        share = shares[(abs(tried).sum(2) + shares * (level[boxes, other] - mean_level)[:, None]).argmin(1)]
        weights *= 1 - share[:, None]
        weights[boxes, other] += share
    return weights


def gains(goal: Goal, bounds: BoundPropagation, box: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(box, inputs) each: the slopes of the weighted gaps, and what halving each input should gain.

    Each relaxed element costs the bound something, which is shared among the inputs by how far they move it.
    """
    width = bounds.box.high - bounds.box.low
    slopes, gained, losses = np.zeros_like(width[box]), np.zeros_like(width), dict[BoundNode, np.ndarray]()
    if len(box) and bounds.can_afford(goal.gaps, len(box)):
        slopes, _ = bounds.carry_back(goal.gaps, box, weights, losses)
    for node, loss in losses.items():
        of_box, element, pulls = bounds.input_sensitivities[node]
        by_box = np.zeros((len(width), node.size))
        by_box[box] = loss
        shares = (pulls * width[of_box]) ** 2
        shares *= np.nan_to_num(by_box[of_box, element] / shares.sum(1))[:, None]
        holders, starts = np.unique(of_box, return_index=True)
        if len(holders):
            gained[holders] += np.add.reduceat(shares, starts)
    return slopes, gained[box] + _WORTH_OF_SLOPE * abs(slopes) * width[box]

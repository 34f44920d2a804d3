"""Each node of one box as a single linear function, give or take an error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neurofuzz.bounds.nodes.affine import Add, ConstantScale
from neurofuzz.bounds.nodes.base import BoundNode, Interval, Linear, Relaxation
from neurofuzz.bounds.nodes.indexing import Gather
from neurofuzz.bounds.nodes.maxima import Max
from neurofuzz.bounds.nodes.piecewise_linear import Clamp, PiecewiseLinear
from neurofuzz.bounds.precision import JUDGE, OWN_ERROR

Intervals = Mapping[BoundNode, Interval]
_LONGEST_MAX = 16


@dataclass(frozen=True)
class Linearisation:
    """A node is within `error` of sum(slopes * operands) + offset. A linear node has its own map for the slopes."""

    operands: Sequence[BoundNode]
    slopes: Sequence[np.ndarray]
    offset: np.ndarray
    error: np.ndarray


def of_linear(node: Linear, own: Interval) -> Linearisation:
    zero = np.zeros(node.size)
    offset, error = zero if node.offset is None else node.offset, zero if own.error is None else own.error[0]
    return Linearisation(node.operands, (), offset, error + OWN_ERROR * own.magnitude[0])


def of_relaxation(node: BoundNode, relaxation: Relaxation, intervals: Intervals) -> Linearisation:
    """Follows the lower line, and raises the upper one until it is parallel."""
    low, high = relaxation.low[0], relaxation.high[0]
    for operand, under, over in zip(node.operands, relaxation.under, relaxation.over, strict=False):
        if under is not over:
            x, turn = intervals[operand], over - under
            rise = np.maximum(turn * x.low, turn * x.high) + OWN_ERROR * abs(turn) * x.magnitude
            high = high + rise.reshape(node.size, -1).sum(1)
    error = (high - low) / 2 + OWN_ERROR * (abs(low) + abs(high))
    return Linearisation(node.operands, [each[0] for each in relaxation.under], (low + high) / 2, error)


def around_units(node: PiecewiseLinear, units: np.ndarray, own: Interval, x: Interval) -> Linearisation:
    """At `units` it is the left piece, to which the caller adds the bend times a ReLU. Elsewhere it is the chord."""
    at, bend = np.broadcast_to(node.at, node.size), np.subtract(node.right, node.left)
    before, after = np.maximum(at - x.low[0], 0), np.maximum(x.high[0] - at, 0)
    share = after / np.where(before + after == 0, 1, before + after)
    share[units] = 0
    slope, half = node.left + bend * share, bend * before * share / 2
    size = (x.magnitude[0] + abs(at)) * (1 + np.abs(node.left) + np.abs(node.right))
    error = np.ravel(node.rounding_error(own)) + OWN_ERROR * size + abs(half)
    return Linearisation(node.operands, [slope], at * (1 - slope) + half, error)


def with_maxima_as_relus(nodes: Sequence[BoundNode]) -> tuple[list[BoundNode], dict[BoundNode, BoundNode]]:
    """The nodes with a stand-in before each short maximum, by max(a, b) = a + relu(b - a), and those stand-ins."""
    ordered: list[BoundNode] = []
    stand_ins: dict[BoundNode, BoundNode] = {}

    def add(node: BoundNode) -> BoundNode:
        if isinstance(node, Max) and 1 < node.length <= _LONGEST_MAX:
            halves = np.array_split(np.arange(node.operands[0].size).reshape(node.size, -1), 2, 1)
            parts = [(add(Gather(node.operands[0], half)), half.shape[1]) for half in halves]
            a, b = (part if length == 1 else add(Max(part, length)) for part, length in parts)
            lead = add(Add(b, add(ConstantScale(a, np.array(-1.0), JUDGE)), JUDGE))
            stand_ins[node] = add(Add(a, add(Clamp(lead, np.zeros(1), is_floor=True)), JUDGE))
        ordered.append(node)
        return node

    for node in nodes:
        add(node)
    return ordered, stand_ins


def through_stand_in(node: BoundNode, stand_in: BoundNode, intervals: Intervals) -> Linearisation:
    error = OWN_ERROR * intervals[node.operands[0]].magnitude.reshape(node.size, -1).sum(1)
    return Linearisation([stand_in], [np.ones(node.size)], np.zeros(node.size), error)

"""The largest factor on a stimulus's currents at which it keeps its limits."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neurofuzz.limits import units
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.limit import Limit, Limits
from neurofuzz.limits.tree import Expression

# Gains are sought between these, in halving steps of their logarithm.
_LEAST_GAIN, _MOST_GAIN, _HALVINGS = 1e-9, 1e9, 28
_LINEAR = {"abs", "negate", "index", "reshape", "transpose", "mix", "window", "sum", "mean", "max", "min"}


def gain_nodes(limits: Limits) -> set[Expression]:
    """What a gain multiplies: the model's currents, charges, voltages and multiples of threshold, each once."""
    emitted = {
        # A limit may read the signed value under a magnitude.
        node.args[0] if node.op == "abs" else node
        for node in limits.signals.values()
        if node.unit.dimension in units.MAGNITUDES and not node.is_truth and node.sources.intersection(limits.outputs)
    }
    return {node for node in emitted if emitted.isdisjoint({*node.walk()} - {node})}


class _Amplified(Evaluation):
    """An evaluation in which each test's currents are multiplied by a gain of its own."""

    def __init__(self, arrays: Mapping[str, np.ndarray], nodes: set[Expression], gain: np.ndarray) -> None:
        super().__init__(arrays)
        self._nodes, self._gain = nodes, gain

    def _compute(self, node: Expression) -> Any:
        value = super()._compute(node)
        return value * self._gain.reshape(-1, *(1,) * len(node.shape)) if node in self._nodes else value


def holds_at(limits: Limits, limit: Limit, arrays: Mapping[str, np.ndarray], gain: np.ndarray) -> np.ndarray:
    """(tests,): whether each test keeps a stated limit at its gain. `arrays` are its inputs and outputs by name."""
    assert limit.tree is not None
    truth = _Amplified(arrays, gain_nodes(limits), gain).value(limit.tree)
    return np.broadcast_to((truth == 1).reshape(len(truth), -1).all(1), len(gain))


def largest_gains(limits: Limits, limit: Limit, arrays: Mapping[str, np.ndarray], tests: int) -> np.ndarray:
    """(tests,): the largest gain at which each keeps a stated limit.

    It is infinite where no gain breaks the limit, and NaN where no lower gain mends it. The search starts from 1, so a
    limit that also has a floor gives the end of the range of gains that is nearest to today's.
    """
    assert limit.tree is not None
    now = holds_at(limits, limit, arrays, np.ones(tests))
    if gain_nodes(limits).isdisjoint(limit.tree.walk()):
        return np.where(now, np.inf, np.nan)
    low, high = np.where(now, 1, _LEAST_GAIN), np.where(now, _MOST_GAIN, 1)
    is_unbounded = now & holds_at(limits, limit, arrays, high)
    for _ in range(_HALVINGS):
        holds = holds_at(limits, limit, arrays, middle := np.sqrt(low * high))
        low, high = np.where(holds, middle, low), np.where(holds, high, middle)
    low = np.where(low == _LEAST_GAIN, 0, low)
    return np.where(is_unbounded, np.inf, np.where(holds_at(limits, limit, arrays, low), low, np.nan))


def degree(node: Expression, nodes: set[Expression]) -> float | None:
    """The power k such that a gain g multiplies this value by g^k, or None if it does anything else to it."""
    if node in nodes or nodes.isdisjoint(node.walk()):
        return float(node in nodes)
    degrees = [degree(arg, nodes) for arg in node.args]
    known = [each for each in degrees if each is not None]
    if len(known) < len(degrees):
        return None
    if node.op in ("*", "/"):
        return known[0] + known[1] * (1 if node.op == "*" else -1)
    if node.op == "^" and node.args[1].op == "constant" and not node.args[1].shape:
        return known[0] * float(node.args[1].detail)
    return known[0] if node.op in _LINEAR | {"+", "-", "maximum", "minimum"} and len({*known}) == 1 else None


def is_kept_by_lower_gains(truth: Expression, nodes: set[Expression]) -> bool:
    """Whether it is a ceiling on a current, or on how many are over a threshold, which a lower gain must keep."""

    def only_rises(node: Expression) -> bool:
        return node.never_negative and (degree(node, nodes) or 0) > 0

    def is_fixed(node: Expression) -> bool:
        return degree(node, nodes) == 0

    if truth.op not in ("<=", "<") or not is_fixed(truth.args[1]):
        return False
    if truth.args[0].op != "count" or (counted := truth.args[0].args[0]).op not in ("<=", "<", ">=", ">"):
        return (degree(truth.args[0], nodes) or 0) > 0 and truth.args[1].never_negative and truth.op == "<="
    greater, lesser = counted.args if counted.op in (">=", ">") else counted.args[::-1]
    return only_rises(greater) and is_fixed(lesser)

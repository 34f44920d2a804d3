"""Evaluates limit expressions exactly. This decides verdicts.

A truth is read as 1, 0 or NaN, so that a NaN anywhere inside a limit reaches its top.
Arrays are (tests, *node.shape); a constant's first axis is 1.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from neurofuzz.limits import temporal
from neurofuzz.limits.endings import STEPS, Endings
from neurofuzz.limits.tree import COMPARISONS, EXACT, REDUCTIONS, Expression, mixed

ON_THE_BOUND = 1e-6
# Only so that 20 uA and 0.02 mA, which differ in their last bit, are equal.
_CONVERSION_ERROR = 1e-12

_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "negate": operator.neg,
    "not": lambda truth: 1 - truth,
    "indicator": operator.pos,
}
_LIBRARY_NAMES = {"and": "minimum", "or": "maximum", "count": "sum"}
_LIBRARY_NAMES |= {"max": "amax", "any": "amax", "min": "amin", "all": "amin"}


class Evaluation:
    """The values of nodes for one batch. `xp` is NumPy, or PyTorch where a gradient is wanted."""

    def __init__(self, arrays: Mapping[str, Any], xp: Any = np, device: Any = "cpu") -> None:
        self.arrays, self.xp, self.device = arrays, xp, device
        self._values: dict[Expression, Any] = {}
        self._endings = Endings(arrays[STEPS]) if STEPS in arrays else None

    def value(self, node: Expression) -> Any:
        if node not in self._values:
            with np.errstate(all="ignore"):
                self._values[node] = self.held(node, self._compute(node))
        return self._values[node]

    def held(self, node: Expression, array: Any) -> Any:
        """Where episodes ended early, repeat the last real frame of this node's `array` up to the end."""
        return self._endings.held(node, array) if self._endings else array

    def until_end(self, node: Expression, array: Any, after: float) -> Any:
        """Where episodes ended early, put `after` in the frames of this node's `array` that follow the end."""
        return self._endings.filled(node, array, after) if self._endings and node.frame else array

    def supposing(self, node: Expression, value: Any) -> "Evaluation":
        """An evaluation of the same batch in which `node` has the given value."""
        other = Evaluation(self.arrays, self.xp, self.device)
        other._values[node] = value
        return other

    def operands(self, node: Expression) -> list[Any]:
        return [aligned(self.value(arg), node) for arg in node.args]

    def by_test(self, nodes: Sequence[Expression]) -> list[Any]:
        """The nodes' values, with a constant repeated for each test."""
        values = [self.value(node) for node in nodes]
        return [self.xp.broadcast_to(each, (max(map(len, values)), *each.shape[1:])) for each in values]

    def floats(self, array: Any) -> Any:
        if self.xp is np:
            return np.asarray(array, np.float64)
        return self.xp.as_tensor(array, dtype=self.xp.float64, device=self.device)

    def reduce(self, op: str, array: Any, axis: int | None) -> Any:
        function = getattr(self.xp, _LIBRARY_NAMES.get(op, op))
        if axis is None:
            return function(array.reshape(len(array), -1), 1)
        return function(array, axis + 1)

    def _compute(self, node: Expression) -> Any:
        op, xp = node.op, self.xp
        if op == "constant":
            return self.floats(np.asarray(node.detail)[None])
        if op == "source":
            return self.floats(self.arrays[node.detail])
        if op == "call":
            if node.detail.function is None:
                return self.floats(self.arrays[node.detail.key])
            call = node.detail.values if xp is np else node.detail.with_gradient
            return call(self.by_test(node.args), node.shape, node.is_truth)
        if op == "index":
            return self.value(node.args[0])[(slice(None), *node.detail)]
        if op in ("reshape", "transpose", "mix", "window"):
            return self._rearrange(node, self.value(node.args[0]))
        if op == "always":
            truth = self.until_end(node.args[0], self.value(node.args[0]), node.detail.beyond)
            return temporal.looking_ahead(truth, node.detail.frames, xp.minimum, node.detail.beyond, xp)
        if op == "longest":
            truth = self.until_end(node.args[0], self.value(node.args[0]), 0)
            return temporal.longest_run(truth, xp) * node.args[0].frame
        if op in ("sum", "count", "mean") and self._endings and node.args[0].frame and not node.frame:
            total = self.reduce("sum", self.until_end(node.args[0], self.value(node.args[0]), 0), node.detail)
            return (total.T / self._endings.length(node.args[0])).T if op == "mean" else total
        if op in REDUCTIONS:
            array = self.value(node.args[0])
            result = self.floats(self.reduce(op, array, node.detail))
            if op in ("argmax", "argmin"):
                return self._spoilt_by(result, self.reduce("max", array, node.detail))
            return result
        operands = self.operands(node)
        if op in COMPARISONS:
            return self._spoilt_by(self.floats(self._compare(node, *operands)), *operands)
        if op == "where":
            return self._spoilt_by(xp.where(operands[0] == 1, operands[1], operands[2]), *operands)
        if op == "^":
            return self._spoilt_by(operands[0] ** operands[1], *operands)
        if op == "abs" and xp is not np:
            # torch gives abs no slope at zero, which is where a silent electrode sits.
            return operands[0] * self.floats(1.0).copysign(operands[0].detach() + 0.0)
        return (_OPERATORS.get(op) or getattr(xp, _LIBRARY_NAMES.get(op, op)))(*operands)

    def _rearrange(self, node: Expression, array: Any) -> Any:
        if node.op == "reshape":
            return array.reshape(len(array), *node.shape)
        if node.op == "transpose":
            axes = tuple(range(1, array.ndim))
            return self.xp.moveaxis(array, tuple(axis + 1 for axis in node.detail), axes)
        if node.op == "mix" and self.xp is np:
            return mixed(array, node.detail)
        if node.op == "mix":
            results, elements = (self.xp.as_tensor(each, device=self.device).long() for each in node.detail.nonzero())
            return array.new_zeros((len(array), *node.shape)).index_add(-1, results, array[..., elements])
        return temporal.over_windows(self.until_end(node.args[0], array, 0), node.detail, operator.add)

    def _spoilt_by(self, result: Any, *arrays: Any) -> Any:
        for array in arrays:
            if (undefined := self.xp.isnan(array)).any():
                result = self.xp.where(undefined, np.nan, result)
        return result

    def _compare(self, node: Expression, value: Any, bound: Any) -> Any:
        op = node.op
        slack = self.xp.where(self.xp.isfinite(bound), abs(bound) * tolerance(node), 0.0)
        match op:
            case "<=":
                return value <= bound + slack
            case ">=":
                return value >= bound - slack
            case "<":
                return value < bound - slack
            case ">":
                return value > bound + slack
        equal = (value <= bound + slack) & (value >= bound - slack)
        return equal if op == "==" else ~equal


def tolerance(comparison: Expression) -> float:
    """Relative to its bound."""
    return 0 if comparison.detail == EXACT else _CONVERSION_ERROR if comparison.op in ("<", ">") else ON_THE_BOUND


def aligned(array: Any, parent: Expression) -> Any:
    """`array` with axes added after the batch, to broadcast within `parent`."""
    missing = len(parent.shape) + 1 - array.ndim
    return array.reshape(len(array), *(1,) * missing, *array.shape[1:]) if missing else array

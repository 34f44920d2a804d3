"""Lowers limit expressions to bound nodes. It mirrors limits/evaluation.py, NaN and tolerance included."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from neurofuzz.bounds.lowering import arithmetic, reductions
from neurofuzz.bounds.lowering.arithmetic import number
from neurofuzz.bounds.lowering.tensor import Tensor, Value, lifted, require_room
from neurofuzz.bounds.nodes import binary, discrete, smooth
from neurofuzz.bounds.precision import JUDGE, Unbounded
from neurofuzz.limits.evaluation import Evaluation, tolerance
from neurofuzz.limits.tree import COMPARISONS, Expression, terms_of

_RULES: dict[str, Callable[..., Value]] = {
    "+": arithmetic.add,
    "-": arithmetic.subtract,
    "*": arithmetic.multiply,
    "/": arithmetic.divide,
    "^": arithmetic.power,
    "negate": arithmetic.negate,
    "abs": arithmetic.magnitude,
    "maximum": arithmetic.maximum,
    "minimum": arithmetic.minimum,
    "or": arithmetic.maximum,
    "and": arithmetic.minimum,
    "not": lambda truth: arithmetic.subtract(number(1), truth),
    "indicator": lambda truth: truth,
    "sqrt": lambda x: arithmetic.power(x, number(0.5)),
    "exp": lambda x: arithmetic.curve(x, smooth.EXP),
    "log": lambda x: arithmetic.curve(x, smooth.LOG),
    "log10": lambda x: arithmetic.curve(x, smooth.LOG10),
    "floor": lambda x: arithmetic.rounded(x, np.floor),
    "ceil": lambda x: arithmetic.rounded(x, np.ceil),
}
_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "sum": reductions.total,
    "mean": reductions.mean,
    "count": lambda truth, axes: arithmetic.rounded(reductions.total(truth, axes), np.rint),
    **dict.fromkeys(("max", "any"), reductions.largest),
    **dict.fromkeys(("min", "all"), reductions.smallest),
    "argmax": reductions.argmax,
    "argmin": lambda x, axes: reductions.argmax(arithmetic.exact_negative(x), axes),
}


class LimitLowering:
    """Lowers each expression once, given the lowered inputs and outputs that it reads."""

    def __init__(self, sources: Mapping[str, Value | Unbounded]) -> None:
        self._sources = sources
        self._values: dict[Expression, Value] = {}

    def value(self, node: Expression) -> Value:
        if node not in self._values:
            self._values[node] = self._compute(node)
        return self._values[node]

    def gaps(self, node: Expression) -> list[tuple[Tensor, bool]]:
        """For a comparison: what is at most zero (or under it, if strict) where it holds. `!=` is read as `==`."""
        value, bound = (self.value(arg) for arg in node.args)
        share = tolerance(node)
        if isinstance(bound, Tensor):
            slack: Value = arithmetic.multiply(arithmetic.magnitude(bound), number(share)) if share else number(0)
        else:
            slack = np.where(np.isfinite(bound), abs(bound) * share, 0)

        def past(side: int, is_over: bool) -> Tensor:
            """How far the value is over or under the bound, moved by its slack to this side."""
            if isinstance(bound, np.ndarray) and isinstance(slack, np.ndarray):
                edge: Value = np.asarray(bound + side * slack)
            else:
                edge = arithmetic.add(bound, slack if side > 0 else arithmetic.negate(slack)) if share else bound
            larger, smaller = (value, edge) if is_over else (edge, value)
            return arithmetic.subtract(lifted(larger, JUDGE), smaller).broadcast(node.shape)

        if node.op in ("<", ">"):
            return [(past(-1, True) if node.op == "<" else past(1, False), True)]
        sides = {"<=": [1], ">=": [-1]}.get(node.op, [1, -1])
        return [(past(side, side > 0), False) for side in sides]

    def _compute(self, node: Expression) -> Value:
        op = node.op
        if op == "source":
            if isinstance(source := self._sources[node.detail], Unbounded):
                raise source
            return arithmetic.exactly(source if isinstance(source, Tensor) else lifted(source, JUDGE))
        if not node.sources:
            return np.asarray(Evaluation({}).value(node)[0])
        if op in COMPARISONS:
            holds = [
                x.then(discrete.IsPositive(arithmetic.exact_negative(x).flat, not strict, True))
                for x, strict in self.gaps(node)
            ]
            truth = holds[0] if len(holds) == 1 else arithmetic.minimum(*holds)
            return arithmetic.subtract(number(1), truth) if op == "!=" else truth
        operands = [self.value(arg) for arg in node.args]
        x = lifted(operands[0], JUDGE)
        if op in _REDUCTIONS:
            reduced = _REDUCTIONS[op](x.reshape(*x.shape or (1,)), None if node.detail is None else [node.detail])
            return replace(reduced, precision=JUDGE, origin=("",))
        match op:
            case "index":
                return x.moved(lambda index: index[node.detail])
            case "reshape":
                return x.reshape(*node.shape)
            case "transpose":
                return x.moved(np.transpose, node.detail)
            case "mix":
                return _mix(x, node)
            case "window":
                return _window(x, node.detail)
            case "where":
                return arithmetic.where(replace(x, origin=("",)), *(lifted(each, JUDGE) for each in operands[1:]))
        if op not in _RULES:
            raise Unbounded(f"there is no sound rule for {op} in a limit")
        if op == "*" and isinstance(operands[1], np.ndarray) and (operands[1] == 1).all():
            return x.broadcast(node.shape)
        return _RULES[op](*operands)


def _mix(x: Tensor, node: Expression) -> Tensor:
    require_room((*node.shape, int(np.diff(node.detail.indptr).max())))
    terms = terms_of(node)
    gathered = x.moved(np.take, terms.clip(0), -1)
    return reductions.total(lifted(arithmetic.multiply(gathered, (terms >= 0).astype(np.float64)), JUDGE), [-1])


def _window(x: Tensor, frames: int) -> Tensor:
    """The judge takes differences of a running total, and so errs by the size of all the frames."""
    require_room((*x.shape, frames))
    sums = reductions.total(x.moved(np.lib.stride_tricks.sliding_window_view, frames, 0), [-1])
    everything = reductions.total(arithmetic.magnitude(x), [0], keep=True).broadcast(sums.shape)
    return sums.then(binary.ErrorMargin(sums.flat, everything.flat, 4 * x.shape[0] * JUDGE.unit))

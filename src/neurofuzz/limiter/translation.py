"""The exact reading of a limit tree, as ONNX nodes in double precision."""

from collections.abc import Callable
from functools import cache, reduce

import numpy as np

from neurofuzz.limiter.analysis import Analysis, is_view
from neurofuzz.limiter.builder import RowBuilder, Value, Wire, compact
from neurofuzz.limiter.clauses import Clause
from neurofuzz.limiter.stimulus import VIEWS, members
from neurofuzz.limits.evaluation import Evaluation, tolerance
from neurofuzz.limits.tree import COMPARISONS, Expression
from neurofuzz.models.base import Arrays

_OPERATORS = {"+": "Add", "-": "Sub", "/": "Div", "^": "Pow", "maximum": "Max", "minimum": "Min", "negate": "Neg"}
_OPERATORS |= {name: name.title() for name in ("abs", "sqrt", "log", "exp", "floor", "ceil", "and", "or", "not")}
_COMPARE = {"<=": "LessOrEqual", "<": "Less", ">=": "GreaterOrEqual", ">": "Greater"}
_REDUCE = {"sum": "sum", "mean": "sum", "mix": "sum", "window": "sum", "max": "max", "min": "min"}
UNTRANSLATED = ("argmax", "argmin")
# Runtimes add in different orders, and differ in a logarithm's last bit. So much doubt goes against a value.
_LAST_BITS = 1e-13
_ROUNDED_FREELY = ("sum", "mean", "mix", "window", "log", "log10", "exp", "^")


class Translation:
    """Of the limits on `row`, the whole stimulus. `inputs` gives an input by name, flat, unless it is `fixed`."""

    def __init__(
        self, graph: RowBuilder, analysis: Analysis, row: Wire, inputs: Callable[[str], Wire], fixed: Arrays
    ) -> None:
        self._graph, self._analysis, self.row, self._inputs = graph, analysis, row, inputs
        self._fixed = Evaluation({name: array[None] for name, array in fixed.items()})
        self.value, self._undefined = cache(self._value), cache(self._where_undefined)

    def holds(self, clause: Clause) -> Wire:
        """(batch, sites)"""
        truth = self.value(clause.node, -1 if clause.negated else 1)
        assert isinstance(truth, Wire)
        truth = self._graph.negated(truth) if clause.negated else truth
        if undefined := self._undefined(clause.node):
            truth = self._graph.node("And", truth, self._graph.negated(undefined))
        return truth

    def within(self, node: Expression, arg: Expression, wanted: int = 0) -> Value:
        """`arg`, ready to broadcast within `node`."""
        value = self.value(arg, wanted)
        return value if value.size in (1, node.size) else self._graph.take(value, members(node, arg)[:, 0])

    def _value(self, node: Expression, wanted: int = 0) -> Value:
        """`wanted` is 1 where the limit needs this truth to be true, -1 false, and 0 where that isn't known."""
        graph, stimulus, op = self._graph, self._analysis.stimulus, node.op
        if self._is_fixed(node):
            return compact(self._fixed.value(node).astype(bool if node.is_truth else np.float64))
        if is_view(node) and stimulus.varies(node):
            return graph.take(self.row, stimulus.reads(node)[:, 0])
        if op == "source":
            return self._inputs(node.detail)
        if op in (*VIEWS, *_REDUCE, "count", "any", "all"):
            return self._gathered(node, wanted)
        passed_on = {"and": wanted, "or": wanted, "not": -wanted}.get(op, 0)
        operands = [self.within(node, arg, passed_on) for arg in node.args]
        if op in COMPARISONS:
            result: Value = self._compared(node, operands[0], operands[1], wanted)
        elif op == "*":
            result = graph.times(*operands)
        elif op == "log10":
            result = graph.node("Div", graph.node("Log", *operands), np.log(10))
        elif op == "indicator":
            result = graph.cast(operands[0], np.float64)
        else:
            result = graph.node("Where" if op == "where" else _OPERATORS[op], *operands)
        # A constant that is the same everywhere was made one number, and may have been the only wide argument.
        return result if result.size == node.size else graph.take(result, np.zeros(node.size, int))

    def _is_fixed(self, node: Expression) -> bool:
        return node.sources <= self._fixed.arrays.keys()

    def _gathered(self, node: Expression, wanted: int) -> Value:
        graph, op, places = self._graph, node.op, members(node, node.args[0])
        value = self.value(node.args[0], wanted if node.is_truth else 0)
        assert isinstance(value, Wire)
        if op in VIEWS:
            return graph.take(value, places[:, 0])
        if op == "any":
            return graph.any(value, places)
        if op == "all":
            return graph.negated(graph.any(graph.negated(value), places))
        total = graph.combine(_REDUCE.get(op, "sum"), graph.cast(value, np.float64) if op == "count" else value, places)
        return graph.node("Div", total, float(places.shape[1])) if op == "mean" else total

    def _compared(self, node: Expression, value: Value, bound: Value, wanted: int) -> Wire:
        op = node.op
        slack = tolerance(node)
        if any(_rounds_freely(inner) for arg in node.args for inner in arg.walk(through_truths=False)):
            slack += _LAST_BITS * wanted * (1 if op in ("<", ">", "!=") else -1)
        if op in _COMPARE:
            return self._graph.node(_COMPARE[op], value, self._moved(bound, slack * (1 if op in ("<=", ">") else -1)))
        under = self._graph.node("LessOrEqual", value, self._moved(bound, slack))
        equal = self._graph.node("And", under, self._graph.node("GreaterOrEqual", value, self._moved(bound, -slack)))
        return equal if op == "==" else self._graph.negated(equal)

    def _moved(self, bound: Value, share: float) -> Value:
        if isinstance(bound, np.ndarray):
            return bound + np.where(np.isfinite(bound), abs(bound), 0) * share
        graph = self._graph
        size = graph.node("Min", graph.node("Abs", bound), np.finfo(np.float64).max)
        return graph.node("Add", bound, graph.node("Mul", size, float(share)))

    def _where_undefined(self, node: Expression) -> Wire | None:
        """Where the judge would meet a NaN at or under this node. None if it never can."""
        graph, found = self._graph, []
        if self._is_fixed(node):
            return None
        for arg in node.args:
            if undefined := self._undefined(arg):
                # The judge's running sums spread a NaN further than their members.
                spreads = node.op == "window"
                whole = np.arange(arg.size)[None]
                mask = graph.any(undefined, whole if spreads else members(node, arg))
                found.append(graph.take(mask, np.zeros(node.size, int)) if spreads else mask)
        if not node.is_truth and self._analysis.can_give_nan(node):
            found.append(graph.node("IsNaN", self.value(node)))
        either = reduce(lambda a, b: graph.node("Or", a, b), found) if found else None
        assert not isinstance(either, np.ndarray)
        return either


def _rounds_freely(node: Expression) -> bool:
    return node.op in _ROUNDED_FREELY and bool(node.sources) and node.args[0].op != "indicator"

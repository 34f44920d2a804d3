"""The exact reading of a limit tree, as ONNX nodes in double precision."""

from collections.abc import Callable
from functools import cache

import numpy as np

from neurofuzz.limiter.analysis import Analysis
from neurofuzz.limiter.builder import RowBuilder, Value, Wire, compact
from neurofuzz.limiter.stimulus import Stimulus
from neurofuzz.limits import tree
from neurofuzz.limits.clauses import Clause
from neurofuzz.limits.elements import VIEWS, is_view, members
from neurofuzz.limits.evaluation import Evaluation, tolerance
from neurofuzz.limits.tree import COMPARISONS, Expression
from neurofuzz.models.base import Arrays

_OPERATORS = {"+": "Add", "-": "Sub", "/": "Div", "^": "Pow", "maximum": "Max", "minimum": "Min", "negate": "Neg"}
_OPERATORS |= {name: name.title() for name in ("abs", "sqrt", "log", "exp", "floor", "ceil", "and", "or", "not")}
_COMPARE = {"<=": "LessOrEqual", "<": "Less", ">=": "GreaterOrEqual", ">": "Greater"}
_REDUCE = {"sum": "sum", "mean": "sum", "mix": "sum", "window": "sum", "max": "max", "min": "min"}
# Runtimes add in different orders, and differ in a logarithm's last bit. So much doubt goes against a value.
LAST_BITS, _FOR_EACH_TERM, _IF_SIGNED = 2.0**-41, 2.0**-50, 64
_SUMS = ("sum", "mean", "mix", "window")
_ROUNDED_FREELY = (*_SUMS, "log", "log10", "exp", "^", "sqrt")
# Further out than these, two libraries might not agree on whether a result is finite.
_HUGE, _TINY = 1e200, 1e-150


class Translation:
    """`elements` gives some of the stimulus's elements. `inputs` gives an input by name, flat, unless it is `fixed`."""

    def __init__(
        self,
        graph: RowBuilder,
        analysis: Analysis,
        elements: Callable[[np.ndarray], Wire],
        inputs: Callable[[str], Wire],
        fixed: Arrays,
    ) -> None:
        self._graph, self._analysis, self._elements, self._inputs = graph, analysis, elements, inputs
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
            return self._elements(stimulus.reads(node)[:, 0])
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
        elif op in ("log", "log10"):
            is_size = self._analysis.never_negative(node.args[0])
            result = graph.node("Log", graph.node("Max", operands[0], _TINY) if is_size else operands[0])
            result = graph.node("Div", result, np.log(10)) if op == "log10" else result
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
        slack = tolerance(node) + doubt(node, self._analysis) * wanted * (1 if op in ("<", ">", "!=") else -1)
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
        """Where the judge would meet a NaN, or might overflow, at or under this node. None if it never can."""
        graph, found = self._graph, []
        if self._is_fixed(node):
            return None
        for arg in node.args:
            if undefined := self._undefined(arg):
                found.append(graph.any(undefined, members(node, arg)))
        if node.op in ("^", "exp") or (node.op in _SUMS and self._analysis.may_overflow):
            found.append(graph.negated(graph.node("Less", graph.node("Abs", self.value(node)), _HUGE)))
        elif not node.is_truth and self._analysis.can_give_nan(node):
            found.append(graph.node("IsNaN", self.value(node)))
        return graph.either(found) if found else None


def doubt(comparison: Expression, analysis: Analysis) -> float:
    """The share of its bound by which the judge's reading of a comparison's value may differ from a runtime's."""
    steps = [x for arg in comparison.args for x in arg.walk(through_truths=False) if x.sources]
    free = [x for x in steps if x.op in _ROUNDED_FREELY and x.args[0].op != "indicator"]
    lengths = {x: members(x, x.args[0]).shape[1] for x in free if x.op in _SUMS}
    # Terms of both signs may cancel, and leave an error that is large beside their sum.
    is_signed = any(x.op == "-" for x in steps) or not all(analysis.never_negative(x.args[0]) for x in lengths)
    terms = sum(_IF_SIGNED * n * n if is_signed else n for n in lengths.values())
    return LAST_BITS + terms * _FOR_EACH_TERM if free else 0.0


def extra_timings(stimulus: Stimulus) -> list[Clause]:
    """That each frequency or duration which is computed from the stimulus is not negative."""
    computed = [x for x in stimulus.limits.timings if stimulus.varies(x) and x not in stimulus.signals]
    return [Clause(tree.binary(">=", each, tree.constant(0), exact=True)) for each in computed]

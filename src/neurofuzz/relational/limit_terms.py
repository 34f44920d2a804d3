"""A limit tree as terms, computed step by step as the judge computes it."""

import math
import sys
from collections.abc import Callable
from functools import cache

import numpy as np

from neurofuzz.limits.elements import NOTHING, VIEWS, members
from neurofuzz.limits.evaluation import Evaluation, tolerance
from neurofuzz.limits.tree import COMPARISONS, Expression
from neurofuzz.relational.algebra import Algebra
from neurofuzz.relational.formats import DOUBLE
from neurofuzz.relational.tape import NoRule
from neurofuzz.relational.term import Term


class TreeLayout:
    """What every reading of a target's limits shares. `fixed` holds the inputs that have one value."""

    def __init__(self, fixed: dict[str, np.ndarray]) -> None:
        self._fixed = Evaluation({name: array[None] for name, array in fixed.items()})
        self.members = cache(members)
        self.constants = cache(self._constants)

    def _constants(self, node: Expression) -> list[float] | None:
        if not node.sources <= self._fixed.arrays.keys():
            return None
        return list(np.broadcast_to(self._fixed.value(node)[0], node.shape).ravel().tolist())


class LimitTerms:
    """`source(name, place)` gives an element of an output or input. `numbers` collects all that must not be NaN."""

    def __init__(self, layout: TreeLayout, algebra: Algebra, source: Callable[[str, int], Term]) -> None:
        self._layout, self._algebra, self._source = layout, algebra, source
        self._terms: dict[tuple[Expression, int], Term] = {}
        self.numbers: list[Term] = []
        self._moved = cache(self._with_tolerance)

    def term(self, node: Expression, place: int) -> Term:
        """Raises NoRule for a function that has no term."""
        found = self._terms.get((node, place))
        if found is None:
            found = self._terms[node, place] = self._made(node, place)
            if found.range.may_be_nan:
                self.numbers.append(found)
        return found

    def _made(self, node: Expression, place: int) -> Term:
        algebra, op = self._algebra, node.op
        if (constants := self._layout.constants(node)) is not None:
            return algebra.constant(constants[place])
        if op == "source":
            return algebra.cast(self._source(node.detail, place), DOUBLE)
        args = [
            self.term(arg, each)
            for arg in node.args
            for each in self._layout.members(node, arg)[place].tolist()
            if each != NOTHING
        ]
        if op in VIEWS:
            return args[0]
        if op in COMPARISONS:
            return self._compared(node, *args)
        if op not in _RULES:
            raise NoRule
        return _RULES[op](algebra, args)

    def _compared(self, node: Expression, value: Term, bound: Term) -> Term:
        algebra = self._algebra

        def moved(sign: float) -> Term:
            return self._moved(bound, sign * tolerance(node))

        if node.op in ("<", ">"):
            return algebra.compare("lt", *((value, moved(-1)) if node.op == "<" else (moved(1), value)))
        sides = [algebra.compare("le", value, moved(1))] if node.op != ">=" else []
        sides += [algebra.compare("le", moved(-1), value)] if node.op != "<=" else []
        return algebra.negation(algebra.all(sides)) if node.op == "!=" else algebra.all(sides)

    def _with_tolerance(self, bound: Term, share: float) -> Term:
        algebra = self._algebra
        size = algebra.extreme("min", [algebra.abs(bound, DOUBLE), algebra.constant(sys.float_info.max)])
        return algebra.sum([bound, algebra.mul(size, algebra.constant(share), DOUBLE)], DOUBLE) if share else bound


def _sum(algebra: Algebra, args: list[Term]) -> Term:
    return algebra.sum(args, DOUBLE) if args else algebra.zero


def _function(op: str) -> Callable[[Algebra, list[Term]], Term]:
    return lambda algebra, args: algebra.function(op, *args)


_RULES: dict[str, Callable[[Algebra, list[Term]], Term]] = {
    **dict.fromkeys(("+", "sum", "mix", "window"), _sum),
    "-": lambda algebra, args: _sum(algebra, [args[0], algebra.neg(args[1], DOUBLE)]),
    "*": lambda algebra, args: algebra.mul(args[0], args[1], DOUBLE),
    "/": lambda algebra, args: algebra.div(args[0], args[1], DOUBLE),
    "mean": lambda algebra, args: algebra.div(_sum(algebra, args), algebra.constant(float(len(args))), DOUBLE),
    "count": lambda algebra, args: _sum(algebra, [algebra.indicator(each) for each in args]),
    "indicator": lambda algebra, args: algebra.indicator(args[0]),
    "negate": lambda algebra, args: algebra.neg(args[0], DOUBLE),
    "abs": lambda algebra, args: algebra.abs(args[0], DOUBLE),
    **dict.fromkeys(("max", "maximum"), lambda algebra, args: algebra.extreme("max", args, len(args) > 2)),
    **dict.fromkeys(("min", "minimum"), lambda algebra, args: algebra.extreme("min", args, len(args) > 2)),
    **dict.fromkeys(("and", "all"), Algebra.all),
    **dict.fromkeys(("or", "any"), Algebra.any),
    "not": lambda algebra, args: algebra.negation(args[0]),
    "where": lambda algebra, args: algebra.where(*args),
    **{op: _function(op) for op in ("floor", "ceil", "log", "exp")},
    "^": _function("pow"),
    "sqrt": lambda algebra, args: algebra.function("pow", args[0], algebra.constant(0.5)),
    # The allowance for a library's logarithm is wide enough to cover its log10 too.
    "log10": lambda algebra, args: algebra.div(algebra.function("log", *args), algebra.constant(math.log(10)), DOUBLE),
}

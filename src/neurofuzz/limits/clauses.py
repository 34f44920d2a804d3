"""A limit, cut into the smallest statements that must each hold."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from neurofuzz.limits import tree
from neurofuzz.limits.evaluation import Evaluation, tolerance
from neurofuzz.limits.tree import EXACT, Expression

_UPPER, _LOWER = ("<=", "<"), (">=", ">")


@dataclass(frozen=True)
class Clause:
    """Every element of `node` must be true or, if `negated`, false."""

    node: Expression
    negated: bool = False

    def holds(self, reading: Evaluation) -> np.ndarray:
        """(tests, sites), by the judge."""
        truth = reading.value(self.node)
        return np.asarray(truth == int(not self.negated)).reshape(len(truth), -1)

    @property
    def direction(self) -> int:
        """1 if it bounds a value from above, -1 from below, and 0 if it is no such comparison."""
        return ((self.node.op in _UPPER) - (self.node.op in _LOWER)) * (-1 if self.negated else 1)

    @property
    def inner_bound(self) -> Expression:
        """The bound or, if a value on it fails, the nearest that the judge's tolerance lets pass."""
        bound, is_strict = self.node.args[1], self.node.op in ("<", ">")
        if is_strict == self.negated:
            return bound
        share = -2 * self.direction * tolerance(self.node)
        return _step("+", bound, _step("*", _step("abs", bound), tree.constant(share)))

    @property
    def without_tolerance(self) -> "Clause":
        return replace(self, node=replace(self.node, detail=EXACT)) if self.direction else self


def split(node: Expression, negated: bool = False) -> Iterator[Clause]:
    if node.op == "not":
        yield from split(node.args[0], not negated)
    elif node.op in (("or", "any") if negated else ("and", "all")):
        for arg in node.args:
            yield from split(arg, negated)
    elif parts := _each_element(Clause(node, negated)):
        for part in parts:
            yield from split(part, negated)
    else:
        yield Clause(node, negated)


def _each_element(clause: Clause) -> list[Expression]:
    """`max(a) <= 1` bounds each element of `a`, and only those over it need to change."""
    if not clause.direction:
        return []
    value, bound = clause.node.args
    extreme = "max" if clause.direction > 0 else "min"
    if value.op not in (extreme, f"{extreme}imum") or bound.shape:
        return []
    return [replace(clause.node, args=(arg, bound), shape=arg.shape) for arg in value.args]


def rearranged(value: Expression, bound: Expression) -> tuple[Expression, Expression]:
    """Moves one rising step, such as a logarithm or an added constant, from the value over to the bound."""
    fixed = [arg for arg in value.args if not arg.sources]
    inner = next((arg for arg in value.args if arg.sources), value)
    if inner.shape != value.shape:
        return value, bound
    if value.op in ("log10", "log"):
        return inner, _step("^", tree.constant(10 if value.op == "log10" else np.e), bound)
    if len(fixed) != 1 or len(value.args) != 2:
        return value, bound
    is_first, is_positive = inner is value.args[0], (Evaluation({}).value(fixed[0]) > 0).all()
    if value.op == "+" or (value.op == "-" and is_first):
        return inner, _step("-" if value.op == "+" else "+", bound, fixed[0])
    if is_positive and (value.op == "*" or (value.op == "/" and is_first)):
        return inner, _step("/" if value.op == "*" else "*", bound, fixed[0])
    return value, bound


def _step(op: str, *args: Expression) -> Expression:
    return Expression(op, args, np.broadcast_shapes(*(arg.shape for arg in args)))

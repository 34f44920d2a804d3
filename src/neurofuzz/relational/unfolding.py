"""The terms of one call of a graph, made from its tape as they are asked for."""

from collections.abc import Callable, Collection, Mapping

from neurofuzz.relational.algebra import Algebra
from neurofuzz.relational.tape import Tape, TapeStep
from neurofuzz.relational.term import Term


class Unfolding:
    """`leaves` gives the term at a leaf's address. An address in `cut` is a new unknown, whatever computes it.

    A `where` whose condition has an address in `decided` takes that branch, and the condition is not read.
    """

    def __init__(
        self,
        tape: Tape,
        algebra: Algebra,
        leaves: Callable[[int], Term],
        cut: Collection[int] = (),
        decided: Mapping[int, bool] | None = None,
    ) -> None:
        self._tape, self._algebra, self._leaves, self._cut = tape, algebra, leaves, cut
        self._decided = decided or {}
        self._terms: dict[int, Term] = {}

    def term(self, address: int) -> Term:
        found = self._terms.get(address)
        if found is None:
            found = self._terms[address] = self._made(address, self._tape.step_at(address))
        return found

    def _made(self, address: int, step: TapeStep) -> Term:
        algebra, op, place = self._algebra, step.op, address - step.start
        if address in self._cut:
            return algebra.leaf(step.format)
        if op == "leaf":
            return self._leaves(address)
        if op == "constant":
            return algebra.constant(float(step.values[place]))
        operands = step.operands[place].tolist()
        if op == "where" and operands[0] in self._decided:
            return self.term(operands[1 if self._decided[operands[0]] else 2])
        return _RULES[op](algebra, step, [self.term(each) for each in operands])


def _whole(constant: Term) -> int:
    return int(constant.range.low)


def _rank(algebra: Algebra, _: TapeStep, args: list[Term]) -> Term:
    return algebra.rank(args[0], _whole(args[1]) if _whole(args[1]) >= 0 else None)


def _xor(algebra: Algebra, _: TapeStep, args: list[Term]) -> Term:
    a, b = args
    if b is algebra.true:
        return algebra.negation(a)
    return algebra.any([algebra.all([a, algebra.negation(b)]), algebra.all([algebra.negation(a), b])])


def _function(algebra: Algebra, step: TapeStep, args: list[Term]) -> Term:
    return algebra.function(step.op, *args)


_RULES: dict[str, Callable[[Algebra, TapeStep, list[Term]], Term]] = {
    "sum": lambda algebra, step, args: algebra.sum(args, step.format),
    "mul": lambda algebra, step, args: algebra.mul(args[0], args[1], step.format),
    "div": lambda algebra, step, args: algebra.div(args[0], args[1], step.format),
    "neg": lambda algebra, step, args: algebra.neg(args[0], step.format),
    "abs": lambda algebra, step, args: algebra.abs(args[0], step.format),
    "cast": lambda algebra, step, args: algebra.cast(args[0], step.format),
    "max": lambda algebra, _, args: algebra.extreme("max", args),
    "min": lambda algebra, _, args: algebra.extreme("min", args),
    "greatest": lambda algebra, _, args: algebra.extreme("max", args, is_reduction=True),
    "least": lambda algebra, _, args: algebra.extreme("min", args, is_reduction=True),
    "where": lambda algebra, _, args: algebra.where(*args),
    "either": lambda algebra, _, args: algebra.either(*args),
    "le": lambda algebra, _, args: algebra.compare("le", *args),
    "lt": lambda algebra, _, args: algebra.compare("lt", *args),
    "not": lambda algebra, _, args: algebra.negation(args[0]),
    "and": lambda algebra, _, args: algebra.all(args),
    "or": lambda algebra, _, args: algebra.any(args),
    "xor": _xor,
    "row": lambda algebra, _, args: algebra.row(args),
    "rank": _rank,
    "pick": lambda algebra, _, args: algebra.pick(*args),
    "scatter": lambda algebra, _, args: algebra.scattered(_whole(args[0]), _whole(args[1]), *args[2:]),
    **dict.fromkeys(("floor", "ceil", "log", "exp", "pow"), _function),
}

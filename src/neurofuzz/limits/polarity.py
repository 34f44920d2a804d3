"""Keeps the sign of a current in view where taking its magnitude would hide a hazard.

A signal that does not say `signed` is read as a magnitude. That is the safe reading under a ceiling, but a
difference of two magnitudes is zero both for a flip from +90 to -90 uA and for two phases of the same sign.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache

from neurofuzz.limits import tree, units
from neurofuzz.limits.tree import Expression

ASSUMED = "assumed"  # the detail of an `abs` that the target did not ask for
_SETTLED, _BALANCE = "settled", "balance"  # details of a subtraction that `respecting_signs` has dealt with
_KEEP_THE_SIGN = frozenset({"index", "reshape", "transpose", "*", "/"})
# None of these can make magnitudes negative, so a comparison with zero must mean the signed values.
_NEVER_BELOW_ZERO = _KEEP_THE_SIGN | {"+", "sum", "mean", "min", "max", "minimum", "maximum", "window", "mix"}


def assumed_magnitude(value: Expression) -> Expression:
    return replace(tree.unary("abs", value), detail=ASSUMED)


def respecting_signs(expression: Expression, signals: Collection[Expression]) -> Expression:
    """Rewrites the forms whose meaning is plain. `signals` are rewritten already, and keep their identity."""

    @cache
    def rewritten(node: Expression) -> Expression:
        if node in signals or not _magnitudes(node, through_truths=True):
            return node
        args = tuple(map(rewritten, node.args))
        node = node if args == node.args else replace(node, args=args)
        if node.op == "abs" and args[0].op == "-":
            return _distance(node)
        is_against_zero = node.op in (">=", "<") and args[1].op == "constant" and not args[1].detail.any()
        return replace(node, args=(_signed(args[0], _NEVER_BELOW_ZERO), args[1])) if is_against_zero else node

    return rewritten(expression)


def ambiguities(limit: Expression, outputs: Collection[str]) -> Iterator[tuple[Expression, Expression]]:
    """Pairs of values. Once both of a pair have been positive, a difference of magnitudes in `limit` may mislead."""
    for node in (node for node in limit.walk() if node.op in ("-", "/", *tree.COMPARISONS) and node.detail != _SETTLED):
        left, right = ([each.args[0] for each in _magnitudes(arg) if _is_emitted(each, outputs)] for arg in node.args)
        if node.detail == _BALANCE:
            # Two positive phases are magnitudes, unless the model also uses signs.
            lower = tree.binary("minimum", _signed(node.args[0]), _signed(node.args[1]))
            yield lower, _negated(lower)
            continue
        is_against_seed = any(arg.op == "source" and arg.detail.startswith(tree.OF_SEED) for arg in node.args)
        if node.op in ("-", "==", "!=") and (is_against_seed or (left and right)):
            yield from ((each, _negated(each)) for each in dict.fromkeys(left + right))
        # Two phases that are both negative look balanced, however their magnitudes are compared.
        pairs = ((one, other) for one in left for other in right if one not in right and other not in left)
        yield from ((_negated(one), _negated(other)) for one, other in pairs)


def _distance(node: Expression) -> Expression:
    """abs(left - right), for the change of one signal or for the charge balance of two."""
    difference = node.args[0]
    left, right = difference.args
    signed = _signed(left), _signed(right)
    if signed[0] is left or signed[1] is right:
        return node
    if _magnitudes(left) == _magnitudes(right):
        # Never less than the change of the magnitude, which keeps the signal itself in the limit.
        both = [replace(difference, args=args, detail=_SETTLED) for args in ((left, right), signed)]
        return tree.binary("maximum", tree.unary("abs", both[0]), tree.unary("abs", both[1]))
    if node.unit.dimension not in (units.CHARGE, units.combine(units.CHARGE, units.AREA, -1)):
        return node
    both_negative = tree.binary("<", tree.binary("maximum", *signed), tree.constant(0))
    balance = tree.unary("abs", replace(difference, detail=_BALANCE))
    return tree.where(both_negative, tree.binary("+", left, right), balance)


def _signed(node: Expression, through: frozenset[str] = _KEEP_THE_SIGN) -> Expression:
    """The same value with the model's own sign, or `node` itself if no assumed magnitude is a factor of it."""
    if node.op == "abs" and node.detail == ASSUMED:
        return _signed(node.args[0], through)
    args = tuple(_signed(arg, through) for arg in node.args) if node.op in through else node.args
    return node if args == node.args else replace(node, args=args)


def _magnitudes(node: Expression, through_truths: bool = False) -> set[Expression]:
    """The assumed magnitudes in a value. One inside an abs(...) that the user wrote is no longer assumed."""
    if node.op == "abs" and not through_truths and node.detail != ASSUMED:
        return set()
    if node.op == "abs" and node.detail == ASSUMED:
        return {node}
    inner = (arg for arg in node.args if "abs" in arg.ops and (through_truths or not arg.is_truth))
    return set().union(*(_magnitudes(arg, through_truths) for arg in inner))


def _negated(node: Expression) -> Expression:
    return tree.unary("negate", node)


def _is_emitted(node: Expression, outputs: Collection[str]) -> bool:
    return not node.sources.isdisjoint(outputs)

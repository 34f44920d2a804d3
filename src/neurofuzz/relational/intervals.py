"""The range of a term, from the ranges of its operands.

Rounding is monotonic, so the ends of a range are rounded just as the runtime rounds, and a clamp on a bound is exact.
Computing an end in double precision first changes nothing for formats of up to 25 digits.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from math import inf

from neurofuzz.relational.formats import DOUBLE, down, sum_error, times, up
from neurofuzz.relational.term import ANYTHING, EITHER, FALSE, TRUE, Term, ValueRange

# How far a library's log, exp or pow may be from the real one, in double precision: a share, and an amount.
LIBRARY_ERROR, LIBRARY_UNDERFLOW = 2.0**-48, 4 * DOUBLE.least_normal
_EXACT_INTEGERS = 2.0**53

Ranges = Sequence[ValueRange]


def range_of(term: Term, operands: Ranges) -> ValueRange:
    """For any term but a leaf, a constant or a `where`."""
    if term.op not in _READ_NAN and any(each.low > each.high for each in operands):
        # An operand that is surely NaN. Only pow makes a number of that.
        return ANYTHING if term.op == "pow" else ValueRange(inf, -inf, True)
    return _RULES[term.op](term, operands)


def _rounded(term: Term, low: float, high: float, may_be_nan: bool) -> ValueRange:
    own = term.format
    if not own.is_integer:
        return ValueRange(own.nearest(low), own.nearest(high), may_be_nan)
    # Integers wrap around.
    fits = max(own.lowest, 1 - _EXACT_INTEGERS) <= low and high <= min(own.largest, _EXACT_INTEGERS - 1)
    return ValueRange(float(math.trunc(low)), float(math.trunc(high))) if fits and not may_be_nan else ANYTHING


def _sum(term: Term, operands: Ranges) -> ValueRange:
    may_be_nan = any(each.may_be_nan for each in operands)
    if len(operands) == 2:
        a, b = operands
        may_be_nan = may_be_nan or (a.high == inf and b.low == -inf) or (a.low == -inf and b.high == inf)
        low, high = a.low + b.low, a.high + b.high
        return _rounded(term, -inf if math.isnan(low) else low, inf if math.isnan(high) else high, may_be_nan)
    if is_exact_sum(term, operands):
        return _rounded(term, sum(each.low for each in operands), sum(each.high for each in operands), may_be_nan)
    error = sum_error(len(operands), term.format)
    if term.format.is_integer or error == inf:
        return ANYTHING
    high = _highest_sum([each.high for each in operands], error, term.format.largest)
    low = -_highest_sum([-each.low for each in operands], error, term.format.largest)
    if all(each.low >= 0 for each in operands):
        low = max(each.low for each in operands)
    elif all(each.high <= 0 for each in operands):
        high = min(each.high for each in operands)
    return ValueRange(low, high, may_be_nan or (low == -inf and high == inf))


def is_exact_sum(term: Term, operands: Ranges) -> bool:
    """Whether it adds integers that are small enough for every order to give the same."""
    most = min(2.0**term.format.digits, _EXACT_INTEGERS)
    return all(arg.is_whole for arg in term.args) and sum(each.most for each in operands) < most


def _highest_sum(highs: list[float], error: float, largest: float) -> float:
    slack = 1 + len(highs) * 2.0**-52
    positive = times(sum(each for each in highs if each > 0), slack * up(1 + error))
    if positive > largest:
        return inf
    negative = min(sum(-each for each in highs if each < 0), largest) * max(down(1 - error), 0.0) / slack
    return up(positive - negative) if negative else positive


def _mul(term: Term, operands: Ranges) -> ValueRange:
    a, b = operands
    corners = [x * y if x and y else 0.0 for x in (a.low, a.high) for y in (b.low, b.high)]
    zero_by_infinity = (a.most == inf and not b.least) or (b.most == inf and not a.least)
    low = max(min(corners), 0.0) if term.args[0] is term.args[1] else min(corners)
    return _rounded(term, low, max(corners), a.may_be_nan or b.may_be_nan or zero_by_infinity)


def _div(term: Term, operands: Ranges) -> ValueRange:
    a, b = operands
    may_be_nan = a.may_be_nan or b.may_be_nan or (a.most == b.most == inf) or not (a.least or b.least)
    if not b.least and not (b.low == 0 and term.args[1].zero_is_positive):
        return ValueRange(-inf, inf, may_be_nan)
    corners = [_quotient(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return _rounded(term, min(corners), max(corners), may_be_nan)


def _quotient(x: float, y: float) -> float:
    """Where it is NaN, its limit from inside the ranges."""
    return 0.0 if not x or abs(y) == inf else x / y if y else math.copysign(inf, x)


def _abs(term: Term, operands: Ranges) -> ValueRange:
    return _signless(term, ValueRange(operands[0].least, operands[0].most, operands[0].may_be_nan))


def _neg(term: Term, operands: Ranges) -> ValueRange:
    return _signless(term, ValueRange(-operands[0].high, -operands[0].low, operands[0].may_be_nan))


def _signless(term: Term, found: ValueRange) -> ValueRange:
    return _rounded(term, *found) if term.format.is_integer else found


def _extreme(term: Term, operands: Ranges) -> ValueRange:
    """Given a NaN, a kernel may return it or pass over it. One for many operands may lose its place too."""
    choose = max if term.op == "max" else min
    found = ValueRange(choose(each.low for each in operands), choose(each.high for each in operands))
    if not any(each.may_be_nan for each in operands):
        return found
    if term.detail:
        return ANYTHING
    a, b = operands
    for one, other in ((a, b), (b, a)):
        found = found.join(other) if one.may_be_nan else found
    return ValueRange(found.low, found.high, True)


def _compare(term: Term, operands: Ranges) -> ValueRange:
    a, b = operands
    is_defined = not (a.may_be_nan or b.may_be_nan)
    if a.is_empty or b.is_empty:
        return FALSE
    if term.op == "le":
        is_sure = a.high <= b.low or term.args[0] is term.args[1]
        return TRUE if is_sure and is_defined else FALSE if a.low > b.high else EITHER
    return TRUE if a.high < b.low and is_defined else FALSE if a.low >= b.high else EITHER


def _monotonic(function: Callable[[float], float]) -> Callable[[Term, Ranges], ValueRange]:
    def rule(_: Term, operands: Ranges) -> ValueRange:
        low, high = (float(function(end)) if abs(end) < inf else end for end in operands[0][:2])
        return ValueRange(low, high, operands[0].may_be_nan)

    return rule


def _of_library(ends: list[float], may_be_nan: bool, is_signed: bool = False) -> ValueRange:
    low, high = min(min(ends), DOUBLE.largest), max(ends)
    low -= abs(low) * 2 * LIBRARY_ERROR + LIBRARY_UNDERFLOW
    high = high + abs(high) * 2 * LIBRARY_ERROR + LIBRARY_UNDERFLOW if high > -inf else high
    return ValueRange(low if is_signed else max(low, 0.0), high, may_be_nan)


def _log(_: Term, operands: Ranges) -> ValueRange:
    (x,) = operands
    ends = [math.log(end) if end > 0 else -inf for end in (x.low, x.high)]
    return _of_library(ends, x.may_be_nan or x.low < 0, is_signed=True)


def _exp(_: Term, operands: Ranges) -> ValueRange:
    (x,) = operands
    return _of_library([math.exp(min(x.low, 709)), math.exp(x.high) if x.high < 709 else inf], x.may_be_nan)


def _pow(_: Term, operands: Ranges) -> ValueRange:
    base, power = operands
    if base.may_be_nan or power.may_be_nan:
        return ANYTHING
    if power.is_point and power.low > 0 and (base.low >= 0 or power.low % 2 == 0):
        bases = (base.least, base.most)
    elif base.is_point and 0 < base.low < inf:
        bases = (base.low, base.low)
    else:
        return ANYTHING
    found = _of_library([_power(x, y) for x in bases for y in (power.low, power.high)], False)
    return ValueRange(0.0, 0.0) if not base.most else found


def _power(x: float, y: float) -> float:
    try:
        return math.pow(x, y)
    except OverflowError:
        return inf


_READ_NAN = ("le", "lt", "max", "min", "row", "rank", "pick", "hit")
_RULES: dict[str, Callable[[Term, Ranges], ValueRange]] = {
    "sum": _sum,
    "mul": _mul,
    "div": _div,
    "neg": _neg,
    "abs": _abs,
    "max": _extreme,
    "min": _extreme,
    "round": lambda term, operands: _rounded(term, *operands[0]),
    "floor": _monotonic(math.floor),
    "ceil": _monotonic(math.ceil),
    "log": _log,
    "exp": _exp,
    "pow": _pow,
    "le": _compare,
    "lt": _compare,
    "not": lambda _, operands: ValueRange(1 - operands[0].high, 1 - operands[0].low),
    "and": lambda _, operands: ValueRange(min(each.low for each in operands), min(each.high for each in operands)),
    "row": lambda _, operands: reduce(ValueRange.join, operands),
    "rank": lambda term, _: ValueRange(0.0, len(term.args[0].args) - 1.0),
    "pick": lambda _, operands: operands[0],
    "hit": lambda *_: EITHER,
}

"""Turns the assertions of a VNN-LIB property into input boxes and one condition in the language of limits."""

import functools
import itertools
import math
import operator
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from neurofuzz.errors import InputError

MOST_CASES = 10_000
VARIABLE = re.compile(r"([XY])_([0-9]{1,9})")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
# As repr writes a float. An index or a name has neither a point nor an exponent.
_FLOAT = re.compile(r"(-?[0-9]+(?:\.[0-9]+)?e[-+][0-9]+|-?[0-9]+\.[0-9]+)")
_COMPARISONS = {"<=": "<=", "<": "<", ">=": ">=", ">": ">", "=": "=="}
_OPPOSITES = {"<=": ">", "<": ">=", ">=": "<", ">": "<=", "==": "!="}
_MIRRORED = str.maketrans("<>", "><")
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_MOST_WRITTEN_OUT = 8

Term = Any  # a word, or a list of terms
Box = tuple[tuple[float, ...], tuple[float, ...]]


class _Bound(NamedTuple):
    """A constant bound on one input variable."""

    element: int
    low: float
    high: float


Case = list[_Bound | str]  # bounds on inputs, and other conditions, that hold together


class UnsafeSet:
    """An input is unsafe if it lies in one of `boxes` and `condition` holds.

    The condition reads the signals X and Y, and the vectors in `constants`.
    """

    def __init__(self, assertions: Sequence[Term], shapes: Mapping[str, list[int]]) -> None:
        self._shapes = shapes
        self._variables: dict[str, str] = {}
        self.constants: dict[str, list[float]] = {}
        cases = dict.fromkeys(self._split(case) for case in self._cases(["and", *assertions], negated=False))
        possible = [(box, rest) for box, rest in cases if all(map(operator.le, *box))]
        if not possible:
            raise InputError("its input bounds leave no input at all. Check them.")
        boxes, conditions = (list(dict.fromkeys(part)) for part in zip(*possible, strict=True))
        if len(possible) < len(boxes) * len(conditions):
            # Each condition applies only in its own box, so the boxes are part of the limit too.
            differing = np.flatnonzero(np.ptp(boxes, axis=0).any(0)).tolist()
            conditions = [(*self._inside(box, differing), *rest) for box, rest in possible]
        if not all(conditions):
            raise InputError("it asserts nothing of the outputs. Add the unsafe condition.")
        self.condition = self._combined("or", [_joined("and", condition) for condition in conditions])
        self.boxes = [{"low": list(low), "high": list(high)} for low, high in boxes]

    def _cases(self, term: Term, negated: bool) -> list[Case]:
        """The disjunctive normal form. A part that bounds no input stays whole, as one condition."""
        match term:
            case ["not", inner]:
                return self._cases(inner, not negated)
            case ["=>", *premises, conclusion] if premises:
                return self._cases(["or", *(["not", premise] for premise in premises), conclusion], negated)
            case [("and" | "or") as op, *parts] if parts:
                options = [self._cases(part, negated) for part in parts]
                return self._either(options) if (op == "or") != negated else self._both(options)
            case [str(op), left, right] if op in _COMPARISONS:
                op = _COMPARISONS[op]
                return [self._comparison(_OPPOSITES[op] if negated else op, left, right)]
            case [str(op), *sides] if op in _COMPARISONS and len(sides) > 2:
                return self._cases(["and", *([op, *pair] for pair in itertools.pairwise(sides))], negated)
        raise InputError(f"'{shown(term)}' is not supported. Use and, or, not, =>, and comparisons.")

    def _either(self, options: list[list[Case]]) -> list[Case]:
        cases = [case for option in options for case in option]
        if len(cases) == 1 or any(isinstance(part, _Bound) for case in cases for part in case):
            return cases
        return [[f"({self._combined('or', [self._combined('and', map(str, case)) for case in cases])})"]]

    def _both(self, options: list[list[Case]]) -> list[Case]:
        if math.prod(map(len, options)) > MOST_CASES:
            raise InputError(f"it has over the limit of {MOST_CASES:,} cases. Split it into several files.")
        common = [part for option in options if len(option) == 1 for part in option[0]]
        conditions = [part for part in common if isinstance(part, str)]
        if len(conditions) > _MOST_WRITTEN_OUT:
            common = [*(part for part in common if isinstance(part, _Bound)), self._combined("and", conditions)]
        choices = itertools.product(*(option for option in options if len(option) > 1))
        return [list(itertools.chain(common, *choice)) for choice in choices]

    def _comparison(self, op: str, left: Term, right: Term) -> Case:
        if _number(left) is not None:
            op, left, right = op.translate(_MIRRORED), right, left
        text, bound = f"{self._text(left)} {op} {self._text(right)}", _number(right)
        if bound is None or op == "!=" or not (isinstance(left, str) and left.startswith("X_")):
            return [text]
        closed = _Bound(int(left[2:]), -math.inf if "<" in op else bound, math.inf if ">" in op else bound)
        # A box includes its faces, so a strict bound is a condition too.
        return [closed] if "=" in op else [closed, text]

    def _split(self, case: Case) -> tuple[Box, tuple[str, ...]]:
        size = math.prod(self._shapes["X"])
        low, high = [-math.inf] * size, [math.inf] * size
        for element, lowest, highest in (part for part in case if isinstance(part, _Bound)):
            low[element], high[element] = max(low[element], lowest), min(high[element], highest)
        if open_ended := [index for index in range(size) if math.isinf(high[index] - low[index])]:
            raise InputError(f"X_{open_ended[0]} lacks a lower or an upper bound. Give every input both.")
        return (tuple(low), tuple(high)), tuple(part for part in case if isinstance(part, str))

    def _inside(self, box: Box, elements: Iterable[int]) -> Iterator[str]:
        for element in elements:
            low, high = box[0][element], box[1][element]
            # A single point may be no float32, and the search then tests the nearest.
            ends = sorted([low, float(np.float32(low))]) if low == high else (low, high)
            yield f"{ends[0]!r} <= {self._text(f'X_{element}')} <= {ends[1]!r}"

    def _combined(self, op: str, conditions: Iterable[str]) -> str:
        """Conditions that differ only in their numbers become one over vectors, which is far faster to evaluate."""
        alike: dict[tuple[str, ...], list[list[str]]] = {}
        for condition in dict.fromkeys(conditions):
            pieces = _FLOAT.split(condition)
            alike.setdefault(tuple(pieces[::2]), []).append(pieces)
        parts = []
        for group in alike.values():
            if len(group) <= _MOST_WRITTEN_OUT:
                parts += ["".join(pieces) for pieces in group]
            else:
                merged = (self._constant(each) if len(set(each)) > 1 else each[0] for each in zip(*group, strict=True))
                parts.append(f"{'any' if op == 'or' else 'all'}({''.join(merged)})")
        return _joined(op, parts)

    def _constant(self, numbers: Sequence[str]) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = [float(number) for number in numbers]
        return name

    def _text(self, term: Term) -> str:
        if (value := _number(term)) is not None:
            return repr(value)
        match term:
            case str() if variable := self._variables.get(term) or self._variable(term):
                return variable
            case ["-", inner]:
                return f"(-{self._text(inner)})"
            case ["/", _, *divisors] if 0 in map(_number, divisors):
                raise InputError(f"'{shown(term)}' divides by zero. Correct it.")
            case [("+" | "*") as op, *parts] if parts:
                return f"({_joined(op, [self._text(part) for part in parts])})"
            case [("-" | "/") as op, *parts] if len(parts) > 1:
                return "(" + f" {op} ".join(self._text(part) for part in parts) + ")"
        raise InputError(f"'{shown(term)}' is no declared variable, number or arithmetic. Correct it.")

    def _variable(self, word: str) -> str | None:
        """X_3 as an element of the signal X."""
        if not (variable := VARIABLE.fullmatch(word)) or int(variable[2]) >= math.prod(self._shapes[variable[1]]):
            return None
        index = ", ".join(map(str, np.unravel_index(int(variable[2]), self._shapes[variable[1]])))
        self._variables[word] = f"{variable[1]}[{index}]" if index else variable[1]
        return self._variables[word]


def _number(term: Term) -> float | None:
    """The value of a term that has no variable."""
    match term:
        case str() if _NUMBER.fullmatch(term):
            if math.isinf(value := float(term)):
                raise InputError(f"'{shown(term)}' is too large a number. Write a smaller one.")
            return value
        case ["-", inner]:
            return None if (number := _number(inner)) is None else -number
        case [str(op), *parts] if op in _ARITHMETIC and len(parts) > 1:
            if None in (numbers := [_number(part) for part in parts]):
                return None
            try:
                # In fractions, so that (+ 0.1 0.2) is 0.3 and a tie is as the file says.
                return float(functools.reduce(_ARITHMETIC[op], (Fraction(repr(each)) for each in numbers)))
            except ArithmeticError:
                raise InputError(f"'{shown(term)}' divides by zero, or is too large. Correct it.") from None
    return None


def _joined(op: str, parts: Sequence[str]) -> str:
    """Joins conditions in a balanced tree, so that a thousand of them do not nest deeply."""
    if len(parts) <= _MOST_WRITTEN_OUT:
        return f" {op} ".join(parts)
    return f"({_joined(op, parts[: len(parts) // 2])}) {op} ({_joined(op, parts[len(parts) // 2 :])})"


def shown(term: Term) -> str:
    return (term if isinstance(term, str) else f"({' '.join(map(shown, term))})")[:60]

"""What a limit tree's form proves about lowering the stimulus. Where it proves nothing, the limiter checks."""

from collections.abc import Callable
from enum import Enum, auto
from functools import cache

import numpy as np

from neurofuzz.limiter.stimulus import Stimulus
from neurofuzz.limits.clauses import Clause
from neurofuzz.limits.elements import VIEWS, is_view
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.tree import COMPARISONS, Expression


class Trend(Enum):
    """What a value does as any element of the stimulus grows in magnitude. A truth is 0 or 1."""

    FIXED = auto()
    RISES = auto()
    FALLS = auto()
    SWELLS = auto()  # grows in magnitude, and keeps its sign
    UNKNOWN = auto()


FIXED, RISES, FALLS, SWELLS, UNKNOWN = Trend
_OPPOSITE = {FIXED: FIXED, RISES: FALLS, FALLS: RISES, SWELLS: UNKNOWN, UNKNOWN: UNKNOWN}
_FOLLOW_THEIR_ARGUMENTS = {
    *("+", "sum", "mean", "max", "min", "maximum", "minimum", "mix", "window", "count", "indicator"),
    *("and", "or", "any", "all", "sqrt", "log", "log10", "exp", "floor", "ceil"),
}
_KEEP_A_COMMON_DEGREE = {"+", "-", "maximum", "minimum", "abs", "negate", "sum", "mean", "max", "min", "mix", "window"}
ANY_DEGREE = np.inf  # that of zero


class Analysis:
    """It takes the stimulus to be finite, and its frequencies and durations not to be negative."""

    def __init__(self, stimulus: Stimulus) -> None:
        self.stimulus = stimulus
        self.may_overflow = any(dtype == np.float64 for dtype in stimulus.dtypes.values())
        self.trend, self.never_negative = cache(self._trend), cache(self._never_negative)

    def survives_lowering(self, clause: Clause) -> bool:
        """Whether, once it holds, it still does after any elements are lowered."""
        is_defined = not any(self.can_give_nan(node) for node in clause.node.walk())
        return is_defined and self.trend(clause.node) in (FIXED, RISES if clause.negated else FALLS)

    def can_give_nan(self, node: Expression) -> bool:
        """Whether this step can, from arguments that are not NaN."""
        if not node.sources:
            return bool(np.isnan(Evaluation({}).value(node)).any())
        if node.op == "source":
            return not self.stimulus.varies(node) and not np.isfinite(self.stimulus.inputs[node.detail]).all()
        if node.op in ("sqrt", "log", "log10", "^"):
            is_whole_power = node.op == "^" and _is_constant(node.args[1], lambda power: power % 1 == 0)
            return not self.never_negative(node.args[0]) and not is_whole_power
        if node.op == "/":
            return not _is_constant(node.args[1], lambda divisor: np.isfinite(divisor) & (divisor != 0))
        if node.op == "*" and any(
            _is_constant(a, lambda factor: np.isfinite(factor) & (factor != 0)) for a in node.args
        ):
            return False
        if node.op in ("+", "sum", "mean") and all(self.never_negative(arg) for arg in node.args):
            return False
        # Infinity less infinity, or times zero.
        return node.op in ("+", "-", "*", "sum", "mean", "mix", "window") and self._can_be_infinite(node)

    def degree(self, node: Expression, knob: np.ndarray) -> float | None:
        """The d for which scaling the elements in `knob` by any s > 0 scales the node by s ** d."""
        return _Degrees(self.stimulus, knob).of(node)

    def _can_be_infinite(self, node: Expression) -> bool:
        steps = [inner for arg in node.args for inner in arg.walk(through_truths=False) if inner.sources]
        if any(inner.op in ("log", "log10", "exp") for inner in steps):
            return True
        if any(inner.op == "/" and self.can_give_nan(inner) for inner in steps):
            return True
        if any(inner.op == "^" and not _is_constant(inner.args[1], lambda p: (p > 0) & (p <= 2)) for inner in steps):
            return True
        growing = (inner for inner in steps if inner.op in ("*", "/", "^", "+", "-", "sum", "mean", "mix", "window"))
        return self.may_overflow and not all(map(_only_shrinks, growing))

    def _never_negative(self, node: Expression) -> bool:
        if not node.sources:
            return _is_constant(node, lambda value: value >= 0)
        if node.is_truth or node.never_negative:
            return True
        if is_view(node):
            return self.stimulus.varies(node) and bool(self.stimulus.timings[self.stimulus.reads(node)].all())
        if node.op == "^":
            return self.never_negative(node.args[0]) or _is_constant(node.args[1], lambda power: power % 2 == 0)
        return node.op not in ("-", "negate", "log", "log10") and all(map(self.never_negative, node.args))

    def _trend(self, node: Expression) -> Trend:
        found = self._trend_by_form(node) if self.stimulus.varies(node) else FIXED
        return RISES if found is SWELLS and self.never_negative(node) else found

    def _trend_by_form(self, node: Expression) -> Trend:
        op, trends = node.op, [self.trend(arg) for arg in node.args]
        if op == "source":
            return SWELLS
        if op in VIEWS:
            return trends[0]
        if op in _FOLLOW_THEIR_ARGUMENTS:
            return _agreed(*trends)
        if op in ("not", "negate"):
            return SWELLS if trends[0] is SWELLS else _OPPOSITE[trends[0]]
        if op == "-":
            return _agreed(trends[0], _OPPOSITE[trends[1]])
        if op == "abs":
            return SWELLS if self._swells(node.args[0]) else UNKNOWN
        if op in ("*", "/"):
            return self._product(node, trends)
        if op == "^":
            return SWELLS if self._swells(node.args[0]) and _is_constant(node.args[1], lambda p: p > 0) else UNKNOWN
        if op == "where":
            is_switch = _is_constant(node.args[2], lambda value: value == 0) and trends[0] in (FIXED, RISES)
            if is_switch and self._swells(node.args[1]):
                return SWELLS
            return _agreed(*trends[1:]) if trends[0] is FIXED else UNKNOWN
        return self._comparison(node, trends) if op in COMPARISONS else UNKNOWN

    def _swells(self, node: Expression) -> bool:
        return self.trend(node) in (FIXED, SWELLS) or (self.trend(node) is RISES and self.never_negative(node))

    def _product(self, node: Expression, trends: list[Trend]) -> Trend:
        if all(map(self._swells, node.args)) and (node.op == "*" or trends[1] is FIXED):
            return SWELLS
        if trends[1] is FIXED and self.never_negative(node.args[1]):
            return trends[0]
        return trends[1] if node.op == "*" and trends[0] is FIXED and self.never_negative(node.args[0]) else UNKNOWN

    def _comparison(self, node: Expression, trends: list[Trend]) -> Trend:
        value, bound = node.args
        if node.op in ("==", "!="):
            is_off = self._swells(value) and _is_constant(bound, lambda number: number == 0)
            return (FALLS if node.op == "==" else RISES) if is_off else UNKNOWN
        is_upper = node.op in ("<=", "<")
        if trends[0] is SWELLS and not bound.sources:
            # Zero lies on one side of the bound, and a value that swells can only leave that side.
            at_zero = Evaluation({}).value(
                Expression(node.op, (Expression("constant", (), (), detail=0.0), bound), bound.shape)
            )
            return FALLS if at_zero.all() else UNKNOWN if at_zero.any() else RISES
        gap = _agreed(trends[0], _OPPOSITE[trends[1]])
        return _OPPOSITE[gap] if is_upper else gap


class _Degrees:
    """The degree of each node of a limit tree in one knob."""

    def __init__(self, stimulus: Stimulus, knob: np.ndarray) -> None:
        self._stimulus, self._knob, self.of = stimulus, knob, cache(self._of)

    def _of(self, node: Expression) -> float | None:
        read = self._knob[self._stimulus.mask(node)]
        if not read.any():
            return ANY_DEGREE if _is_constant(node, lambda value: value == 0) else 0.0
        if is_view(node):
            return 1.0 if read.all() else None
        degrees = [degree for arg in node.args if (degree := self.of(arg)) is not None]
        if len(degrees) < len(node.args):
            return None
        if not any(degrees):
            return 0.0
        if node.op in ("*", "/"):
            return degrees[0] + degrees[1] * (1 if node.op == "*" else -1)
        if node.op == "sqrt":
            return degrees[0] / 2
        if node.op == "^":
            power = node.args[1]
            return None if power.sources or power.shape else degrees[0] * float(Evaluation({}).value(power)[0])
        common = set(degrees[1:] if node.op == "where" else degrees) - {ANY_DEGREE}
        if len(common) != 1:
            return None
        if node.op in COMPARISONS:
            return 0.0
        return common.pop() if node.op in (*_KEEP_A_COMMON_DEGREE, *VIEWS, "where") else None


def _only_shrinks(node: Expression) -> bool:
    return node.op == "*" and any(_is_constant(arg, lambda factor: abs(factor) <= 1) for arg in node.args)


def _agreed(*trends: Trend) -> Trend:
    moving = set(trends) - {FIXED}
    return FIXED if not moving else moving.pop() if moving in ({RISES}, {FALLS}) else UNKNOWN


def _is_constant(node: Expression, test: Callable[[np.ndarray], np.ndarray]) -> bool:
    return not node.sources and bool(np.all(test(Evaluation({}).value(node))))

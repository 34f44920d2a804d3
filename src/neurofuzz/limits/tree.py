"""The limit tree. Its constructors check dimensions and shapes, so every tree is well formed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.limits import units
from neurofuzz.limits.units import NUMBER, Unit

MOST_DEPTH = 100
COMPARISONS = ("<=", "<", ">=", ">", "==", "!=")
REDUCTIONS = ("sum", "mean", "max", "min", "count", "any", "all", "argmax", "argmin")
ELEMENTWISE = ("abs", "sqrt", "log10", "log", "exp", "floor", "ceil")
_MIRRORED = {"<=": ">=", "<": ">", ">=": "<=", ">": "<", "==": "==", "!=": "!="}
_KEEPS_SIGN = {"+", "*", "/", "sum", "mean", "max", "min", "maximum", "minimum", "index", "floor", "ceil"}
_KEEPS_SIGN |= {"reshape", "transpose", "mix", "window"}
OF_SEED = "seed."  # starts the name of a source that is fixed by the test's seed
EXACT = "exact"

Key = tuple[int | slice, ...]


class Lookahead(NamedTuple):
    """How many frames an `always` covers, and whether those past the end of a sequence count as true."""

    frames: int
    beyond: bool


@dataclass(frozen=True, eq=False)
class Expression:
    """One step of an expression, for one test: `shape` leaves out the batch axis.

    `detail` is a constant's SI value, a source's name, an index's key, a reduction's axis, a transpose's
    order, a window's frames, the Lookahead of `always`, a mix's sparse matrix, a call's PythonLimit, or EXACT for a
    comparison that has no tolerance.
    """

    op: str
    args: tuple["Expression", ...] = field(repr=False)
    shape: tuple[int, ...]
    unit: Unit = NUMBER
    is_truth: bool = False
    detail: Any = None
    frame: float | None = None  # in seconds, if axis 0 is time
    labels: tuple[str, ...] | None = field(default=None, repr=False)  # of the last axis: "electrode A1"

    def __post_init__(self) -> None:
        if self.depth > MOST_DEPTH:
            raise InputError(f"the expression is more than {MOST_DEPTH} levels deep. Simplify it.")

    @cached_property
    def depth(self) -> int:
        return 1 + max((arg.depth for arg in self.args), default=0)

    @cached_property
    def sources(self) -> frozenset[str]:
        """The model's outputs and inputs that this reads. A constant has none."""
        if self.op == "source":
            return frozenset([self.detail])
        return frozenset().union(*(arg.sources for arg in self.args))

    @cached_property
    def ops(self) -> frozenset[str]:
        """Of every node at or under this one."""
        return frozenset([self.op]).union(*(arg.ops for arg in self.args))

    @cached_property
    def varies(self) -> bool:
        """Whether it can change while the seed stays the same."""
        return any(not name.startswith(OF_SEED) for name in self.sources)

    @cached_property
    def never_negative(self) -> bool:
        if self.op == "constant":
            return bool(np.all(self.detail >= 0))
        if self.op in _KEEPS_SIGN:
            return all(arg.never_negative for arg in self.args)
        if self.op == "^":
            return self.args[0].never_negative
        if self.op == "where":
            return all(arg.never_negative for arg in self.args[1:])
        return self.op in ("abs", "sqrt", "exp", "count", "argmax", "argmin", "indicator", "longest")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def walk(self, through_truths: bool = True) -> Iterator["Expression"]:
        """Every node at or under this one, once."""
        seen, waiting = {self}, [self]
        while waiting:
            node = waiting.pop()
            yield node
            fresh = [arg for arg in node.args if arg not in seen and (through_truths or not arg.is_truth)]
            seen.update(fresh)
            waiting += fresh


def constant(value: Any, unit: Unit = NUMBER) -> Expression:
    array = np.asarray(value, np.float64) * unit.scale
    if not np.isfinite(array).all():
        raise InputError("a number is not finite. Write a smaller one.")
    return Expression("constant", (), array.shape, unit, detail=array)


def source(name: str, shape: tuple[int, ...]) -> Expression:
    return Expression("source", (), shape, detail=name)


def measured_in(raw: Expression, unit: Unit) -> Expression:
    """Bare numbers, declared to be in this unit."""
    return _derived(raw, "*", args=(raw, constant(1.0, unit)), unit=unit)


def _derived(arg: Expression, op: str, **changes: Any) -> Expression:
    """A node over `arg` that is like it in all but `changes`."""
    changes = {"args": (arg,), "detail": None} | changes
    return replace(arg, op=op, **changes)


def _numbers(op: str, *args: Expression) -> None:
    if any(arg.is_truth for arg in args):
        raise InputError(f"'{op}' needs a number, but got a comparison. To count one, write count(...).")


def _truths(op: str, *args: Expression) -> None:
    if not all(arg.is_truth for arg in args):
        raise InputError(f"'{op}' needs a comparison, such as amplitude > 20 uA, but got a number.")


def _pure(op: str, arg: Expression) -> None:
    if arg.unit.dimension:
        raise InputError(
            f"'{op}' needs a pure number, but got {units.describe(arg.unit)}. "
            f"Divide it by a unit first, as in x / 1 {arg.unit.text}."
        )


def _elementwise(op: str, args: Sequence[Expression], **attributes: Any) -> Expression:
    args = _in_step(args)
    try:
        shape = np.broadcast_shapes(*(arg.shape for arg in args))
    except ValueError:
        shape = None
    # (n, 1) against (n,) would pair every electrode with every other, which nobody means.
    if shape is None or math.prod(shape) > max(arg.size for arg in args):
        shapes = " and ".join(str(list(arg.shape)) for arg in args)
        raise InputError(f"the shapes {shapes} don't match. Index one to fit the other.")
    frame = next((arg.frame for arg in args if arg.frame), None)
    labels = next((arg.labels for arg in args if arg.labels and (len(arg.labels),) == shape[-1:]), None)
    return Expression(op, tuple(args), shape, frame=frame, labels=labels, **attributes)


def _in_step(args: Sequence[Expression]) -> list[Expression]:
    """Signals over time are matched frame by frame, and others along the axes after time."""
    timed = [arg for arg in args if arg.frame]
    if not timed:
        return list(args)
    axes = max(len(arg.shape) for arg in timed)
    if not all(math.isclose(arg.frame or 0, timed[0].frame or 0) for arg in timed):
        raise InputError("signals with different rates can't be combined.")
    if any(not arg.frame and arg.size > 1 and len(arg.shape) >= axes for arg in args):
        raise InputError("one signal runs over time and another doesn't. Give each its 'axes' and 'rate'.")
    return [
        reshape(arg, (arg.shape[0], *(1,) * (axes - len(arg.shape)), *arg.shape[1:])) if arg.frame else arg
        for arg in args
    ]


def _is_bare_zero(node: Expression) -> bool:
    return node.op == "constant" and node.unit == NUMBER and not node.detail.any()


def _common_unit(op: str, left: Expression, right: Expression) -> Unit:
    if _is_bare_zero(left) or _is_bare_zero(right):
        return right.unit if _is_bare_zero(left) else left.unit
    if left.unit.dimension == right.unit.dimension:
        return left.unit if right.sources else right.unit
    remedy = "Check the signals' units, and give each number its unit."
    if "threshold" in dict(left.unit.dimension | right.unit.dimension):
        remedy = "A multiple of threshold needs the thresholds: multiply it by a signal that holds them."
    verb = "compared with" if op in COMPARISONS else "combined with"
    raise InputError(f"{units.describe(left.unit)} can't be {verb} {units.describe(right.unit)}. {remedy}")


def _product_unit(left: Expression, right: Expression, power: int) -> Unit:
    dimension = units.combine(left.unit.dimension, right.unit.dimension, power)
    powers = dict(dimension)
    # A multiple of threshold times the threshold is a current.
    if power == 1 and powers.get("threshold") == 1 and powers.get("current", 0) >= 1:
        dimension = units.combine(dimension, units.THRESHOLD, -1)
    same = [side.unit for side in (left, right) if dimension and side.unit.dimension == dimension]
    return same[0] if same else units.usual_unit(dimension)


def _power_unit(base: Expression, exponent: Expression) -> Unit:
    _pure("**", exponent)
    if not base.unit.dimension:
        return NUMBER
    if exponent.op != "constant" or exponent.shape:
        raise InputError(f"{units.describe(base.unit)} can only be raised to a plain number, as in x ** 2.")
    return units.usual_unit(units.combine(NUMBER.dimension, base.unit.dimension, float(exponent.detail)))


def binary(op: str, left: Expression, right: Expression, exact: bool = False) -> Expression:
    if op in ("and", "or"):
        _truths(op, left, right)
        return _elementwise(op, (left, right), is_truth=True)
    if op in ("==", "!=") and left.is_truth and right.is_truth:
        neither = binary("and", unary("not", left), unary("not", right))
        same = binary("or", binary("and", left, right), neither)
        return same if op == "==" else unary("not", same)
    _numbers(op, left, right)
    if op in COMPARISONS:
        unit = _common_unit(op, left, right)
        # The value goes left and its bound right, whichever way the user wrote it.
        if right.varies and (not left.varies or op in (">=", ">")):
            op, left, right = _MIRRORED[op], right, left
        return _elementwise(op, (left, right), unit=unit, is_truth=True, detail=EXACT if exact else None)
    if op == "^":
        return _elementwise(op, (left, right), unit=_power_unit(left, right))
    if op in ("*", "/"):
        return _elementwise(op, (left, right), unit=_product_unit(left, right, 1 if op == "*" else -1))
    return _elementwise(op, (left, right), unit=_common_unit(op, left, right))


def unary(op: str, arg: Expression) -> Expression:
    (_truths if op in ("not", "indicator") else _numbers)(op, arg)
    if op == "negate" and arg.op == "constant":
        return replace(arg, detail=-arg.detail)
    if op == "not":
        return _derived(_seen_through_not(arg), op)
    if op == "indicator":
        return _derived(arg, op, is_truth=False, unit=NUMBER)
    if op == "sqrt":
        return _derived(arg, op, unit=_power_unit(arg, constant(0.5)))
    if op not in ("negate", "abs"):
        _pure(op, arg)
    return _derived(arg, op, unit=arg.unit if op in ("negate", "abs") else NUMBER)


def _seen_through_not(truth: Expression) -> Expression:
    """Swap what each `always` assumes past the end, so that a sequence which is merely too short breaks no limit."""
    if "always" not in truth.ops or not truth.is_truth or truth.op in COMPARISONS:
        return truth
    detail = truth.detail._replace(beyond=not truth.detail.beyond) if truth.op == "always" else truth.detail
    return replace(truth, args=tuple(map(_seen_through_not, truth.args)), detail=detail)


def where(condition: Expression, if_true: Expression, if_false: Expression) -> Expression:
    _truths("where", condition)
    _numbers("where", if_true, if_false)
    return _elementwise("where", (condition, if_true, if_false), unit=_common_unit("where", if_true, if_false))


def reshape(arg: Expression, shape: tuple[int, ...]) -> Expression:
    labels = arg.labels if shape[-1:] == arg.shape[-1:] else None
    return arg if shape == arg.shape else _derived(arg, "reshape", shape=shape, labels=labels)


def transpose(arg: Expression, order: Sequence[int]) -> Expression:
    if list(order) == sorted(order):
        return arg
    shape = tuple(arg.shape[axis] for axis in order)
    return _derived(arg, "transpose", shape=shape, detail=tuple(order), frame=None, labels=None)


def mix(arg: Expression, pairs: np.ndarray, length: int, labels: tuple[str, ...] | None) -> Expression:
    """`length` sums over the last axis: result j takes element i for each row (i, j) of `pairs`."""
    from scipy.sparse import csr_array

    matrix = csr_array((np.ones(len(pairs)), (pairs[:, 1], pairs[:, 0])), (length, arg.shape[-1]))
    return _derived(arg, "mix", shape=(*arg.shape[:-1], length), detail=matrix, labels=labels)


def mixed(array: np.ndarray, matrix: Any) -> np.ndarray:
    """A sparse (results, elements) matrix, applied to the last axis."""
    return np.asarray(matrix @ array.reshape(-1, array.shape[-1]).T).T.reshape(*array.shape[:-1], -1)


def terms_of(node: Expression) -> np.ndarray:
    """(results, most terms): the elements that each sum of a mix takes, and -1 after them."""
    counts = np.diff(node.detail.indptr)
    terms = np.full((len(counts), counts.max()), -1)
    terms[np.arange(counts.max()) < counts[:, None]] = node.detail.indices
    return terms


def window(arg: Expression, frames: int) -> Expression:
    """The sum of each run of this many frames."""
    return _derived(arg, "window", shape=(arg.shape[0] - frames + 1, *arg.shape[1:]), detail=frames)


def always(truth: Expression, frames: int) -> Expression:
    """At each frame: whether `truth` holds there and in the following ones, this many in all."""
    _truths("always", truth)
    return _derived(truth, "always", detail=Lookahead(frames, beyond=True))


def longest(truth: Expression) -> Expression:
    """The duration of the longest stretch of frames in which `truth` holds."""
    _truths("longest", truth)
    return Expression("longest", (truth,), truth.shape[1:], units.parse_unit("s"), labels=truth.labels)


def reduction(op: str, arg: Expression, axis: int | None = None) -> Expression:
    (_truths if op in ("count", "any", "all") else _numbers)(op, arg)
    # A signal over time is reduced within each frame, so a limit for stills reads the same for video.
    if axis is None and arg.frame and len(arg.shape) > 1:
        arg, axis = reshape(arg, (arg.shape[0], math.prod(arg.shape[1:]))), 1
    shape: tuple[int, ...] = ()
    if axis is not None:
        if not -len(arg.shape) <= axis < len(arg.shape):
            raise InputError(f"the shape {list(arg.shape)} has no axis {axis}. Axes leave out the batch.")
        axis %= len(arg.shape)
        shape = arg.shape[:axis] + arg.shape[axis + 1 :]
    unit = arg.unit if op in ("sum", "mean", "max", "min") else NUMBER
    labels = arg.labels if axis is not None and axis < len(shape) else None
    return Expression(op, (arg,), shape, unit, op in ("any", "all"), axis, arg.frame if axis else None, labels)


def index(arg: Expression, key: Key) -> Expression:
    if not key:
        return arg
    hint = "Indices start at 0 and leave out the batch axis."
    if len(key) > len(arg.shape):
        raise InputError(f"{len(key)} indices are too many for the shape {list(arg.shape)}. {hint}")
    for part, length in zip(key, arg.shape, strict=False):
        if isinstance(part, int):
            inside = -length <= part < length
        else:
            if part.step is not None and part.step < 1:
                raise InputError("the step of a slice must be 1 or more.")
            ends = [end for end in (part.start, part.stop) if end is not None]
            inside = all(abs(end) <= length for end in ends) and len(range(length)[part]) > 0
        if not inside:
            raise InputError(f"an index is empty or outside the shape {list(arg.shape)}. {hint}")
    shape = np.broadcast_to(0, arg.shape)[key].shape
    in_time, last = key[0], key[-1] if len(key) == len(arg.shape) else slice(None)
    frame = arg.frame * (in_time.step or 1) if arg.frame and isinstance(in_time, slice) else None
    labels = arg.labels[last] if arg.labels and isinstance(last, slice) else None
    return _derived(arg, "index", shape=shape, detail=key, frame=frame, labels=labels)

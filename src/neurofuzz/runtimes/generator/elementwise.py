"""Functions of one value, and merges of several."""

import numpy as np
from onnx import TensorProto

from neurofuzz.runtimes.generator.draft import MOST_RANK, Draft, Value, layer
from neurofuzz.runtimes.test_case import Shape

_HYPER_PARAMETERS: dict[str, dict[str, tuple[object, ...]]] = {
    "Celu": {"alpha": (0.5, 2.0)},
    "Elu": {"alpha": (0.5, 2.0, -1.0)},
    "Gelu": {"approximate": ("tanh",)},
    "HardSigmoid": {"alpha": (1 / 6, 1.0, -0.5), "beta": (0.0, 0.75)},
    "LeakyRelu": {"alpha": (0.0, 0.25, 2.0, -0.5)},
    "Selu": {"alpha": (0.5,), "gamma": (2.0,)},
    "Shrink": {"bias": (0.5, -1.0), "lambd": (0.0, 1.5)},
    "ThresholdedRelu": {"alpha": (0.0, 0.5, -1.0)},
}
_TOTAL = (
    *("Abs", "Asinh", "Atan", "Ceil", "Cos", "Dropout", "Erf", "Floor", "HardSwish", "Identity", "Mish", "Neg"),
    *("Relu", "Round", "Sigmoid", "Sign", "Sin", "Softplus", "Softsign", "Tan", "Tanh"),
)
_DOMAINS = {
    **dict.fromkeys(("Acos", "Asin"), (-1.0, 1.0)),
    **dict.fromkeys(("Cosh", "Exp", "Sinh"), (-8.0, 8.0)),
    **dict.fromkeys(("Log", "Reciprocal", "Sqrt"), (0.125, 1e4)),
    "Acosh": (1.0, 1e4),
    "Atanh": (-0.875, 0.875),
}
_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Max", "Min", "Mod")
_UNGUARDED = 0.2


def within(draft: Draft, x: Value, low: float, high: float) -> Value:
    """Mostly clipped into a domain, since nothing after a NaN can be judged."""
    return x if draft.rng.random() < _UNGUARDED else draft.add("Clip", x, min=low, max=high)


def broadcasting(draft: Draft, shape: Shape, may_grow: bool = False) -> Shape:
    """A shape that broadcasts with this one."""
    forms = {
        "scalar": (),
        "same": shape,
        "last": shape[-1:],
        "channel": (*shape[1:2], *[1] * (len(shape) - 2)),
        "ones": (1,) * len(shape),
        "some": tuple(size if draft.rng.random() < 0.5 else 1 for size in shape),
    }
    if may_grow and len(shape) < MOST_RANK:
        forms |= {"more axes": (1,) * (len(shape) + 1), "larger": (2, *(3 if size == 1 else 1 for size in shape))}
    return forms[draft.pick("broadcast", list(forms))]


def operand(draft: Draft, x: Value, style: str = "") -> Value:
    """Something to merge with `x`. Only a new value can have a `style`."""
    earlier = [each for each in draft.results if each.shape == x.shape and each != x]
    kinds = ["constant", "input", *([] if style else ["itself", *["earlier"] * bool(earlier)])]
    match draft.pick("operand", kinds):
        case "itself":
            return x
        case "earlier":
            return earlier[draft.rng.integers(len(earlier))]
        case "input":
            return draft.input(broadcasting(draft, x.shape, True), style or "ties")
    # Optimisers drop and rewrite arithmetic with 0 and 1.
    style = style or draft.pick("constant", ("normal", "ties", "zeros", "ones"))
    return draft.weight(broadcasting(draft, x.shape, True), style)


def _ordered(draft: Draft, x: Value, other: Value) -> tuple[Value, Value]:
    return (other, x) if draft.pick("swapped", (False, True)) else (x, other)


@layer(*_TOTAL, *_HYPER_PARAMETERS)
def function(draft: Draft, op: str, x: Value) -> Value:
    named = {name: draft.pick(name, (None, *options)) for name, options in _HYPER_PARAMETERS.get(op, {}).items()}
    return draft.add(op, x, **named)


@layer(*_DOMAINS)
def partial_function(draft: Draft, op: str, x: Value) -> Value:
    return draft.add(op, within(draft, x, *_DOMAINS[op]))


@layer("Clip")
def clip(draft: Draft, op: str, x: Value) -> Value:
    return draft.add(op, x, min=draft.pick("min", (None, 0.0, -1.0, 0.5)), max=draft.pick("max", (None, 0.5, 6.0)))


@layer("PRelu")
def prelu(draft: Draft, op: str, x: Value) -> Value:
    make = draft.input if draft.pick("slope", ("constant", "input")) == "input" else draft.weight
    return draft.add(op, x, make(broadcasting(draft, x.shape)))


@layer("Add", "Sub", "Mul", "Max", "Min", "Sum", "Mean")
def arithmetic(draft: Draft, op: str, x: Value) -> Value:
    operands = _ordered(draft, x, operand(draft, x))
    count = 2 if op in ("Add", "Sub", "Mul") else draft.pick("operands", (1, 2, 3))
    return draft.add(op, *([x] if count == 1 else operands), *[draft.weight(x.shape) for _ in range(count - 2)])


@layer("Div", "Mod")
def division(draft: Draft, op: str, x: Value) -> Value:
    divisor = operand(draft, x, draft.pick("divisor", ("positive", "negative", "ones")))
    pair = (divisor, within(draft, x, 0.125, 1e4)) if draft.pick("swapped", (False, True)) else (x, divisor)
    return draft.add(op, *pair, fmod=1 if op == "Mod" else None)


@layer("Pow")
def power(draft: Draft, op: str, x: Value) -> Value:
    exponent = draft.pick("exponent", (2.0, 3.0, 1.0, 0.0, 0.5, -1.0, -0.5, 1.5, "varied"))
    if isinstance(exponent, str):
        return draft.add(op, within(draft, x, 0.125, 8.0), operand(draft, x, "normal"))
    base = x if exponent in (0, 1, 2, 3) else within(draft, x, 0.125, 1e4)
    return draft.add(op, base, draft.constant(np.full(broadcasting(draft, x.shape, True), exponent)))


def _as_numbers(draft: Draft, truth: Value, x: Value) -> Value:
    if draft.pick("use", ("Cast", "Where")) == "Cast":
        return draft.add("Cast", truth, to=TensorProto.FLOAT)
    return draft.add("Where", truth, x, draft.weight(()))


@layer("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
def comparison(draft: Draft, op: str, x: Value) -> Value:
    return _as_numbers(draft, draft.add(op, *_ordered(draft, x, operand(draft, x))), x)


@layer("And", "Or", "Xor", "Not")
def logic(draft: Draft, op: str, x: Value) -> Value:
    truths = [draft.add(test, x, draft.weight((), "ties")) for test in ("Greater", "Less")[: 1 + (op != "Not")]]
    return _as_numbers(draft, draft.add(op, *truths), x)


@layer("Where")
def where(draft: Draft, op: str, x: Value) -> Value:
    mask = draft.constant(draft.rng.random(broadcasting(draft, x.shape)) < 0.5)
    return draft.add(op, mask, *_ordered(draft, x, draft.weight(x.shape[-1:])))


@layer("Cast")
def through_integers(draft: Draft, op: str, x: Value) -> Value:
    kind = draft.pick("to", ("int32", "int64", "bool"))
    # A cast from outside the range is undefined, so this clip is never left out.
    cast = draft.add(op, draft.add("Clip", x, min=-1e3, max=1e3), to=TensorProto.DataType.Value(kind.upper()))
    if kind != "bool" and (then := draft.pick("then", (None, *_ARITHMETIC))):
        cast = draft.add(then, cast, draft.constant(np.array(draft.pick("by", (2, 3, -3)), kind)))
    return draft.add(op, cast, to=TensorProto.FLOAT)


@layer("QuantizeLinear")
def quantisation(draft: Draft, op: str, x: Value) -> Value:
    is_sliced = x.rank > 1 and draft.takes(op, "axis") and draft.pick("per axis", (False, True))
    axis = draft.axis(x.rank) if is_sliced else None
    shape = () if axis is None else (x.shape[axis],)
    scale = draft.constant(draft.rng.choice([0.011, 0.07, 0.3], shape))
    kind, centre = draft.pick("zero point", (("uint8", 0), ("uint8", 128), ("int8", 0), ("int8", -20)))
    zero = draft.constant(np.full(shape, centre, kind))
    return draft.add("DequantizeLinear", draft.add(op, x, scale, zero, axis=axis), scale, zero, axis=axis)

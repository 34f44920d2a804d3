"""Functions of one value, and merges of several."""

import numpy as np
from onnx import TensorProto

from neurofuzz.runtimes.generator.builder import MOST_RANK, ModelBuilder, Value, layer
from neurofuzz.runtimes.test_case import Shape

_HYPER_PARAMETERS: dict[str, dict[str, tuple[object, ...]]] = {
    "Celu": {"alpha": (0.5, 2.0)},
    "Elu": {"alpha": (0.5, 2.0, -1.0)},
    "Gelu": {"approximate": ("tanh",)},
    "HardSigmoid": {"alpha": (1 / 6, 1.0, -0.5), "beta": (0.0, 0.75)},
    "LeakyRelu": {"alpha": (0.0, 0.25, 2.0, -0.5)},
    "Selu": {"alpha": (0.5,), "gamma": (2.0,)},
    "Shrink": {"bias": (0.5, -1.0), "lambd": (0.0, 1.5)},
    "Swish": {"alpha": (0.5, 2.0)},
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
_INTEGERS = {"int32": (-1e3, 1e3), "int64": (-1e3, 1e3), "int8": (-100.0, 100.0), "uint8": (0.0, 250.0)}
_UNGUARDED = 0.2


def within(graph: ModelBuilder, x: Value, low: float, high: float) -> Value:
    """Mostly clipped into a domain, since nothing after a NaN can be judged."""
    return x if graph.rng.random() < _UNGUARDED else graph.add("Clip", x, min=low, max=high)


def broadcasting(graph: ModelBuilder, shape: Shape, may_grow: bool = False) -> Shape:
    """A shape that broadcasts with this one."""
    forms = {
        "scalar": (),
        "same": shape,
        "last": shape[-1:],
        "channel": (*shape[1:2], *[1] * (len(shape) - 2)),
        "ones": (1,) * len(shape),
        "some": tuple(size if graph.rng.random() < 0.5 else 1 for size in shape),
    }
    if may_grow and len(shape) < MOST_RANK:
        forms |= {"more axes": (1,) * (len(shape) + 1), "larger": (2, *(3 if size == 1 else 1 for size in shape))}
    return forms[graph.pick("broadcast", list(forms))]


def operand(graph: ModelBuilder, x: Value, style: str = "") -> Value:
    """Something to merge with `x`. Only a new value can have a `style`."""
    earlier = [each for each in graph.results if each.shape == x.shape and each != x]
    kinds = ["constant", "input", *([] if style else ["itself", *["earlier"] * bool(earlier)])]
    match graph.pick("operand", kinds):
        case "itself":
            return x
        case "earlier":
            return earlier[graph.rng.integers(len(earlier))]
        case "input":
            return graph.input(broadcasting(graph, x.shape, True), style or "ties")
    # Optimisers drop and rewrite arithmetic with 0 and 1.
    style = style or graph.pick("constant", ("normal", "ties", "zeros", "ones"))
    return graph.weight(broadcasting(graph, x.shape, True), style)


def _ordered(graph: ModelBuilder, x: Value, other: Value) -> tuple[Value, Value]:
    return (other, x) if graph.pick("swapped", (False, True)) else (x, other)


@layer(*_TOTAL, *_HYPER_PARAMETERS)
def function(graph: ModelBuilder, op: str, x: Value) -> Value:
    named = {name: graph.pick(name, (None, *options)) for name, options in _HYPER_PARAMETERS.get(op, {}).items()}
    return graph.add(op, x, **named)


@layer(*_DOMAINS)
def partial_function(graph: ModelBuilder, op: str, x: Value) -> Value:
    return graph.add(op, within(graph, x, *_DOMAINS[op]))


@layer("Clip")
def clip(graph: ModelBuilder, op: str, x: Value) -> Value:
    # Only from opset 13 does the specification say what bounds that cross should give.
    low = graph.pick("min", (None, 0.0, -1.0, 0.5, *[2.0] * (graph.opset >= 13)))
    return graph.add(op, x, min=low, max=graph.pick("max", (None, 0.5, 6.0)))


@layer("PRelu")
def prelu(graph: ModelBuilder, op: str, x: Value) -> Value:
    make = graph.input if graph.pick("slope", ("constant", "input")) == "input" else graph.weight
    return graph.add(op, x, make(broadcasting(graph, x.shape)))


@layer("Add", "Sub", "Mul", "Max", "Min", "Sum", "Mean")
def arithmetic(graph: ModelBuilder, op: str, x: Value) -> Value:
    operands = _ordered(graph, x, operand(graph, x))
    count = 2 if op in ("Add", "Sub", "Mul") else graph.pick("operands", (1, 2, 3))
    return graph.add(op, *([x] if count == 1 else operands), *[graph.weight(x.shape) for _ in range(count - 2)])


@layer("Div", "Mod")
def division(graph: ModelBuilder, op: str, x: Value) -> Value:
    divisor = operand(graph, x, graph.pick("divisor", ("positive", "negative", "ones")))
    pair = (divisor, within(graph, x, 0.125, 1e4)) if graph.pick("swapped", (False, True)) else (x, divisor)
    return graph.add(op, *pair, fmod=1 if op == "Mod" else None)


@layer("Pow")
def power(graph: ModelBuilder, op: str, x: Value) -> Value:
    exponent = graph.pick("exponent", (2.0, 3.0, 1.0, 0.0, 0.5, -1.0, -0.5, 1.5, "varied"))
    if not isinstance(exponent, float):
        return graph.add(op, within(graph, x, 0.125, 8.0), operand(graph, x, "normal"))
    base = x if exponent in (0, 1, 2, 3) else within(graph, x, 0.125, 1e4)
    kind = graph.pick("type", ("float32", "int64")) if exponent.is_integer() and graph.opset >= 12 else "float32"
    return graph.add(op, base, graph.constant(np.full(broadcasting(graph, x.shape, True), exponent, kind)))


def _as_numbers(graph: ModelBuilder, truth: Value, x: Value) -> Value:
    if graph.pick("use", ("Cast", "Where")) == "Cast":
        return graph.add("Cast", truth, to=TensorProto.FLOAT)
    return graph.add("Where", truth, x, graph.weight(()))


@layer("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
def comparison(graph: ModelBuilder, op: str, x: Value) -> Value:
    return _as_numbers(graph, graph.add(op, *_ordered(graph, x, operand(graph, x))), x)


@layer("And", "Or", "Xor", "Not")
def logic(graph: ModelBuilder, op: str, x: Value) -> Value:
    truths = [graph.add(test, x, graph.weight((), "ties")) for test in ("Greater", "Less")[: 1 + (op != "Not")]]
    return _as_numbers(graph, graph.add(op, *truths), x)


@layer("Where")
def where(graph: ModelBuilder, op: str, x: Value) -> Value:
    mask = graph.constant(graph.rng.random(broadcasting(graph, x.shape, True)) < graph.pick("true", (0.5, 0.5, 0, 1)))
    return graph.add(op, mask, *_ordered(graph, x, graph.weight(broadcasting(graph, x.shape))))


def _as_integers(graph: ModelBuilder, x: Value, kind: str) -> Value:
    # A cast from outside the range is undefined, so this clip is never left out.
    low, high = _INTEGERS.get(kind, _INTEGERS["int32"])
    return graph.add("Cast", graph.add("Clip", x, min=low, max=high), to=TensorProto.DataType.Value(kind.upper()))


@layer("Cast")
def through_integers(graph: ModelBuilder, op: str, x: Value) -> Value:
    kind = graph.pick("to", (*_INTEGERS, "bool"))
    cast = _as_integers(graph, x, kind)
    if kind in ("int32", "int64") and (then := graph.pick("then", (None, *_ARITHMETIC, "Abs", "Neg", "Sign"))):
        others = [np.array(graph.pick("by", (2, 3, -3)), kind)] if then in _ARITHMETIC else []
        cast = graph.add(then, cast, *map(graph.constant, others))
    return graph.add(op, cast, to=TensorProto.FLOAT)


@layer("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot")
def bitwise(graph: ModelBuilder, op: str, x: Value) -> Value:
    kind = graph.pick("to", list(_INTEGERS))
    mask = graph.rng.integers(0, 100, broadcasting(graph, x.shape)).astype(kind)
    result = graph.add(op, _as_integers(graph, x, kind), *[graph.constant(mask)] * (op != "BitwiseNot"))
    return graph.add("Cast", result, to=TensorProto.FLOAT)

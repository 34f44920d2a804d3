"""Groups of nodes that optimisers fuse, and near misses that they must leave alone."""

import numpy as np

from neurofuzz.runtimes.generator.builder import ModelBuilder, Value, pattern
from neurofuzz.runtimes.generator.elementwise import broadcasting
from neurofuzz.runtimes.test_case import InvalidModel

_ACTIVATIONS = "Relu Clip Sigmoid Tanh LeakyRelu HardSigmoid HardSwish Elu PRelu"
_REDUCTIONS = "ReduceSum ReduceMean ReduceMax ReduceL2"
_FOLLOWERS = {
    "Conv ConvTranspose": f"Add Mul BatchNormalization Conv MaxPool AveragePool GlobalAveragePool {_ACTIVATIONS}",
    "MaxPool AveragePool": "Conv Relu GlobalMaxPool Transpose",
    "Pad": "Conv ConvTranspose MaxPool AveragePool Pad",
    "Transpose": f"MatMul Gemm Transpose Conv Softmax Concat Split Pad Slice Gather Reshape ArgMax Resize Tile Squeeze "
    f"Unsqueeze Add {_REDUCTIONS}",
    "MatMul": "Add Mul Div BatchNormalization Transpose Softmax QuantizeLinear",
    "Gemm": f"Sum Transpose BatchNormalization Mul {_ACTIVATIONS}",
    "Mul Div": "MatMul Gemm Add Mul Conv ConvTranspose",
    "Add Sub": "Relu LayerNormalization Gelu Softmax Conv Add Mul",
    "Relu Clip Max Min": "Clip Relu Max Min Conv MaxPool GlobalAveragePool Add",
    "BatchNormalization": "Add Mul Relu Conv",
    "Reshape Flatten Squeeze Unsqueeze Expand": f"Reshape Transpose Squeeze Unsqueeze Gather MatMul {_REDUCTIONS}",
    "Slice Split Concat Gather": "Slice Split Concat Gather",
    _REDUCTIONS: f"Reshape Unsqueeze BatchNormalization Mul QuantizeLinear {_REDUCTIONS}",
    "Cast": "Cast",
}
# After each operator, those that optimisers merge with it or move across it.
FOLLOWERS = {op: after.split() for ops, after in _FOLLOWERS.items() for op in ops.split()}


def _number(graph: ModelBuilder, name: str, usual: float, *others: float) -> Value:
    """Most often the constant that the optimiser looks for."""
    return graph.constant(graph.pick(name, (usual, usual, *others)))


def _axes(graph: ModelBuilder, x: Value, name: str = "axes") -> list[int]:
    forms = {"last": [-1], "first": [0], "channel": [1 % x.rank], "all": list(range(x.rank))}
    forms |= {"last two": [-2, -1], "spatial": list(range(2, x.rank))} if x.rank > 2 else {}
    return forms[graph.pick(name, ["last", *forms])]


def _other_axes(graph: ModelBuilder, x: Value, axes: list[int]) -> list[int]:
    return axes if graph.pick("same axes", (True, True, False)) else _axes(graph, x, "other axes")


@pattern("spelt-out norm", least=1)
def spelt_out_norm(graph: ModelBuilder, x: Value) -> Value:
    if not x.rank:
        raise InvalidModel("a scalar has no axis")
    x = graph.add("Add", x, graph.input(x.shape)) if graph.pick("skip", (False, True)) else x
    axes, is_centred = _axes(graph, x), graph.pick("centred", (True, True, False))
    centred = graph.add("Sub", x, graph.add("ReduceMean", x, axes=axes)) if is_centred else x
    power = graph.add("Pow", centred, _number(graph, "power", 2.0, 4.0))
    variance = graph.add("ReduceMean", power, axes=_other_axes(graph, x, axes))
    first, second = ("Add", "Sqrt")[:: graph.pick("epsilon inside", (1, 1, -1))]
    for op in (first, second):
        variance = graph.add(op, variance, *([_number(graph, "epsilon", 1e-5, 0.5)] if op == "Add" else []))
    shape = x.shape[-1:] if graph.pick("usual scale", (True, False)) else broadcasting(graph, x.shape)
    scaled = graph.add("Mul", graph.add("Div", centred, variance), graph.weight(shape))
    return graph.add("Add", scaled, graph.weight(shape)) if is_centred else scaled


@pattern("spelt-out unit length", least=1)
def spelt_out_unit_length(graph: ModelBuilder, x: Value) -> Value:
    power = graph.add("Pow", x, _number(graph, "power", 2.0, 4.0))
    total = graph.add("ReduceSum", power, axes=_axes(graph, x))
    guarded = graph.add(graph.pick("guard", ("Add", "Max")), total, _number(graph, "epsilon", 1e-6, 0.5))
    return graph.add("Div", x, graph.add("Sqrt", guarded))


@pattern("spelt-out softmax", least=1)
def spelt_out_softmax(graph: ModelBuilder, x: Value) -> Value:
    axes = _axes(graph, x)
    if graph.pick("shifted", (True, False)):
        x = graph.add("Sub", x, graph.add("ReduceMax", x, axes=_other_axes(graph, x, axes)))
    powers = graph.add("Exp", x)
    shares = graph.add("Div", powers, graph.add("ReduceSum", powers, axes=axes))
    return graph.add("Log", shares) if graph.pick("logarithm", (False, True)) else shares


@pattern("spelt-out gelu")
def spelt_out_gelu(graph: ModelBuilder, x: Value) -> Value:
    if graph.pick("form", ("erf", "tanh")) == "erf":
        gate = graph.add("Erf", graph.add("Div", x, _number(graph, "root", 2**0.5, 1.5)))
    else:
        cube = graph.add("Mul", graph.add("Pow", x, graph.constant(3.0)), _number(graph, "cubic", 0.044715, 0.1))
        gate = graph.add(
            "Tanh", graph.add("Mul", graph.add("Add", x, cube), _number(graph, "slope", 0.7978845608, 1.0))
        )
    gate, half = graph.add("Add", gate, _number(graph, "offset", 1.0, 2.0)), _number(graph, "half", 0.5, 0.25)
    if graph.pick("halved first", (True, False)):
        return graph.add("Mul", graph.add("Mul", x, half), gate)
    return graph.add("Mul", graph.add("Mul", x, gate), half)


@pattern("spelt-out swish")
def spelt_out_swish(graph: ModelBuilder, x: Value) -> Value:
    scaled = graph.add("Mul", x, graph.weight(broadcasting(graph, x.shape))) if graph.pick("scaled", (0, 1)) else x
    match kind := graph.pick("gate", ("Sigmoid", "HardSigmoid", "clipped", "mish", "quotient")):
        case "clipped":
            shifted = graph.add("Add", scaled, _number(graph, "offset", 3.0, 2.0))
            gate = graph.add(
                "Clip", shifted, min=graph.pick("min", (0.0, 0.0, -1.0)), max=_number(graph, "max", 6.0, 5.0)
            )
            gate = graph.add("Div", gate, _number(graph, "divisor", 6.0, 5.0))
        case "mish":
            grown = graph.add("Add", graph.add("Exp", scaled), _number(graph, "offset", 1.0, 2.0))
            gate = graph.add("Tanh", graph.add("Log", grown))
        case "quotient":
            decayed = graph.add("Exp", graph.add("Neg", scaled))
            return graph.add("Div", x, graph.add("Add", decayed, _number(graph, "offset", 1.0, 2.0)))
        case _:
            gate = graph.add(kind, scaled, alpha=graph.pick("alpha", (None, 1 / 6)) if kind != "Sigmoid" else None)
    return graph.add("Mul", x if graph.pick("gates itself", (True, True, False)) else graph.input(x.shape), gate)


@pattern("spelt-out rectifier")
def spelt_out_rectifier(graph: ModelBuilder, x: Value) -> Value:
    slope = graph.constant(np.full(broadcasting(graph, x.shape), graph.pick("slope", (0.25, 2.0, -0.5))))
    match form := graph.pick("form", ("Max", "Min", "Where", "two halves")):
        case "Where":
            is_above = graph.add("Greater", x, _number(graph, "threshold", 0.0, 0.5))
            return graph.add(form, is_above, x, graph.add("Mul", x, slope))
        case "two halves":
            below = graph.add("Mul", graph.add("Relu", graph.add("Neg", x)), slope)
            return graph.add(graph.pick("join", ("Sub", "Add")), graph.add("Relu", x), below)
    return graph.add(form, x, graph.add("Mul", x, slope))


@pattern("times a reciprocal")
def times_reciprocal(graph: ModelBuilder, x: Value) -> Value:
    one = graph.weight(broadcasting(graph, x.shape), "ones")
    return graph.add("Mul", graph.add("Div", one, x), graph.input(x.shape))


@pattern("spelt-out attention", least=2, most=4)
def spelt_out_attention(graph: ModelBuilder, x: Value) -> Value:
    keys, values = (graph.input((*x.shape[:-2], 3, width)) for width in (x.shape[-1], graph.pick("width", (2, 16))))
    swapped = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    scores = graph.add("MatMul", x, graph.add("Transpose", keys, perm=swapped))
    for op in graph.pick("scores", ((), ("Mul",), ("Div",), ("Add",), ("Mul", "Add"), ("Add", "Mul"))):
        shape = broadcasting(graph, scores.shape)
        scores = graph.add(op, scores, graph.input(shape) if op == "Add" else graph.weight(shape, "positive"))
    return graph.add("MatMul", graph.add("Softmax", scores, axis=graph.pick("axis", (-1, -1, -2))), values)


@pattern("shuffle", least=2, most=4)
def shuffle(graph: ModelBuilder, x: Value) -> Value:
    axis = graph.pick("axis", range(x.rank))
    groups = next((n for n in (2, 3) if x.shape[axis] % n == 0), 1)
    apart = graph.add("Reshape", x, shape=[*x.shape[:axis], groups, -1, *x.shape[axis + 1 :]])
    order = [*range(axis), axis + 1, axis, *range(axis + 2, apart.rank)]
    order = order if graph.pick("usual order", (True, False)) else graph.rng.permutation(order).tolist()
    return graph.add("Reshape", graph.add("Transpose", apart, perm=order), shape=list(x.shape))


@pattern("cut and joined", least=1)
def cut_and_joined(graph: ModelBuilder, x: Value) -> Value:
    axis = graph.axis(x.rank)
    size, half = x.shape[axis], x.shape[axis] // 2
    match graph.pick("cut", ("Split", "Slice", "interleaved", "Gather")):
        case "Split":
            parts = graph.add_several("Split", 2, x, axis=axis, split=[half, size - half])
        case "Slice":
            parts = [graph.add("Slice", x, starts=[a], ends=[b], axes=[axis]) for a, b in ((0, half), (half, size))]
        case "interleaved":
            parts = [graph.add("Slice", x, starts=[a], ends=[size], axes=[axis], steps=[2]) for a in (0, 1)]
        case _:
            parts = [graph.add("Gather", x, indices=[place], axis=axis) for place in range(min(size, 3))]
    parts = {"same": parts, "reversed": parts[::-1], "twice": parts * 2}[
        graph.pick("order", ("same", "reversed", "twice"))
    ]
    return graph.add(
        "Concat", *parts, axis=axis if graph.pick("same axis", (True, False)) else graph.axis(x.rank, "to")
    )


@pattern("wide convolution", least=4, most=4)
def wide_convolution(graph: ModelBuilder, x: Value) -> Value:
    """With channels enough for the optimiser's blocked layout, and perhaps a skip connection."""
    if x.shape[1] % 8:
        x = graph.add("Conv", x, graph.weight((graph.pick("channels", (8, 16)), x.shape[1], 1, 1)))
    channels, size = x.shape[1], graph.pick("kernel", (1, 3))
    group = graph.pick("group", (1, 1, channels, max(channels // 16, 1)))
    outputs = channels if group > 1 else graph.pick("filters", (channels, channels, 5, 16, 32))
    bias = graph.weight((outputs,)) if graph.pick("bias", (False, True)) else None
    kernel = graph.weight((outputs, channels // group, size, size))
    y = graph.add("Conv", x, kernel, B=bias, group=group, pads=[size // 2] * 4)
    y = graph.add("Relu", y) if graph.pick("rectified", (False, True)) else y
    join = graph.pick("join", (None, None, "Add", "Add", "Mul", "Concat")) if y.shape == x.shape else None
    x = graph.add("GlobalAveragePool", x) if join in ("Add", "Mul") and graph.pick("pooled", (False, True)) else x
    return graph.add(join, y, x, axis=1 if join == "Concat" else None) if join else y


@pattern("computed shape", least=2)
def computed_shape(graph: ModelBuilder, x: Value) -> Value:
    """As exporters write a model whose sizes may change."""
    if graph.opset < 15:
        raise InvalidModel("ONNX's inference does not follow computed shapes")
    start, end = graph.pick("start", (None, 1, -1)), graph.pick("end", (None, 1, -1))
    sizes = list(x.shape[start:end])
    shape = graph.foreseen(graph.add("Shape", x, start=start, end=end), sizes)
    match graph.pick("use", ("Reshape", "Expand", "ConstantOfShape")):
        case "Reshape":
            order = graph.pick("order", (1, -1))
            target = graph.add("Concat", *[shape, graph.constant([-1])][::order], axis=0)
            return graph.add("Reshape", x, graph.foreseen(target, [n for part in [sizes, [-1]][::order] for n in part]))
        case "Expand":
            filled = graph.add("Expand", graph.weight(()), shape)
        case _:
            filled = graph.add("ConstantOfShape", shape, value=np.full(1, np.pi, np.float32))
    return graph.add(graph.pick("join", ("Add", "Mul")), x, filled)

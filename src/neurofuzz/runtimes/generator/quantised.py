"""Quantised layers: float operators between QuantizeLinear and DequantizeLinear, and the integer operators.

Weights have seven bits. With eight, ONNX Runtime and OpenVINO document that sums saturate on a CPU without VNNI.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import TensorProto

from neurofuzz.graph.node import Node
from neurofuzz.graph.operator_table import OPERATORS, Trait
from neurofuzz.runtimes.generator.builder import ModelBuilder, Value, layer, operators_for, pattern
from neurofuzz.runtimes.generator.windows import window
from neurofuzz.runtimes.test_case import InvalidModel, Shape

IN_EIGHT_BITS = "in eight bits"
_LARGEST_WEIGHT = 63
_ZERO_POINTS = (("uint8", 0), ("uint8", 128), ("uint8", 255), ("int8", 0), ("int8", -20), ("int8", -128))
# Those that runtimes have integer kernels for, or move quantisation across.
_QUANTISABLE = (
    "Conv Conv Conv ConvTranspose MatMul Gemm Add Sub Mul Max Concat Relu Clip LeakyRelu PRelu Sigmoid Softmax Where "
    "MaxPool AveragePool GlobalAveragePool GlobalMaxPool Resize Pad Reshape Transpose Squeeze Unsqueeze Slice Split "
    "Gather Tile Expand DepthToSpace ReduceMax ReduceMin ReduceMean ReduceSum InstanceNormalization Abs TopK"
)


@dataclass(frozen=True)
class _Grid:
    """The scale and zero point of a quantised tensor."""

    scale: Value
    zero: Value
    is_signed: bool

    def quantised(self, graph: ModelBuilder, x: Value) -> Value:
        if x.name in graph.inputs and not any(x.name in node.inputs for node in graph.nodes):
            # A value near a tie may round either way, and then nothing that sums it can be judged.
            scale = graph.constants[self.scale.name]
            graph.inputs[x.name] = np.asarray((np.round(graph.inputs[x.name] / scale) + 0.25) * scale, np.float32)
        return graph.add("QuantizeLinear", x, self.scale, self.zero)

    def real(self, graph: ModelBuilder, levels: Value) -> Value:
        return graph.add("DequantizeLinear", levels, self.scale, self.zero)

    def rounded(self, graph: ModelBuilder, x: Value) -> Value:
        return self.real(graph, self.quantised(graph, x))


def _grid(graph: ModelBuilder, name: str, is_signed: bool | None = None) -> _Grid:
    options = [each for each in _ZERO_POINTS if is_signed in (None, each[0] == "int8")]
    kind, centre = graph.pick(f"{name} zero point", options)
    scale = graph.constant(graph.pick(f"{name} scale", (0.011, 0.07, 0.3)))
    return _Grid(scale, graph.constant(np.array(centre, kind)), kind == "int8")


def _weight(graph: ModelBuilder, real: np.ndarray, axis: int | None, is_signed: bool = False) -> tuple[Value, _Grid]:
    """The levels of these weights, with one scale or, perhaps, one for each slice along `axis`.

    `is_signed` tells whether the other factor is. Unsigned weights would then fill all eight bits.
    """
    is_sliced = axis is not None and graph.opset >= 13 and graph.pick("per channel", (False, True))
    across = tuple(each for each in range(real.ndim) if not is_sliced or each != axis)
    scale = np.maximum(abs(real).max(across, keepdims=True), 1e-6) / _LARGEST_WEIGHT
    kind, centre = graph.pick("weight zero point", (("int8", 0), ("int8", 0), ("uint8", 128))[: 3 - is_signed])
    levels, scale = (np.round(real / scale) + centre).astype(kind), scale.reshape([-1] * is_sliced)
    return graph.constant(levels), _Grid(
        graph.constant(scale), graph.constant(np.full(scale.shape, centre, kind)), kind == "int8"
    )


def _with_integer_weights(graph: ModelBuilder, node: Node, grid: _Grid) -> Node:
    """As a quantiser writes a linear layer. Float weights there would be quantised as each runtime sees fit."""
    x, weight, *bias = node.inputs
    if not all(name in graph.constants for name in (weight, *bias)):
        raise InvalidModel("only constant weights are quantised")
    real = graph.constants[weight]
    is_first = node.op == "Conv" or node.attributes.get("transB")
    axis = None if node.op == "ConvTranspose" or real.ndim == 1 else 0 if is_first else real.ndim - 1
    with graph.deriving_from(weight, *bias):
        levels, own = _weight(graph, real, axis, grid.is_signed)
        along = axis if own.scale.shape else None
        inputs = [x, graph.add("DequantizeLinear", levels, own.scale, own.zero, axis=along).name]
        if bias:
            scale, real = graph.constants[grid.scale.name] * graph.constants[own.scale.name], graph.constants[bias[0]]
            if real.ndim != 1 or scale.shape not in ((), real.shape):
                raise InvalidModel("the bias has no scale of its own")
            whole = graph.constant(np.round(real / scale).clip(-(2**24), 2**24).astype(np.int32))
            inputs.append(
                graph.add("DequantizeLinear", whole, graph.constant(scale), axis=0 if scale.shape else None).name
            )
    return replace(node, inputs=tuple(inputs))


def add_in_eight_bits(graph: ModelBuilder, node: Node) -> Value:
    """Add a node, with its operands and its first result quantised."""
    grid, rounded = _grid(graph, "input"), dict[str, str]()
    for name in node.inputs[: 1 if node.is_a(Trait.LINEAR_LAYER) else None]:
        if name and name not in (*graph.constants, *rounded) and graph.is_float(name):
            own = (
                grid
                if not rounded or graph.pick("shared scale", (True, False))
                else _grid(graph, "other", grid.is_signed)
            )
            with graph.deriving_from(name):
                rounded[name] = own.rounded(graph, graph.value(name)).name
    node = replace(node, inputs=tuple(rounded.get(name, name) for name in node.inputs))
    graph.add_node(_with_integer_weights(graph, node, grid) if node.is_a(Trait.LINEAR_LAYER) else node)
    y = graph.value(node.outputs[0])
    if not graph.is_float(y.name):
        raise InvalidModel("the result is no float")
    match graph.pick("activation", (None, None, "Relu", "Clip")):
        case "Relu":
            y = graph.add("Relu", y)
        case "Clip":
            y = graph.add("Clip", y, min=graph.pick("least", (0.0, 0.5, -1.0)), max=6.0)
    return (grid if graph.pick("keeps its scale", (True, False)) else _grid(graph, "output", grid.is_signed)).rounded(
        graph, y
    )


@pattern(IN_EIGHT_BITS, least=1)
def in_eight_bits(graph: ModelBuilder, x: Value) -> Value:
    present = operators_for(graph.opset, x.rank)
    op = graph.pick("operator", [op for op in _QUANTISABLE.split() if op in present])
    OPERATORS[op].generate.build(graph, op, x)
    return add_in_eight_bits(graph, graph.nodes.pop())


def _integer_layer(graph: ModelBuilder, op: str, x: Value, shape: Shape, axis: int | None, **named: Any) -> Value:
    # ONNX Runtime's ConvInteger takes the input for its signed factor, which then saturates.
    grid = _grid(graph, "input", False if op == "ConvInteger" else None)
    levels = grid.quantised(graph, x)
    weight, own = _weight(
        graph, graph.rng.standard_normal(shape), axis if op.startswith("QLinear") else None, grid.is_signed
    )
    if op.endswith("Integer"):
        zeros = (grid.zero, own.zero)[: graph.pick("zero points", (2, 2, 1, 0))]
        return graph.add("Cast", graph.add(op, levels, weight, *zeros, **named), to=TensorProto.FLOAT)
    result = _grid(graph, "output", grid.is_signed)
    operands = levels, grid.scale, grid.zero, weight, own.scale, own.zero, result.scale, result.zero
    return result.real(graph, graph.add(op, *operands, **named))


@layer("QLinearConv", "ConvInteger", least=3)
def integer_convolution(graph: ModelBuilder, op: str, x: Value) -> Value:
    named, group = window(graph, op, x), graph.pick("depthwise", (False, True)) and x.shape[1]
    filters = graph.pick("filters", (1, 3, 8)) * (group or 1)
    if op == "QLinearConv" and graph.pick("bias", (False, True)):
        named["B"] = graph.constant(graph.rng.integers(-3000, 3000, filters, np.int32))
    shape = (filters, 1 if group else x.shape[1], *named["kernel_shape"])
    return _integer_layer(graph, op, x, shape, 0, group=group or None, **named)


@layer("QLinearMatMul", "MatMulInteger", least=1)
def integer_product(graph: ModelBuilder, op: str, x: Value) -> Value:
    matrix = (x.shape[-1], graph.pick("width", (1, 3, 8, 17)))
    forms = {"matrix": matrix, "vector": matrix[:1], "batch": (*x.shape[:-2], *matrix)}
    form = graph.pick("form", list(forms))
    return _integer_layer(graph, op, x, forms[form], 1 if form == "matrix" else None)


@layer("DynamicQuantizeLinear", least=1)
def dynamic_quantisation(graph: ModelBuilder, op: str, x: Value) -> Value:
    levels, scale, zero = graph.add_several(op, 3, x)
    if graph.pick("then", ("DequantizeLinear", "MatMulInteger")) == "DequantizeLinear":
        return graph.add("DequantizeLinear", levels, scale, zero)
    weight, own = _weight(graph, graph.rng.standard_normal((x.shape[-1], graph.pick("width", (1, 3, 17)))), None)
    sums = graph.add("Cast", graph.add("MatMulInteger", levels, weight, zero, own.zero), to=TensorProto.FLOAT)
    return graph.add("Mul", sums, graph.add("Mul", scale, own.scale))


@layer("QuantizeLinear")
def quantisation(graph: ModelBuilder, op: str, x: Value) -> Value:
    is_sliced = x.rank > 1 and graph.takes(op, "axis") and graph.pick("per axis", (False, True))
    axis = graph.axis(x.rank) if is_sliced else None
    shape: Shape = () if axis is None else (x.shape[axis],)
    block = None
    if axis is not None and graph.takes(op, "block_size") and (block := graph.pick("block_size", (None, None, 2))):
        shape = tuple(-(-size // block) if each == axis % x.rank else size for each, size in enumerate(x.shape))
    scale = graph.constant(graph.rng.choice([0.011, 0.07, 0.3], shape))
    point = graph.pick("zero point", (None, *_ZERO_POINTS))
    grid = [scale, *([graph.constant(np.full(shape, point[1], point[0]))] if point else [])]
    levels = graph.add(op, x, *grid, axis=axis, block_size=block)
    return graph.add("DequantizeLinear", levels, *grid, axis=axis, block_size=block)

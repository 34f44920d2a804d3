"""ONNX's integer operators, written out in the float operators by which the specification defines them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from neurofuzz.graph.builder import GraphBuilder
from neurofuzz.graph.node import Node, PlainGraph

_OPSET = 21


def _centred(graph: GraphBuilder, levels: str, zero: str, shape: list[int] | None = None) -> str:
    real = graph.op("Cast", levels, to=TensorProto.FLOAT)
    return graph.op("Sub", real, _spread(graph, graph.op("Cast", zero, to=TensorProto.FLOAT), shape)) if zero else real


def _spread(graph: GraphBuilder, values: str, shape: list[int] | None) -> str:
    return graph.op("Reshape", values, shape) if shape else values


def _sums(graph: GraphBuilder, node: Node, x: str, x_zero: str, w: str, w_zero: str, bias: str = "") -> str:
    """The product or convolution of the levels, less their zero points. It is exact in float64."""
    if "Conv" not in node.op:
        return graph.op("MatMul", _centred(graph, x, x_zero), _centred(graph, w, w_zero))
    # With the filters on the last axis, a zero point for each of them broadcasts.
    weight = graph.op("Transpose", _centred(graph, graph.op("Transpose", w), w_zero))
    return graph.op("Conv", _centred(graph, x, x_zero), weight, B=bias and _centred(graph, bias, ""), **node.attributes)


def _integer(graph: GraphBuilder, node: Node) -> list[str]:
    x, w, x_zero, w_zero, *_ = *node.inputs, "", ""
    return [_sums(graph, node, x, x_zero, w, w_zero)]


def _requantised(graph: GraphBuilder, node: Node) -> list[str]:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = node.inputs
    sums = _sums(graph, node, x, x_zero, w, w_zero, *bias)
    axis = 1 if "Conv" in node.op else -1
    real = graph.op("Mul", graph.op("DequantizeLinear", sums, w_scale, axis=axis), x_scale)
    return [graph.op("QuantizeLinear", real, scale, zero)]


def _dynamic(graph: GraphBuilder, node: Node) -> list[str]:
    x = node.inputs[0]
    low, high = (graph.op(op, graph.op(f"Reduce{op}", x, keepdims=0), 0.0) for op in ("Min", "Max"))
    scale = graph.op("Div", graph.op("Sub", high, low), 255.0)
    zero = graph.op("QuantizeLinear", graph.op("Neg", low), scale, np.uint8(0))
    return [graph.op("QuantizeLinear", x, scale, zero), scale, zero]


DEFINITIONS: dict[str, Callable[[GraphBuilder, Node], list[str]]] = {
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), _integer),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul"), _requantised),
    "DynamicQuantizeLinear": _dynamic,
}


def written_out(plain: PlainGraph) -> PlainGraph:
    """The graph with each integer operator replaced by its definition. Its values keep their names and types."""
    graph = GraphBuilder(_OPSET, prefix="definition/", shares=False)
    for node in plain.nodes:
        if node.op not in DEFINITIONS:
            graph.add_node(node)
            continue
        for result, name in zip(DEFINITIONS[node.op](graph, node), node.outputs, strict=False):
            if node.op.endswith("Integer"):
                result = graph.op("Cast", graph.op("Round", result), to=TensorProto.INT32)
            graph.add_node(Node("Identity", (result,), (name,), {}, _OPSET))
    return replace(plain, nodes=graph.nodes, constants={**plain.constants, **graph.constants})

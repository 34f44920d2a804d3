"""Turn protobuf into nodes, in an order in which they can run."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import onnx
import onnx.inliner

from neurofuzz.graph.node import Node, UnsupportedGraph
from neurofuzz.graph.operators import OPERATORS
from neurofuzz.graph.tensors import read_tensor, torch_dtype

_STANDARD_DOMAINS = ("", "ai.onnx")


def inline_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def standard_opset(model: onnx.ModelProto) -> int:
    versions = [entry.version for entry in model.opset_import if entry.domain in _STANDARD_DOMAINS]
    return max(versions, default=1)


def check_supported(graph: onnx.GraphProto) -> None:
    """Name every missing operator at once, so that the user does not meet them one by one."""
    if missing := sorted(set(_operators(graph)) - OPERATORS.keys()):
        raise UnsupportedGraph(f"unsupported operators: {', '.join(missing)}")
    if graph.sparse_initializer:
        raise UnsupportedGraph("sparse weights are not supported")
    for value in (*graph.input, *graph.output):
        kind = value.type.WhichOneof("value")
        if kind not in (None, "tensor_type", "sequence_type"):
            raise UnsupportedGraph(f"{value.name!r} has the unsupported {kind}")
        if value.type.tensor_type.elem_type:
            torch_dtype(value.type.tensor_type.elem_type)


def read_nodes(graph: onnx.GraphProto, opset: int) -> list[Node]:
    """The nodes that the outputs depend on, in topological order."""
    nodes = _sorted([_read_node(proto, opset) for proto in graph.node])
    needed = {value.name for value in graph.output}
    live = []
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            needed.update(filter(None, node.inputs))
            live.append(node)
    return _mark_float_quantizers(live[::-1], {value.name for value in graph.output})


def outer_names(bodies: Iterable[onnx.GraphProto]) -> list[str]:
    """The values that these subgraphs read from the graph around them."""
    names: set[str] = set()
    for body in bodies:
        read = {value.name for value in body.output}
        defined = {value.name for value in body.input} | {weight.name for weight in body.initializer}
        for proto in body.node:
            read.update(proto.input, outer_names(_bodies(proto)))
            defined.update(proto.output)
        names |= read - defined - {""}
    return sorted(names)


def _bodies(proto: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in proto.attribute if attribute.type == onnx.AttributeProto.GRAPH]


def _operators(graph: onnx.GraphProto) -> Iterator[str]:
    for proto in graph.node:
        yield proto.op_type if proto.domain in _STANDARD_DOMAINS else f"{proto.domain}.{proto.op_type}"
        for body in _bodies(proto):
            yield from _operators(body)


def _read_node(proto: onnx.NodeProto, opset: int) -> Node:
    attributes = {a.name: _plain(onnx.helper.get_attribute_value(a)) for a in proto.attribute}
    bodies = _bodies(proto)
    inputs = (*proto.input, *outer_names(bodies)) if bodies else _without_trailing_blanks(proto.input)
    return Node(proto.op_type, inputs, _without_trailing_blanks(proto.output), attributes, opset)


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list):
        return tuple(_plain(item) for item in value)
    return read_tensor(value) if isinstance(value, onnx.TensorProto) else value


def _without_trailing_blanks(names: Iterable[str]) -> tuple[str, ...]:
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return tuple(kept)


def _sorted(nodes: list[Node]) -> list[Node]:
    producer = {name: index for index, node in enumerate(nodes) for name in node.outputs if name}
    parents = {index: [producer[name] for name in node.inputs if name in producer] for index, node in enumerate(nodes)}
    if all(parent < index for index, before in parents.items() for parent in before):
        return nodes
    try:
        return [nodes[index] for index in TopologicalSorter(parents).static_order()]
    except CycleError:
        raise UnsupportedGraph("the graph has a cycle") from None


def _mark_float_quantizers(nodes: list[Node], outputs: set[str]) -> list[Node]:
    """Keep levels as floats where they are only dequantized again: no gradient can cross an integer."""
    exposed = outputs | {name for node in nodes if node.op != "DequantizeLinear" for name in node.inputs}
    return [
        replace(node, attributes={**node.attributes, "as_float": 1})
        if node.op == "QuantizeLinear" and node.outputs[0] not in exposed
        else node
        for node in nodes
    ]

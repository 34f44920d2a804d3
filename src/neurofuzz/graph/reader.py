"""Reads ONNX models: into plain nodes for analysis, and into onnx-ir for editing.

Every search reads its model, and onnx-ir takes a third of a second to import, so only `read_model` imports it.
"""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
import onnx.inliner

from neurofuzz.errors import brief
from neurofuzz.graph.node import Node, PlainGraph, UnsupportedGraph, without_trailing_blanks

if TYPE_CHECKING:
    import onnx_ir as ir

_STANDARD_DOMAINS = ("", "ai.onnx")


def read_graph(proto: onnx.ModelProto) -> PlainGraph:
    """The model's graph, with its functions inlined. Raises UnsupportedGraph if it is malformed."""
    proto = inlined(proto)
    graph = _plain_graph(proto.graph, opset_of(proto))
    if graph.undefined:
        raise UnsupportedGraph(f"the graph reads {sorted(graph.undefined)}, which nothing defines")
    return graph


def read_model(proto: onnx.ModelProto, inline: bool = True) -> "ir.Model":
    """An editable model, with sorted nodes and, if `inline`, no functions. It shares its weights with `proto`.

    Raises UnsupportedGraph if the model is malformed.
    """
    import onnx_ir as ir

    proto = inlined(proto) if inline else proto
    try:
        model = ir.serde.deserialize_model(_with_dense_weights(proto) if proto.graph.sparse_initializer else proto)
        model.graph.sort()
    except (ir.serde.SerdeError, ValueError) as error:
        raise UnsupportedGraph(f"the graph can't be read ({brief(error.__cause__ or error)})") from error
    if model.opset_imports.pop("ai.onnx", None):
        model.opset_imports[""] = opset_of(proto)
    return model


def inlined(proto: onnx.ModelProto) -> onnx.ModelProto:
    return onnx.inliner.inline_local_functions(proto) if proto.functions else proto


def opset_of(model: "onnx.ModelProto | ir.Model") -> int:
    """The version of the standard operators that it uses; 0 if it uses none."""
    if isinstance(model, onnx.ModelProto):
        return max((each.version for each in model.opset_import if each.domain in _STANDARD_DOMAINS), default=0)
    return model.opset_imports.get("", 0)


def _plain_graph(graph: onnx.GraphProto, opset: int) -> PlainGraph:
    constants = {weight.name: _plain(weight, opset) for weight in graph.initializer}
    constants |= {weight.values.name: _dense(weight) for weight in graph.sparse_initializer}
    # Old files list their weights among the inputs.
    inputs = {value.name: value.type for value in graph.input if value.name not in constants}
    nodes = _sorted([_plain_node(node, opset) for node in graph.node])
    return PlainGraph(nodes, inputs, [(value.name, value.type) for value in graph.output], constants)


def _plain_node(proto: onnx.NodeProto, opset: int) -> Node:
    attributes = {each.name: _plain(onnx.helper.get_attribute_value(each), opset) for each in proto.attribute}
    inputs, outputs = without_trailing_blanks(proto.input), without_trailing_blanks(proto.output)
    domain = "" if proto.domain in _STANDARD_DOMAINS else proto.domain
    node = Node(proto.op_type, inputs, outputs, attributes, opset, domain, proto.name)
    return replace(node, inputs=(*proto.input, *node.captured)) if node.subgraphs else node


def _plain(value: Any, opset: int) -> Any:
    if isinstance(value, onnx.GraphProto):
        return _plain_graph(value, opset)
    if isinstance(value, onnx.TensorProto):
        # Reading it here would look for the file relative to the working directory.
        if value.data_location == onnx.TensorProto.EXTERNAL:
            raise UnsupportedGraph(f"the external data of {value.name!r} has not been loaded")
        return onnx.numpy_helper.to_array(value)
    if isinstance(value, list):
        return tuple(_plain(item, opset) for item in value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _sorted(nodes: list[Node]) -> list[Node]:
    producer = {name: index for index, node in enumerate(nodes) for name in node.outputs if name}
    parents = {index: [producer[name] for name in node.inputs if name in producer] for index, node in enumerate(nodes)}
    if all(parent < index for index, before in parents.items() for parent in before):
        return nodes
    try:
        return [nodes[index] for index in TopologicalSorter(parents).static_order()]
    except CycleError:
        raise UnsupportedGraph("the graph has a cycle") from None


def _dense(sparse: onnx.SparseTensorProto) -> np.ndarray:
    values, indices = _plain(sparse.values, 0), _plain(sparse.indices, 0)
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
    return dense


def _with_dense_weights(original: onnx.ModelProto) -> onnx.ModelProto:
    """onnx-ir would drop sparse weights."""
    proto = onnx.ModelProto()
    proto.CopyFrom(original)
    for sparse in original.graph.sparse_initializer:
        proto.graph.initializer.append(onnx.numpy_helper.from_array(_dense(sparse), sparse.values.name))
    return proto

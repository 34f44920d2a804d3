"""Reads ONNX models: into onnx-ir for editing, and from there into plain nodes for analysis."""

from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from neurofuzz.errors import brief
from neurofuzz.graph.node import Node, PlainGraph, UnsupportedGraph, without_trailing_blanks


def read_model(proto: onnx.ModelProto, inline: bool = True) -> ir.Model:
    """An editable model with its nodes sorted and, if `inline`, its functions inlined. Weights are not copied.

    Raises UnsupportedGraph if the model is malformed.
    """
    if proto.graph.sparse_initializer:
        proto = _with_dense_weights(proto)
    try:
        model = ir.serde.deserialize_model(proto)
        if "ai.onnx" in model.opset_imports:
            model.opset_imports[""] = max(opset_of(model), model.opset_imports.pop("ai.onnx"))
        if inline and model.functions:
            InlinePass()(model)
        model.graph.sort()
    except (ir.serde.SerdeError, ir.passes.PassError, ValueError) as error:
        raise UnsupportedGraph(f"the graph can't be read ({brief(error.__cause__ or error)})") from error
    return model


def opset_of(model: ir.Model) -> int:
    """The version of the standard operators that it uses; 0 if it uses none."""
    return model.opset_imports.get("", 0)


def read_graph(model: onnx.ModelProto | ir.Model) -> PlainGraph:
    """The model's graph as plain data. Raises UnsupportedGraph if it is malformed, or its weights are not loaded."""
    model = model if isinstance(model, ir.Model) else read_model(model)
    graph = _plain_graph(model.graph, opset_of(model))
    if graph.undefined:
        raise UnsupportedGraph(f"the graph reads {sorted(graph.undefined)}, which nothing defines")
    return graph


def _plain_graph(graph: ir.Graph, opset: int) -> PlainGraph:
    # Old files list their weights among the inputs.
    inputs = [value for value in graph.inputs if not value.is_initializer()]
    return PlainGraph(
        nodes=[_plain_node(node, opset) for node in graph],
        inputs={_name(value): ir.TypeAndShape(value.type, value.shape) for value in inputs},
        outputs=[(_name(value), ir.TypeAndShape(value.type, value.shape)) for value in graph.outputs],
        constants={name: _plain(value.const_value, opset) for name, value in graph.initializers.items()},
    )


def _plain_node(node: ir.Node, opset: int) -> Node:
    attributes = {key: _plain(attribute.value, opset) for key, attribute in node.attributes.items()}
    inputs, outputs = tuple(map(_name, node.inputs)), without_trailing_blanks(map(_name, node.outputs))
    plain = Node(
        node.op_type, without_trailing_blanks(inputs), outputs, attributes, opset, node.domain, node.name or ""
    )
    return replace(plain, inputs=(*inputs, *plain.captured)) if plain.subgraphs else plain


def _plain(value: Any, opset: int) -> Any:
    if isinstance(value, ir.Graph):
        return _plain_graph(value, opset)
    if isinstance(value, ir.ExternalTensor):
        # Reading it here would look for the file relative to the working directory.
        raise UnsupportedGraph(f"the external data of {value.name!r} has not been loaded")
    if isinstance(value, list | tuple):
        return tuple(_plain(item, opset) for item in value)
    return value.numpy() if hasattr(value, "numpy") else value


def _name(value: ir.Value | None) -> str:
    return "" if value is None else value.name or ""


def _with_dense_weights(original: onnx.ModelProto) -> onnx.ModelProto:
    """onnx-ir would drop sparse weights."""
    proto = onnx.ModelProto()
    proto.CopyFrom(original)
    for sparse in original.graph.sparse_initializer:
        values, indices = onnx.numpy_helper.to_array(sparse.values), onnx.numpy_helper.to_array(sparse.indices)
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
        proto.graph.initializer.append(onnx.numpy_helper.from_array(dense, sparse.values.name))
    return proto

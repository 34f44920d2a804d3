"""A flat TensorFlow graph, any of whose tensors can be computed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from neurofuzz.models.extras import import_extra, tensorflow
from neurofuzz.models.operations import LayerKinds, Operation
from neurofuzz.models.tensorflow.function import ROUNDING, Values

LAYERS = LayerKinds(
    linear={"MatMul", "BatchMatMulV2", "Conv2D", "Conv3D", "Conv2DBackpropInput", "DepthwiseConv2dNative"},
    between={
        *("BiasAdd", "Add", "AddV2", "Sub", "Mul", "FusedBatchNorm", "FusedBatchNormV3"),
        *("Identity", "Reshape", "Squeeze"),
    },
    activations={"Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Sigmoid", "Tanh", "Softplus", "Softsign", "Softmax"},
)
_MOST_INLINE_ELEMENTS = 1024
_WRAPPERS = ("StatefulPartitionedCall/", "PartitionedCall/")


class FlatGraph:
    """A TensorFlow graph with its calls inlined. A tensor is named after its node: "stims/Relu", or "split:1".

    `feeds` gives the placeholder of each input, and `captured` the values of the other placeholders.
    """

    def __init__(self, graph_def: Any, feeds: Mapping[str, str], captured: Values) -> None:
        self._tf = tf = tensorflow()
        self._graph_def, self._feeds, self._captured = graph_def, feeds, captured
        for node in graph_def.node:
            self._prepare(node)
        with tf.Graph().as_default() as graph:
            tf.graph_util.import_graph_def(graph_def, name="")
        names = {f"{node}:0": name for name, node in feeds.items()}
        self.tensors = {name: graph.get_tensor_by_name(full) for full, name in names.items()}
        for tensor in (tensor for node in graph.get_operations() for tensor in node.outputs):
            if tensor.name not in names:
                short = _unwrapped(tensor.name).removesuffix(":0")
                names[tensor.name] = tensor.name if short in self.tensors else short
                self.tensors[names[tensor.name]] = tensor
        self.name_of = names
        # Only what varies with the inputs: a NaN among the weights is blamed on the operation that uses it.
        self.operations, varying = [], set(feeds)
        for node in graph.get_operations():
            reads, writes = (tuple(names[t.name] for t in side) for side in (node.inputs, node.outputs))
            if writes and varying.intersection(reads):
                varying.update(writes)
                self.operations.append(Operation(writes[0], node.type, reads, writes))

    def inner(self) -> list[str]:
        return [name for operation in self.operations for name in operation.writes]

    def compute(self, inputs: Values, wanted: Sequence[str]) -> Values:
        """Adds the graph to the function that is being traced."""
        fed = {node: inputs[name] for name, node in self._feeds.items()} | self._captured
        given = {f"{node}:0": self._tf.identity(value) for node, value in fed.items()}
        full = [self.tensors[name].name for name in wanted]
        found = self._tf.graph_util.import_graph_def(self._graph_def, given, full)
        return {name: given.get(own, value) for name, own, value in zip(wanted, full, found, strict=True)}

    def _prepare(self, node: Any) -> None:
        node.device = ""
        # Recorded shapes would fix the batch size.
        node.attr.pop("_output_shapes", None)
        if node.op in ROUNDING:
            node.attr["_gradient_op_type"].s = ROUNDING[node.op].encode()
        if node.op == "Const":
            tensor = node.attr["value"].tensor
            if math.prod(dim.size for dim in tensor.tensor_shape.dim) > _MOST_INLINE_ELEMENTS:
                # Left in the graph, the weights would be copied several times for each trace.
                self._captured[node.name] = self._tf.constant(self._tf.make_ndarray(tensor))
                node.op = "Placeholder"
                node.attr["shape"].shape.CopyFrom(tensor.tensor_shape)
                del node.attr["value"]


def flatten(function: Any, inputs: Sequence[str]) -> tuple[FlatGraph, list[str]]:
    """A concrete function with the calls inside it inlined, and the names of its results. Weights stay shared."""
    converter = import_extra("tensorflow.python.framework.convert_to_constants", "tensorflow")
    graph_def = converter._run_inline_graph_optimization(function, lower_control_flow=False, aggressive_inlining=True)
    placeholders = [tensor.op.name for tensor in function.inputs]
    captured = dict(zip(placeholders[len(inputs) :], function.captured_inputs, strict=True))
    graph = FlatGraph(graph_def, dict(zip(inputs, placeholders, strict=False)), captured)
    return graph, [graph.name_of[tensor.name] for tensor in function.outputs]


def _unwrapped(name: str) -> str:
    while name.startswith(_WRAPPERS):
        name = name.partition("/")[2]
    return name

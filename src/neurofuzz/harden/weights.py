"""Which constants of a graph are learned weights, and how trained ones get back into the ONNX file."""

from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase

import onnx
from onnx import numpy_helper
from torch import Tensor, nn

from neurofuzz.errors import InputError, suggest
from neurofuzz.graph.interpreter import Graph
from neurofuzz.graph.reading import outer_names

# The inputs of each operator that are learned. Units, clamps and running statistics are not.
_LEARNED = {
    **dict.fromkeys(["Gemm", "Conv", "ConvTranspose", "MatMul", "Einsum"], (0, 1, 2)),
    **dict.fromkeys(["LSTM", "GRU", "RNN"], (1, 2, 3)),
    **{f"{kind}Normalization": (1, 2) for kind in ("Batch", "Group", "Instance", "Layer", "RMS")},
    "PRelu": (1,),
}


def learned(
    graph: Graph, proto: onnx.ModelProto, outputs: Collection[str], frozen: Sequence[str], fixed: Collection[str] = ()
) -> dict[str, nn.Parameter]:
    """The weights behind `outputs`, but for those that match a pattern in `frozen` or are named in `fixed`."""
    quantised = {name for node in proto.graph.node if node.op_type == "DequantizeLinear" for name in node.output}
    found = {
        name: weight
        for name in _candidates(graph, outputs)
        if isinstance(weight := graph.constant(name), nn.Parameter) and name not in quantised and name not in fixed
    }
    for pattern in frozen:
        if not any(fnmatchcase(name, pattern) for name in found):
            raise InputError(f"--freeze: no weight is named '{pattern}'. {suggest(pattern, found)}")
    found = {name: w for name, w in found.items() if not any(fnmatchcase(name, pattern) for pattern in frozen)}
    if not found:
        raise InputError(
            "model: it has no floating-point weights left to train. Retrain it before it is quantised or frozen, "
            "or use neurofuzz limit."
        )
    return found


def _candidates(graph: Graph, outputs: Collection[str]) -> Iterator[str]:
    needed = set(outputs)
    products = {node.outputs[0] for node in graph.nodes if node.op in ("MatMul", "Conv", "Einsum")}
    for node in reversed(graph.nodes):
        if needed.intersection(node.outputs):
            needed.update(node.inputs)
            is_bias = node.op == "Add" and products.intersection(node.inputs)
            positions = (0, 1) if is_bias else _LEARNED.get(node.op, ())
            yield from (node.inputs[position] for position in positions if node.has_input(position))


def with_weights(proto: onnx.ModelProto, graph: Graph, trained: Collection[str]) -> onnx.ModelProto:
    """A copy of the file that `graph` was read from, with its present weights."""
    result = onnx.ModelProto()
    result.CopyFrom(proto)
    body = result.graph
    # The interpreter folded whatever was computed from a weight, so each such value is now one of its own.
    derived = set(trained)
    for node in body.node:
        if derived.intersection(node.input):
            derived.update(node.output)
    values = {name: value for name in sorted(derived) if (value := graph.constant(name)) is not None}
    for node in body.node:
        node.output[:] = [f"{name}_replaced" if name in values else name for name in node.output]
    nodes, read = _needed(body)
    weights = [each for each in body.initializer if each.name in read and each.name not in values]
    weights += [_tensor(name, value) for name, value in values.items()]
    dropped = {each.name for each in body.initializer} - {each.name for each in weights}
    inputs = [each for each in body.input if each.name not in dropped]
    for field, items in (("node", nodes), ("initializer", weights), ("input", inputs)):
        body.ClearField(field)
        getattr(body, field).extend(items)
    # Before version 4, every weight had to be listed as an input.
    result.ir_version = max(result.ir_version, 4)
    return result


def _needed(body: onnx.GraphProto) -> tuple[list[onnx.NodeProto], set[str]]:
    nodes, read = [], {value.name for value in body.output}
    for node in reversed(body.node):
        if read.intersection(node.output):
            nodes.append(node)
            read.update(filter(None, node.input), outer_names(a.g for a in node.attribute if a.HasField("g")))
    return nodes[::-1], read


def _tensor(name: str, value: Tensor) -> onnx.TensorProto:
    return numpy_helper.from_array(value.detach().cpu().numpy(), name)

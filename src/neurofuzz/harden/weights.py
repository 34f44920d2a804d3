"""Which constants of a graph are learned weights, and how trained ones get back into the ONNX file."""

from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase

import onnx
import onnx_ir as ir
from torch import nn

from neurofuzz.errors import InputError, OptionError, suggest
from neurofuzz.graph import editing
from neurofuzz.graph.interpreter import Interpreter
from neurofuzz.graph.node import ancestors, dependents
from neurofuzz.graph.reader import read_graph


def learned(
    graph: Interpreter,
    proto: onnx.ModelProto,
    outputs: Collection[str],
    frozen: Sequence[str],
    fixed: Collection[str] = (),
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
            raise OptionError("freeze", f"no weight is named '{pattern}'. {suggest(pattern, found)}")
    found = {name: w for name, w in found.items() if not any(fnmatchcase(name, pattern) for pattern in frozen)}
    if not found:
        raise InputError(
            "model: it has no floating-point weights left to train. Retrain it before it is quantised or frozen, "
            "or use neurofuzz limit."
        )
    return found


def _candidates(graph: Interpreter, outputs: Collection[str]) -> Iterator[str]:
    """The inputs that training would change. Units, clamps and running statistics are not among them."""
    products = {node.outputs[0] for node in graph.nodes if node.op in ("MatMul", "Conv", "Einsum")}
    for node in reversed(ancestors(graph.nodes, outputs)):
        is_bias = node.op == "Add" and products.intersection(node.inputs)
        positions = (0, 1) if is_bias else node.operator.learned_inputs
        yield from (node.inputs[position] for position in positions if node.has_input(position))


def with_weights(proto: onnx.ModelProto, graph: Interpreter, trained: Collection[str]) -> onnx.ModelProto:
    """A copy of the file that `graph` was read from, with its present weights."""
    # The interpreter folded whatever was computed from a weight, so each such value is now one of its own.
    live = {name: graph.constant(name) for name in sorted(dependents(read_graph(proto).nodes, trained))}
    arrays = {name: value.numpy(force=True) for name, value in live.items() if value is not None}
    editing.replace_with_constants(model := editing.upgraded(proto), arrays)
    return ir.serde.serialize_model(model)

"""An ONNX model as a `torch.nn.Module`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import onnx
from torch import Tensor, nn

from neurofuzz.graph import steps
from neurofuzz.graph.fast_matmul import with_fast_matmul
from neurofuzz.graph.layers import find_layers
from neurofuzz.graph.node import Node, PlainGraph, UnsupportedGraph, ancestors
from neurofuzz.graph.reader import read_graph
from neurofuzz.graph.tensors import Placement, to_torch, torch_dtype


class Interpreter(nn.Module):
    """Runs an ONNX model with plain, out-of-place torch calls, so its gradients are the true ones.

    Whatever depends on no input is computed once, here, and is a constant in place of a node. Floating-point
    constants are parameters with `requires_grad` off; the rest are buffers. With `fast_matmul`, dense layers
    run on a faster kernel than PyTorch's. Raises UnsupportedGraph if it lacks an operator.
    """

    def __init__(self, model: onnx.ModelProto | PlainGraph, fast_matmul: bool = False) -> None:
        super().__init__()
        graph = model if isinstance(model, PlainGraph) else read_graph(model)
        _check_supported(graph)
        constants = {name: to_torch(array) for name, array in graph.constants.items()}
        self.input_names, self.output_names = list(graph.inputs), graph.output_names
        self.nodes: list[Node] = []
        self._placement = Placement()
        self._bodies = nn.ModuleList()

        bound = []
        self._known = {*constants, *self.input_names}
        for node in executable_nodes(graph):
            self._known.update(filter(None, node.outputs))
            step = steps.bind(node, constants, self._placement, self._compile_bodies(node))
            if not _fold(node, step, constants):
                self.nodes.append(node)
                bound.append(
                    step._replace(kernel=with_fast_matmul(node, step.kernel, constants)) if fast_matmul else step
                )
        self._steps = steps.with_last_uses(bound, self.output_names)
        self._slots = self._register(constants)
        self._known -= constants.keys() - self._slots.keys()

    def constant(self, name: str) -> Tensor | None:
        """The live weight or folded value that a node reads as `name`; None if it depends on an input."""
        return getattr(self, self._slots[name]) if name in self._slots else None

    def layers(self) -> list[str]:
        """The value of each dense or convolutional layer, after its bias, normalisation and activation."""
        return find_layers(
            self.nodes, {name: getattr(self, slot) for name, slot in self._slots.items()}, self.output_names
        )

    def forward(self, feeds: Mapping[str, Tensor], keep: Sequence[str] = ()) -> dict[str, Tensor]:
        """The graph's outputs, and the inner values named in `keep`."""
        if missing := [name for name in self.input_names if name not in feeds]:
            raise ValueError(f"no value was given for the inputs {missing}")
        if unknown := [name for name in keep if name not in self._known]:
            raise ValueError(f"the graph has no values named {unknown}")
        # Read afresh on each call, since `.to()` replaces buffers.
        stored = self._parameters | self._buffers
        values: dict[str, Any] = {name: stored[slot] for name, slot in self._slots.items()}
        for name in self.input_names:
            values[name] = feeds[name]
        steps.run(self._steps, values, frozenset(keep))
        return {name: values[name] for name in (*self.output_names, *keep)}

    def _compile_bodies(self, node: Node) -> dict[str, "SubgraphInterpreter"]:
        bodies = {key: SubgraphInterpreter(body, node.captured) for key, body in node.subgraphs.items()}
        self._bodies.extend(bodies.values())
        return bodies

    def _register(self, constants: Mapping[str, Tensor]) -> dict[str, str]:
        """Store the constants still in use under numbers, as ONNX names may hold dots."""
        used = {name for node in self.nodes for name in node.inputs}.union(self.output_names)
        read_live = {name for step in self._steps for name in step.inputs}.union(self.output_names)
        slots = {name: f"constant{index}" for index, name in enumerate(constants) if name in used}
        for name, slot in slots.items():
            # A folded view would share memory with another weight, and be trained twice.
            tensor = constants[name].clone()
            if tensor.is_floating_point() and name in read_live:
                self.register_parameter(slot, nn.Parameter(tensor, requires_grad=False))
            else:
                self.register_buffer(slot, tensor)
        return slots


class SubgraphInterpreter(nn.Module):
    """The subgraph of an `If` or `Loop`, called with its own inputs and then the outer values."""

    def __init__(self, body: PlainGraph, captured: Sequence[str]) -> None:
        super().__init__()
        outer = [name if name in body.undefined else "" for name in captured]
        self.graph = Interpreter(
            replace(body, inputs={**body.inputs, **{name: onnx.TypeProto() for name in outer if name}})
        )
        self.arity, self._names = len(body.inputs), [*body.inputs, *outer]

    def forward(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        results = self.graph(dict(zip(self._names, arguments, strict=True)))
        return tuple(results[name] for name in self.graph.output_names)


def executable_nodes(graph: PlainGraph) -> list[Node]:
    """The nodes that the outputs depend on. Levels that are only dequantized again stay floats, to pass gradients."""
    nodes = ancestors(graph.nodes, graph.output_names)
    exposed = {name for node in nodes if node.op != "DequantizeLinear" for name in node.inputs}.union(
        graph.output_names
    )
    return [
        replace(node, attributes={**node.attributes, "as_float": 1})
        if node.op == "QuantizeLinear" and node.outputs[0] not in exposed
        else node
        for node in nodes
    ]


def _check_supported(graph: PlainGraph) -> None:
    """Name every missing operator at once, so that the user does not meet them one by one."""
    if missing := sorted({node.qualified_op for node in _all_nodes(graph) if not node.operator.interpret}):
        raise UnsupportedGraph(f"unsupported operators: {', '.join(missing)}")
    for name, declared in (*graph.inputs.items(), *graph.outputs):
        if (kind := declared.WhichOneof("value")) not in (None, "tensor_type", "sequence_type"):
            raise UnsupportedGraph(f"{name!r} has the unsupported {kind}")
        if declared.tensor_type.elem_type:
            torch_dtype(declared.tensor_type.elem_type)


def _all_nodes(graph: PlainGraph) -> Iterator[Node]:
    for node in graph.nodes:
        yield node
        for body in node.subgraphs.values():
            yield from _all_nodes(body)


def _fold(node: Node, step: steps.CompiledNode, constants: dict[str, Tensor]) -> bool:
    """Compute the node now, if it depends on no input and gives tensors."""
    if not all(name in constants for name in node.inputs if name):
        return False
    values = {name: constants[name] for name in node.inputs if name}
    steps.run([step], values)
    results = {name: values[name] for name in node.outputs if name}
    if not all(isinstance(result, Tensor) for result in results.values()):
        return False
    constants.update(results)
    return True

"""An ONNX model as a `torch.nn.Module`."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from torch import Tensor, nn

from neurofuzz.graph import reading, steps
from neurofuzz.graph.layers import find_layers
from neurofuzz.graph.node import Node, UnsupportedGraph
from neurofuzz.graph.products import quickened
from neurofuzz.graph.tensors import Placement, read_tensor


class Graph(nn.Module):
    """Runs an ONNX model with plain, out-of-place torch calls, so its gradients are the true ones.

    Whatever depends on no input is computed once, here, and is a constant in place of a node. Floating-point
    constants are parameters with `requires_grad` off; the rest are buffers. `is_quickened` lends dense layers
    a faster kernel than PyTorch's.
    """

    def __init__(self, model: onnx.ModelProto, is_quickened: bool = False) -> None:
        super().__init__()
        model = reading.inline_functions(model)
        reading.check_supported(model.graph)
        constants = {weight.name: read_tensor(weight) for weight in model.graph.initializer}
        self.input_names = [value.name for value in model.graph.input if value.name not in constants]
        self.output_names = [value.name for value in model.graph.output]
        self.nodes: list[Node] = []
        self._placement = Placement()
        self._bodies = nn.ModuleList()

        bound = []
        self._known = {*constants, *self.input_names}
        for node in reading.read_nodes(model.graph, reading.standard_opset(model)):
            self._require_defined(node.inputs)
            self._known.update(filter(None, node.outputs))
            step = steps.bind(node, constants, self._placement, self._compile_bodies(node))
            if not _fold(node, step, constants):
                self.nodes.append(node)
                bound.append(step._replace(kernel=quickened(node, step.kernel, constants)) if is_quickened else step)
        self._require_defined(self.output_names)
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

    def _require_defined(self, names: Sequence[str]) -> None:
        if undefined := [name for name in names if name and name not in self._known]:
            raise UnsupportedGraph(f"the graph reads {undefined}, which nothing defines")

    def _compile_bodies(self, node: Node) -> dict[str, "Body"]:
        protos = {key: value for key, value in node.attributes.items() if isinstance(value, onnx.GraphProto)}
        outer = reading.outer_names(protos.values())
        bodies = {key: Body(proto, outer, node.opset) for key, proto in protos.items()}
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


class Body(nn.Module):
    """The subgraph of an `If` or `Loop`, called with its own inputs and then the outer values."""

    def __init__(self, proto: onnx.GraphProto, outer: Sequence[str], opset: int) -> None:
        super().__init__()
        model = onnx.helper.make_model(proto, opset_imports=[onnx.helper.make_opsetid("", opset)])
        own = {value.name for value in proto.input} | {weight.name for weight in proto.initializer}
        model.graph.input.extend(onnx.ValueInfoProto(name=name) for name in outer if name not in own)
        self.graph = Graph(model)
        self.arity = len(proto.input)
        self._names = [value.name for value in proto.input] + ["" if name in own else name for name in outer]

    def forward(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        results = self.graph(dict(zip(self._names, arguments, strict=True)))
        return tuple(results[name] for name in self.graph.output_names)


def _fold(node: Node, step: steps.Step, constants: dict[str, Tensor]) -> bool:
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

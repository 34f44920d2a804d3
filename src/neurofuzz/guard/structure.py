"""What a detector needs to know of a model: its layers, the values that it ends in, and where they keep the batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from neurofuzz.errors import InputError
from neurofuzz.graph.node import Node, PlainGraph, ancestors, dependents
from neurofuzz.graph.operator_table import Trait
from neurofuzz.graph.reader import read_graph
from neurofuzz.guard.probe import ActivationProbe
from neurofuzz.models.runner import BatchingMode
from neurofuzz.target.target import Target

MOST_WATCHED = 8
_ELEMENTS_AT_ONCE, _MOST_AT_ONCE = 2**22, 128


@dataclass(frozen=True)
class BatchedValue:
    """A value of the model that has a batch axis."""

    name: str
    shape: tuple[int, ...]  # as it would be in a batch of one
    axis: int  # the one that grows with the batch
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class WeightedLayer:
    """A dense or convolutional node, with its input and its weights."""

    node: Node
    side: int  # 0 if the data is its first input and the weights its second; 1 the other way round
    data: BatchedValue
    weights: np.ndarray
    result_size: int

    @property
    def is_convolution(self) -> bool:
        return self.node.op.startswith("Conv")

    @property
    def products(self) -> float:
        """How many multiplications one input takes."""
        if not self.is_convolution:
            return math.sqrt(self.data.size * self.result_size * self.weights.size)
        return float(self.weights[0].size * (self.result_size if self.node.op == "Conv" else self.data.size))


class ModelStructure:
    """A model's `layers`, the few that are `watched`, and its `heads`: the results of the last layers.

    Raises InputError if the model has no layers that a guard can look into.
    """

    def __init__(self, model: ir.Model, target: Target) -> None:
        proto = ir.serde.serialize_model(model)
        self.model, self.target, self.plain, self.bytes = model, target, read_graph(proto), proto.ByteSize()
        nodes, self.batch = self.plain.nodes, _only_batch(self.plain, target)
        self.outputs = [name for name in self.plain.output_names if name in target.limits.outputs]
        sides = _data_sides(self.plain)
        nearest = ancestors(nodes, self.outputs, stop=lambda node: node in sides or node.is_a(Trait.SHAPE_ONLY))
        heads = [_after_bias(self.plain, node) for node in nearest if node in sides]
        data = {node: node.inputs[sides[node]] for node in ancestors(nodes, heads) if node in sides}
        weights = {node: node.inputs[1 - sides[node]] for node in data}
        self.ends = [*self.plain.inputs, *self.plain.output_names]
        measured = [*self.ends, *heads, *data.values(), *(node.outputs[0] for node in data)]
        self.values, arrays = self._measure(list(dict.fromkeys(measured)), list(weights.values()))

        # Before a softmax, a clamp or a rounding, any of which could hide a change.
        self.heads = [self.values[name] for name in heads if name in self.values]
        self.layers = [
            WeightedLayer(node, sides[node], self.values[name], arrays[weights[node]], self.values[result].size)
            for node, name in data.items()
            if {name, result := node.outputs[0]} <= self.values.keys() and arrays[weights[node]].dtype.kind == "f"
        ]
        if not self.heads or not self.layers:
            raise InputError(
                "model: a guard looks into floating-point dense or convolutional layers, and this model's outputs "
                "come from none. Guard the network itself, before any quantisation to whole numbers."
            )
        if lost := [name for name in self.ends if name not in self.values]:
            raise InputError(f"model: '{lost[0]}' has no batch axis. Export the model with one, or with a batch of 1.")
        spread = np.linspace(0, len(self.layers) - 1, MOST_WATCHED).round().astype(int)
        self.watched = [self.layers[index] for index in np.unique(spread)]
        self.is_classifier = self._chooses_a_class()
        widest = max(value.size for value in self.values.values())
        self.at_once = self.batch or int(np.clip(_ELEMENTS_AT_ONCE // widest, 1, _MOST_AT_ONCE))

    def _measure(
        self, names: Sequence[str], weights: Sequence[str]
    ) -> tuple[dict[str, BatchedValue], dict[str, np.ndarray]]:
        """Run the model to find the batch axis of each of `names` that has one, and the arrays of `weights`."""
        probe = ActivationProbe(self.model.clone(), self.target, [*names, *weights])
        row = self.target.space.flatten(self.target.runner.probes)[:1]
        runs = [probe.read(np.repeat(row, tests, 0))[0] for tests in ([self.batch] if self.batch else [2, 3])]
        values = {}
        for name, first, second in zip(names, runs[0], runs[-1], strict=False):
            if self.batch == 1:
                values[name] = BatchedValue(name, first.shape, 0, first.dtype)
                continue
            lengths = zip(first.shape, second.shape, strict=True)
            axes = [axis for axis, (one, other) in enumerate(lengths) if one != other or one == self.batch]
            if axes:
                one_test = np.split(first, self.batch or 2, axes[0])[0]
                values[name] = BatchedValue(name, one_test.shape, axes[0], first.dtype)
        return values, dict(zip(weights, runs[0][len(names) :], strict=True))

    def _chooses_a_class(self) -> bool:
        """Whether the one head holds logits: a limit takes the argmax of that many values, or a softmax follows."""
        head = self.heads[0]
        if len(self.heads) > 1 or head.size < 2 or head.size != max(head.shape):
            return False
        trees = [limit.tree for limit in self.target.limits.stated if limit.tree]
        chosen_from = {node.args[0].size for tree in trees for node in tree.walk() if node.op == "argmax"}
        softened = {node.inputs[0] for node in self.plain.nodes if node.op in ("Softmax", "LogSoftmax")}
        return head.size in chosen_from or head.name in softened


def _data_sides(plain: PlainGraph) -> dict[Node, int]:
    """The dense and convolutional nodes, each with the position of its data among its inputs."""
    varying = dependents(plain.nodes, plain.inputs)
    sides = {node: [name in varying for name in node.inputs[:2]] for node in plain.nodes}
    return {node: each.index(True) for node, each in sides.items() if node.is_a(Trait.LINEAR_LAYER) and sum(each) == 1}


def _after_bias(plain: PlainGraph, layer: Node) -> str:
    """A layer's value after the bias, which exporters often add in a node of its own."""
    readers = [node for node in plain.nodes if layer.outputs[0] in node.inputs]
    is_bias = len(readers) == 1 and readers[0].op == "Add" and plain.constants.keys() & readers[0].inputs
    return (readers[0] if is_bias else layer).outputs[0]


def _only_batch(plain: PlainGraph, target: Target) -> int | None:
    """The batch size to call the model with, or None if any will do."""
    for name, declared in plain.inputs.items():
        dims, axis = declared.tensor_type.shape.dim, target.spec.inputs[name].batch_axis
        if axis < len(dims) and dims[axis].dim_value > 0:
            return int(dims[axis].dim_value)
    return None if target.runner.batching is BatchingMode.STEADY else 1

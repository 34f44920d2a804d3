"""What a detector needs to know of a model: its layers, the values that it ends in, and where they keep the batch."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from neurofuzz.errors import InputError
from neurofuzz.guard import structure
from neurofuzz.guard.probe import Probe
from neurofuzz.models.runner import BatchingMode
from neurofuzz.target.target import Target

MOST_WATCHED = 8
_ELEMENTS_AT_ONCE, _MOST_AT_ONCE = 2**22, 128


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple[int, ...]  # as it would be in a batch of one
    axis: int  # the one that grows with the batch
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Layer:
    """A dense or convolutional node."""

    index: int
    node: onnx.NodeProto
    side: int  # 0 if the data is its first input and the weights its second; 1 the other way round
    data: Value
    weights: np.ndarray


class Anatomy:
    def __init__(self, proto: onnx.ModelProto, target: Target) -> None:
        self.proto, self.target, graph = proto, target, proto.graph
        self.batch = _only_batch(graph, target)
        self.outputs = [value.name for value in graph.output if value.name in target.limits.outputs]
        weighted = structure.weighted_nodes(graph)
        last = sorted(structure.upstream(graph, self.outputs, weighted) & weighted.keys())
        heads = [structure.with_bias(graph, index) for index in last]
        nodes = {index: graph.node[index] for index in sorted(structure.upstream(graph, heads) & weighted.keys())}
        data = {index: node.input[weighted[index]] for index, node in nodes.items()}
        weights = {index: node.input[1 - weighted[index]] for index, node in nodes.items()}
        ends = [value.name for value in (*graph.input, *graph.output)]
        self.values, arrays = self._look([*ends, *heads, *data.values()], list(weights.values()))

        # Before a softmax, a clamp or a rounding, any of which could hide a change.
        self.heads = [self.values[name] for name in heads if name in self.values]
        self.layers = [
            Layer(index, node, weighted[index], self.values[data[index]], arrays[weights[index]])
            for index, node in nodes.items()
            if data[index] in self.values and arrays[weights[index]].dtype.kind == "f"
        ]
        if not self.heads or not self.layers:
            raise InputError(
                "model: a guard looks into floating-point dense or convolutional layers, and this model's outputs "
                "come from none. Guard the network itself, before any quantisation to whole numbers."
            )
        if lost := [name for name in ends if name not in self.values]:
            raise InputError(f"model: '{lost[0]}' has no batch axis. Export the model with one, or with a batch of 1.")
        spread = np.linspace(0, len(self.layers) - 1, MOST_WATCHED).round().astype(int)
        self.watched = [self.layers[index] for index in np.unique(spread)]
        self.is_classifier = self._chooses_a_class()
        widest = max(value.size for value in self.values.values())
        self.at_once = self.batch or int(np.clip(_ELEMENTS_AT_ONCE // widest, 1, _MOST_AT_ONCE))

    def _look(self, names: Sequence[str], weights: Sequence[str]) -> tuple[dict[str, Value], dict[str, np.ndarray]]:
        """Values without a batch axis are left out."""
        probe = Probe(copy.deepcopy(self.proto), self.target, [*names, *weights])
        row = self.target.space.flatten(self.target.runner.probes)[:1]
        runs = [probe.read(np.repeat(row, tests, 0))[0] for tests in ([self.batch] if self.batch else [2, 3])]
        values = {}
        for name, first, second in zip(names, runs[0], runs[-1], strict=False):
            if self.batch == 1:
                values[name] = Value(name, first.shape, 0, first.dtype)
                continue
            lengths = zip(first.shape, second.shape, strict=True)
            axes = [axis for axis, (one, other) in enumerate(lengths) if one != other or one == self.batch]
            if axes:
                one_test = np.split(first, self.batch or 2, axes[0])[0]
                values[name] = Value(name, one_test.shape, axes[0], first.dtype)
        return values, dict(zip(weights, runs[0][len(names) :], strict=True))

    def _chooses_a_class(self) -> bool:
        """Whether the one head holds logits: a limit takes the argmax of that many values, or a softmax follows."""
        head, graph = self.heads[0], self.proto.graph
        if len(self.heads) > 1 or head.size < 2 or head.size != max(head.shape):
            return False
        trees = [limit.tree for limit in self.target.limits.stated if limit.tree]
        chosen_from = {node.args[0].size for tree in trees for node in tree.walk() if node.op == "argmax"}
        softened = {name for node in graph.node if node.op_type in ("Softmax", "LogSoftmax") for name in node.input}
        return head.size in chosen_from or head.name in softened


def _only_batch(graph: onnx.GraphProto, target: Target) -> int | None:
    """The batch size to call the model with, or None if any will do."""
    for value in graph.input:
        dims, axis = value.type.tensor_type.shape.dim, target.spec.inputs[value.name].batch_axis
        if axis < len(dims) and dims[axis].dim_value > 0:
            return int(dims[axis].dim_value)
    return None if target.runner.batching is BatchingMode.STEADY else 1

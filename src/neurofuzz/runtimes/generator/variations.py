"""Models that start from the user's own: the whole of it, its parts, and those parts with a change."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import onnx

from neurofuzz.graph.node import Node, ancestors
from neurofuzz.models.base import Arrays
from neurofuzz.runtimes.generator import values
from neurofuzz.runtimes.generator.builder import OWN_WEIGHT, ModelBuilder
from neurofuzz.runtimes.generator.quantised import add_in_eight_bits
from neurofuzz.runtimes.generator.sampling import GeneratedCase, GenerationPolicy, GenerationStep, ModelSampler
from neurofuzz.runtimes.test_case import InvalidModel, TestCase

_CHANGES = ("none", "layers added", "layer inserted", "last node drawn anew", "last node in eight bits")
_LENGTHS, _TRIES = (1, 2, 3, 5, 8), 5
_BATCH_BYTES = 50_000_000


@dataclass(frozen=True, eq=False)
class ModelSource:
    """The user's model, and every value that it computes for each of a few inputs."""

    original: TestCase
    whole: TestCase  # the same at fixed sizes, with what is computed from those as constants
    runs: list[Arrays]
    obstacle: str  # why the original can't be judged, if it can't

    @cached_property
    def digest(self) -> str:
        arrays = (*self.whole.constants.values(), *(run[name] for run in self.runs for name in self.whole.inputs))
        nodes = (node.proto().SerializeToString() for node in self.whole.nodes)
        return hashlib.sha256(b"".join([*nodes, *(array.tobytes() for array in arrays)])).hexdigest()

    @cached_property
    def most_in_a_batch(self) -> int:
        """Each model of a batch may hold a copy of the weights and values, until its round ends."""
        size = sum(array.nbytes for array in (*self.whole.constants.values(), *self.runs[0].values()))
        return max(_BATCH_BYTES // size, 1)

    @property
    def operators(self) -> set[str]:
        return {node.op for node in self.whole.nodes}

    def draw(self, policy: GenerationPolicy, rng: np.random.Generator, number: int, is_dynamic: bool) -> GeneratedCase:
        """The first model is the whole one, and each node comes next alone, so that none is left to chance."""
        nodes = self.whole.nodes
        if number <= len(nodes):
            case = self.whole.with_nodes([nodes[number - 1]], self.runs[0]) if number else self.original
            return GeneratedCase(case, [GenerationStep(0, "", 0, "input")])
        for _ in range(_TRIES):
            try:
                return self._varied(ModelSampler(policy, rng, self.whole.opset), is_dynamic)
            # The generator is written for opset 11 and later, and older ones may lack what it asks for.
            except (InvalidModel, onnx.defs.SchemaError):
                continue
        return self.draw(policy, rng, int(rng.integers(len(nodes) + 1)), is_dynamic)

    def _varied(self, sampler: ModelSampler, is_dynamic: bool) -> GeneratedCase:
        graph, nodes = sampler.graph, self.whole.nodes
        varying = [node for node in nodes if not node.outputs[0].startswith(OWN_WEIGHT)]
        op = sampler.pick("operator", sorted({node.op for node in varying}))
        last = varying[sampler.rng.choice([place for place, node in enumerate(varying) if node.op == op])]
        part = ancestors(nodes, last.outputs)[-sampler.pick("nodes", _LENGTHS) :]
        change, style = sampler.pick("change", _CHANGES), sampler.pick("values", ("its own", *values.VALUE_STYLES))
        names = self._operands(graph, part, style, sampler.pick("batch", (1, 1, 3)))
        for node in part[:-1]:
            _copy(graph, node, names)
        operand = next((name for name in last.inputs if name and not name.startswith(OWN_WEIGHT)), None)
        if change in ("layer inserted", "last node drawn anew"):
            if operand is None or not graph.is_float(names[operand]):
                raise InvalidModel("it has no float operand")
            graph.results.append(graph.value(names[operand]))
            is_inserted = change == "layer inserted"
            if not sampler.add_layer("" if is_inserted else op, keeps_shape=is_inserted):
                raise InvalidModel("no layer fits")
            names[operand] = graph.results[-1].name
        if change != "last node drawn anew":
            _copy(graph, last, names)
            result = graph.value(names[last.outputs[0]])
            if change == "last node in eight bits":
                result = add_in_eight_bits(graph, graph.nodes.pop())
            graph.results.append(result)
        if change == "layers added" and graph.is_float(graph.results[-1].name):
            sampler.add_layers()
        return sampler.finished(is_dynamic)

    def _operands(self, graph: ModelBuilder, part: Sequence[Node], style: str, batch: int) -> dict[str, str]:
        """Add the inputs and weights that these nodes read, and return their new names."""
        run = self.runs[graph.rng.integers(len(self.runs))]
        case, names = self.whole.with_nodes(part, run), {"": ""}
        arrays = [run[name] for name in (*case.inputs, *case.computed) if name]
        graph.most_elements = max(graph.most_elements, 2 * batch * max(array.size for array in arrays))
        graph.most_rank = max(graph.most_rank, *(array.ndim for array in arrays))
        for name in case.inputs:
            is_weight = name.startswith(OWN_WEIGHT)
            array = np.repeat(run[name], batch, 0) if run[name].shape[:1] == (1,) and not is_weight else run[name]
            is_kept = style == "its own" or array.dtype != np.float32 or is_weight
            with graph.deriving_from(name):
                names[name] = graph.given(array if is_kept else values.numbers(graph.rng, array.shape, style)).name
        with graph.deriving_from(OWN_WEIGHT):
            return names | {name: graph.add_constant(array) for name, array in case.constants.items()}


def _copy(graph: ModelBuilder, node: Node, names: dict[str, str]) -> None:
    with graph.deriving_from(*node.outputs):
        names |= {name: graph.fresh_name(node.op) for name in node.outputs if name}
    inputs, outputs = (tuple(names[name] for name in held) for held in (node.inputs, node.outputs))
    graph.add_node(replace(node, inputs=inputs, outputs=outputs))


def holds_weights(case: TestCase) -> bool:
    """Whether any weight of the user's model, or a value made from weights alone, is left. Sizes don't count."""
    arrays = case.constants | case.inputs
    own = (array for name, array in arrays.items() if name.startswith(OWN_WEIGHT) and array.dtype != np.int64)
    return any(not np.array_equal(array, values.counting(array)) for array in own)

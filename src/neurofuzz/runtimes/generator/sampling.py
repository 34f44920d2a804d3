"""Samples one random model, with a policy making the choices."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import numpy as np

from neurofuzz.graph.operator_table import OPERATORS
from neurofuzz.runtimes.generator import values
from neurofuzz.runtimes.generator.builder import MOST_RANK, ModelBuilder, operators_for
from neurofuzz.runtimes.test_case import InvalidModel, TestCase

T = TypeVar("T")
MOST_LAYERS = 10
OPSETS = (11, 13, 17, 19, 21)
_TRIES, _BRANCHING, _EXPOSING = 4, 0.15, 0.15


@dataclass
class GenerationStep:
    """One step of generation: its state, the operator that was added, and that operator's hyper-parameters."""

    depth: int
    last: str
    rank: int
    op: str = ""
    picks: dict[str, str] = field(default_factory=dict)


class GenerationPolicy(Protocol):
    """Weighs the generator's choices. Each method returns a weight for every option."""

    def of_stopping(self, depth: int) -> np.ndarray:
        """For going on, and for stopping."""

    def of_layers(self, step: GenerationStep, ops: Sequence[str]) -> np.ndarray: ...

    def of_options(self, step: GenerationStep, name: str, options: Sequence[str]) -> np.ndarray: ...


@dataclass(frozen=True)
class GeneratedCase:
    """A generated test case, and the steps that made it."""

    case: TestCase
    steps: list[GenerationStep]  # the input, and then one for each layer


def draw(policy: GenerationPolicy, rng: np.random.Generator) -> GeneratedCase:
    return _Sampler(policy, rng).finished()


class _Sampler:
    """The state of one model while it is generated."""

    def __init__(self, policy: GenerationPolicy, rng: np.random.Generator) -> None:
        self.policy, self.rng = policy, rng
        self.step = GenerationStep(0, "", 0, "input")
        self.steps, self.layers = [self.step], dict[str, int]()
        self.graph = ModelBuilder(self.pick("opset", OPSETS), rng, self.pick)
        shape = values.shape(rng, self.pick("rank", range(1, MOST_RANK + 1)), self.pick("sizes", values.SHAPE_STYLES))
        self.graph.results.append(self.graph.input(shape, self.pick("values", values.VALUE_STYLES)))

    def pick(self, name: str, options: Sequence[T]) -> T:
        labels = [str(option) for option in options]
        index = self._index(self.policy.of_options(self.step, name, labels))
        self.step.picks[name] = labels[index]
        return options[index]

    def finished(self) -> GeneratedCase:
        graph = self.graph
        while len(self.steps) <= MOST_LAYERS:
            if self._add_layer() and self._index(self.policy.of_stopping(len(self.steps) - 1)):
                break
        # An inner value that is also an output must survive fusion, and work done in place.
        exposed = [graph.results[self.rng.integers(len(graph.results))].name] * (self.rng.random() < _EXPOSING)
        whole = TestCase((), graph.inputs, graph.constants, tuple(exposed), graph.opset, self.layers)
        return GeneratedCase(whole.with_nodes(graph.nodes, {}), self.steps)

    def _add_layer(self) -> bool:
        graph, depth = self.graph, len(self.steps)
        source = int(self.rng.integers(depth)) if self.rng.random() < _BRANCHING else depth - 1
        x, kept = graph.results[source], len(graph.nodes)
        self.step, ops = GenerationStep(depth, self.steps[source].op, x.rank), operators_for(graph.opset, x.rank)
        self.step.op = ops[self._index(self.policy.of_layers(self.step, ops))]
        for _ in range(_TRIES):
            self.step.picks = {"rank": str(x.rank)}
            try:
                graph.results.append(OPERATORS[self.step.op].generate.build(graph, self.step.op, x))
            except InvalidModel:
                del graph.nodes[kept:]
            else:
                self.steps.append(self.step)
                self.layers |= {name: depth for node in graph.nodes[kept:] for name in node.outputs}
                return True
        return False

    def _index(self, weights: np.ndarray) -> int:
        totals = weights.cumsum()
        return int(totals.searchsorted(self.rng.random() * totals[-1], "right"))

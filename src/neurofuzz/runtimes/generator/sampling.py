"""Samples one random model, with a policy making the choices."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Protocol, TypeVar

import numpy as np

from neurofuzz.runtimes.generator import values
from neurofuzz.runtimes.generator.builder import (
    MOST_RANK,
    OWN_WEIGHT,
    PATTERNS,
    ModelBuilder,
    generator_of,
    operators_for,
)
from neurofuzz.runtimes.generator.patterns import FOLLOWERS
from neurofuzz.runtimes.generator.quantised import IN_EIGHT_BITS
from neurofuzz.runtimes.test_case import InvalidModel, TestCase

T = TypeVar("T")
MOST_LAYERS = 5
OPSETS = (13, 21, 17, 11, 24, 19, 23)
_TRIES, _BRANCHING, _EXPOSING, _FUSABLE = 4, 0.15, 0.15, 0.4
_DYNAMIC_AXES = {"batch": (0,), "spatial": (2, 3, 4), "all but channels": (0, 2, 3, 4), "all": (0, 1, 2, 3, 4)}
_RARELY = (False, False, False, False, True)
# It stands for some forty operators.
_SHARES = {IN_EIGHT_BITS: 8}
# A runtime may be one level off after each of these, so nothing later could be judged.
_LAST = (IN_EIGHT_BITS, "QLinearConv", "QLinearMatMul")


@dataclass
class GenerationStep:
    """One step of generation: its state, the operator or pattern that was added, and its hyper-parameters."""

    depth: int
    last: str
    rank: int
    op: str = ""
    picks: dict[str, str] = field(default_factory=dict)


class GenerationPolicy(Protocol):
    """Weighs the generator's choices. Each method returns a weight for every option."""

    def of_stopping(self, depth: int) -> np.ndarray:
        """For going on, and for stopping."""

    def of_layers(self, step: GenerationStep, ops: Sequence[str], prior: np.ndarray) -> np.ndarray: ...

    def of_options(self, step: GenerationStep, name: str, options: Sequence[str]) -> np.ndarray: ...


@dataclass(frozen=True)
class GeneratedCase:
    """A generated test case, and the steps that made it."""

    case: TestCase
    steps: list[GenerationStep]  # the input, and then one for each layer


def draw(policy: GenerationPolicy, rng: np.random.Generator, opset: int, is_dynamic: bool = False) -> GeneratedCase:
    sampler = ModelSampler(policy, rng, opset)
    shape = values.shape(rng, sampler.pick("rank", range(1, MOST_RANK + 1)), sampler.pick("sizes", values.SHAPE_STYLES))
    sampler.graph.results.append(sampler.graph.input(shape, sampler.pick("values", values.VALUE_STYLES)))
    sampler.add_layers()
    return sampler.finished(is_dynamic)


class ModelSampler:
    """The state of one model while it is generated. Its first step must put a value in `graph.results`."""

    def __init__(self, policy: GenerationPolicy, rng: np.random.Generator, opset: int) -> None:
        self.policy, self.rng = policy, rng
        self.step = GenerationStep(0, "", 0, "input")
        self.steps, self.layers = [self.step], dict[str, int]()
        self.graph = ModelBuilder(opset, rng, self.pick)

    def pick(self, name: str, options: Sequence[T]) -> T:
        while name in self.step.picks:
            name += "'"
        labels = [str(option) for option in options]
        index = self._index(self.policy.of_options(self.step, name, labels))
        self.step.picks[name] = labels[index]
        return options[index]

    def add_layers(self) -> None:
        """Add at least one, until the policy stops."""
        while True:
            # A policy may insist on a layer that can't be made here.
            if not (any(self.add_layer() for _ in range(_TRIES)) or self.add_layer("Relu")):
                return
            depth = len(self.steps) - 1
            if depth >= MOST_LAYERS or self.step.op in _LAST or self._index(self.policy.of_stopping(depth)):
                return

    def add_layer(self, op: str = "", keeps_shape: bool = False) -> bool:
        """Add this operator, or one of the policy's choice. False if no valid use of it was found."""
        graph, depth = self.graph, len(self.steps)
        source = int(self.rng.integers(depth)) if self.rng.random() < _BRANCHING else depth - 1
        x, kept = graph.results[source], len(graph.nodes)
        last = next((node.op for node in reversed(graph.nodes) if x.name in node.outputs), "input")
        self.step, (ops, prior) = GenerationStep(depth, last, x.rank), _layers_after(last, graph.opset, x.rank)
        if op and op not in ops:
            return False
        self.step.op = op or ops[self._index(self.policy.of_layers(self.step, ops, prior))]
        for _ in range(_TRIES):
            self.step.picks = {"rank": str(x.rank)} | (
                {"after": last} if self.step.op in FOLLOWERS.get(last, ()) else {}
            )
            try:
                result = generator_of(self.step.op).build(graph, self.step.op, x)
                if keeps_shape and result.shape != x.shape:
                    raise InvalidModel("it changes the shape")
            except InvalidModel:
                del graph.nodes[kept:]
            else:
                self._free_a_weight()
                graph.results.append(result)
                self.steps.append(self.step)
                self.layers |= {name: depth for node in graph.nodes[kept:] for name in node.outputs}
                return True
        return False

    def finished(self, is_dynamic: bool) -> GeneratedCase:
        graph, self.step = self.graph, self.steps[0]
        dynamic = _DYNAMIC_AXES[self.pick("dynamic axes", list(_DYNAMIC_AXES))] if is_dynamic else ()
        # An inner value that is also an output must survive fusion, and work done in place.
        exposed = [graph.results[self.rng.integers(len(graph.results))].name] * (self.rng.random() < _EXPOSING)
        whole = TestCase((), graph.inputs, graph.constants, tuple(exposed), graph.opset, self.layers)
        case = whole.with_nodes(graph.nodes, {})
        return GeneratedCase(replace(case, dynamic=dynamic) if case.may_be_dynamic else case, self.steps)

    def _free_a_weight(self) -> None:
        """Sometimes an input takes the place of the last node's last weight, which runtimes then can't prepare."""
        graph, node = self.graph, self.graph.nodes[-1]
        name = node.inputs[-1]
        is_weight = name in graph.constants and graph.is_float(name) and not name.startswith(OWN_WEIGHT)
        if is_weight and (node.operator.learned_inputs or node.op in ("Clip", "Pad")) and self.pick("given", _RARELY):
            graph.inputs[name] = graph.constants.pop(name)

    def _index(self, weights: np.ndarray) -> int:
        totals = weights.cumsum()
        return int(totals.searchsorted(self.rng.random() * totals[-1], "right"))


@cache
def _layers_after(last: str, opset: int, rank: int) -> tuple[tuple[str, ...], np.ndarray]:
    """The operators and patterns that can come next, and their chances. Those that may be fused get a fixed share."""
    ops = (*operators_for(opset, rank), *(name for name, each in PATTERNS.items() if rank in each.ranks))
    prior, fusable = np.array([_SHARES.get(op, 1) for op in ops]), np.isin(ops, FOLLOWERS.get(last, []))
    chances = (1 - _FUSABLE) * prior / prior.sum() + _FUSABLE * fusable / max(fusable.sum(), 1)
    return ops, chances / chances.sum()

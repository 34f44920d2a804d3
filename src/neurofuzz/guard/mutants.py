"""Copies of a model with changes, inside its own graph, and how far their outputs lie from the model's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.graph.node import ancestors
from neurofuzz.guard.builder import GuardBuilder
from neurofuzz.guard.structure import ModelStructure, WeightedLayer

ORDINARY_CHANGE = 0.02  # that a mutant makes to the heads, as a share of their spread
_TRIAL, _STRONGEST, _TRIAL_ROWS = 0.02, 10.0, 48


@dataclass(frozen=True)
class LayerChange:
    """A change to one layer: other weights, or nodes between the layer and its input."""

    layer: WeightedLayer
    weights: np.ndarray | None = None
    units: Callable[[GuardBuilder, str], str] | None = None


# A random change to one layer, of a given strength.
Mutation = Callable[[float, np.random.Generator], LayerChange]


def with_noise(layer: WeightedLayer, noise: np.ndarray) -> LayerChange:
    """Add `noise` to a layer's weights, in units of their root mean square."""
    size = np.sqrt(np.square(layer.weights, dtype=np.float32).mean())
    return LayerChange(layer, weights=(layer.weights + size * noise).astype(layer.weights.dtype))


def add_mutant(graph: GuardBuilder, changes: Sequence[LayerChange]) -> list[str]:
    """Add a mutant, and return its heads as (batch, size). It shares whatever `changes` leave as it is."""
    structure, changed = graph.structure, {change.layer.node: change for change in changes}
    renamed: dict[str, str] = {}
    for node in ancestors(structure.plain.nodes, [head.name for head in structure.heads]):
        if node not in changed and renamed.keys().isdisjoint(node.inputs):
            continue
        inputs = [renamed.get(name, name) for name in node.inputs]
        if (change := changed.get(node)) and change.weights is not None:
            inputs[1 - change.layer.side] = graph.add_constant(change.weights)
        if change and change.units:
            inputs[change.layer.side] = change.units(graph, inputs[change.layer.side])
        renamed |= {name: graph.fresh_name(node.op) for name in node.outputs if name}
        outputs = tuple(renamed.get(name, "") for name in node.outputs)
        graph.add_node(replace(node, inputs=tuple(inputs), outputs=outputs, name=""))
    return [graph.rows(head, renamed.get(head.name)) for head in structure.heads]


class MutantDistance:
    """The distance of a mutant's outputs from the model's, in units of their spread over the ordinary rows `x`."""

    def __init__(self, structure: ModelStructure, x: np.ndarray) -> None:
        graph = GuardBuilder(structure)
        heads = graph.run([graph.rows(head) for head in structure.heads], x)
        spreads = np.array([abs(head - head.mean(0, np.float64)).mean() for head in heads])
        is_moving = spreads > 1e-6 * np.array([abs(head).mean() for head in heads])
        if not is_moving.any():
            raise InputError("the model gives every ordinary input the same output. Check its weights, and the seeds.")
        self._weights = {int(at): float(1 / spreads[at]) for at in np.flatnonzero(is_moving)}

    def distance(self, graph: GuardBuilder, changes: Sequence[LayerChange]) -> str:
        """(batch,): the mean distance of a mutant's heads from the model's."""
        mutated, parts = add_mutant(graph, changes), []
        for at, weight in self._weights.items():
            gap = graph.op("Abs", graph.op("Sub", mutated[at], graph.rows(graph.structure.heads[at])))
            parts.append(graph.op("Mul", graph.reduce("ReduceMean", gap), weight))
        return graph.mean(parts)

    def calibrated_distance(
        self, graph: GuardBuilder, mutations: Sequence[Mutation], count: int, x: np.ndarray, rng: np.random.Generator
    ) -> str:
        """(batch,): the mean distance of mutants in which each mutation has an equal part in a small change on `x`."""
        trial, rows = GuardBuilder(graph.structure), x[rng.permutation(len(x))[:_TRIAL_ROWS]]
        changes = trial.run([self.distance(trial, [mutate(_TRIAL, rng)]) for mutate in mutations], rows)
        wanted = _TRIAL * ORDINARY_CHANGE / np.sqrt(len(mutations))
        strengths = [float(wanted / max(change.mean(), wanted / _STRONGEST)) for change in changes]
        mutants = ([mutate(s, rng) for mutate, s in zip(mutations, strengths, strict=True)] for _ in range(count))
        return graph.mean([self.distance(graph, mutant) for mutant in mutants])

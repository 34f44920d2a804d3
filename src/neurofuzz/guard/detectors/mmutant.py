"""mMutant (Wang, Dong, Sun, Wang and Zhang, 2019): mutate the whole model, and count the labels that change.

Of its four operators this has Gaussian fuzzing. The distance for a model with no labels is our reading.
"""

from dataclasses import dataclass

import numpy as np

from neurofuzz.guard.builder import GuardBuilder
from neurofuzz.guard.detectors.base import Detector, FittedScore, require_mutants
from neurofuzz.guard.mutants import ORDINARY_CHANGE, LayerChange, MutantDistance, add_mutant, with_noise

MOST_MUTANTS = 100
_MUTATED_WEIGHTS = 0.05
_CHANGED_LABELS = 0.05
_WEAKEST, _STRONGEST, _HALVINGS = 1e-3, 10.0, 7
_TRIAL_MUTANTS, _TRIAL_ROWS = 3, 128


@dataclass(frozen=True)
class MMutant(Detector):
    """Scores an input by how much copies of the model with noisy weights disagree with the model.

    Args:
        mutants: How many copies, from 1 to 100.
    """

    name = "mmutant"
    mutants: int = 10

    def __post_init__(self) -> None:
        require_mutants(self.name, self.mutants, 1, MOST_MUTANTS)

    def add_score(
        self, graph: GuardBuilder, fit: np.ndarray, tune: np.ndarray, rng: np.random.Generator
    ) -> FittedScore:
        structure = graph.structure
        graph.require_room(self.mutants * sum(layer.weights.nbytes for layer in structure.layers))
        metric = MutantDistance(structure, fit)

        def disagreement(into: GuardBuilder, strength: float, mutants: int) -> str:
            measure = _changes_label if structure.is_classifier else metric.distance
            return into.mean([measure(into, _fuzzed(into, strength, rng)) for _ in range(mutants)])

        wanted = _CHANGED_LABELS if structure.is_classifier else ORDINARY_CHANGE
        low, high, rows = _WEAKEST, _STRONGEST, tune[rng.permutation(len(tune))[:_TRIAL_ROWS]]
        for _ in range(_HALVINGS):
            trial, strength = GuardBuilder(structure), float(np.sqrt(low * high))
            (found,) = trial.run([disagreement(trial, strength, _TRIAL_MUTANTS)], rows)
            low, high = (strength, high) if found.mean() <= wanted else (low, strength)
        measured = "labels changed" if structure.is_classifier else "mean distance"
        return FittedScore(disagreement(graph, low, self.mutants), f"{measured} over {self.mutants} mutants")


def _fuzzed(graph: GuardBuilder, strength: float, rng: np.random.Generator) -> list[LayerChange]:
    changes = []
    for layer in graph.structure.layers:
        noise = np.zeros(layer.weights.shape, np.float32)
        count = int(np.ceil(_MUTATED_WEIGHTS * noise.size))
        noise.flat[rng.integers(noise.size, size=count)] = strength * rng.standard_normal(count)
        changes.append(with_noise(layer, noise))
    return changes


def _changes_label(graph: GuardBuilder, changes: list[LayerChange]) -> str:
    logits = graph.rows(graph.structure.heads[0]), add_mutant(graph, changes)[0]
    graph.must_be_finite += logits
    labels = (graph.op("ArgMax", each, axis=1, keepdims=0) for each in logits)
    return graph.cast(graph.op("Not", graph.op("Equal", *labels)))

"""Distance-based surprise adequacy (Kim, Feldt and Yoo, 2019), on the last hidden layer.

The distance to the nearest ordinary trace of the predicted class, over that trace's distance to another class.
For a model with no classes, our reading is the first distance alone.
"""

from dataclasses import dataclass

import numpy as np

from neurofuzz.guard.builder import GuardBuilder
from neurofuzz.guard.detectors.base import Detector, FittedScore
from neurofuzz.guard.detectors.features import features, labels, squared_distances

_MOST_TRACES = 2000


@dataclass(frozen=True)
class Surprise(Detector):
    """Scores an input by the distance of its last hidden layer from the nearest ordinary activation trace."""

    name = "surprise"

    def add_score(
        self, graph: GuardBuilder, fit: np.ndarray, tune: np.ndarray, rng: np.random.Generator
    ) -> FittedScore:
        x = np.concatenate([fit, tune])
        name = features(graph, graph.structure.layers[-1], x)
        (traces,), classes = graph.run([name], x), labels(graph, x)
        kept = rng.permutation(len(traces))[:_MOST_TRACES]
        centre, size = traces.mean(0), float(np.sqrt(traces.var(0).sum())) or 1.0
        traces, classes = (traces[kept] - centre) / size, classes[kept]
        squares = squared_distances(graph, graph.op("Mul", graph.op("Sub", name, centre), 1 / size), traces)
        if len(np.unique(classes)) > 1:
            squares = _within_class(graph, squares, traces, classes)
        nearest = graph.reduce("ReduceMin", squares)
        return FittedScore(graph.op("Sqrt", nearest), f"distance to the nearest of {len(traces):,} activation traces")


def _within_class(graph: GuardBuilder, squares: str, traces: np.ndarray, classes: np.ndarray) -> str:
    """(batch, 1). Where no trace has the predicted class, the nearest of any class stands in."""
    lengths = np.square(traces).sum(1)
    between = lengths + lengths[:, None] - 2 * traces @ traces.T
    to_another = np.maximum(np.where(classes != classes[:, None], between, np.inf).min(1), 1e-6).astype(np.float32)
    predicted = graph.op("ArgMax", graph.rows(graph.structure.heads[0]), axis=1, keepdims=1)
    is_other = graph.cast(graph.op("Not", graph.op("Equal", predicted, classes.astype(np.int64))))
    is_other = graph.op("Sub", is_other, graph.reduce("ReduceMin", is_other, keep=True))
    handicap = graph.op("Add", graph.reduce("ReduceMax", squares, keep=True), 1.0)
    own_first = graph.op("Add", squares, graph.op("Mul", is_other, handicap))
    nearest = graph.op("ArgMin", own_first, axis=1, keepdims=1)
    return graph.op("Div", graph.reduce("ReduceMin", own_first, keep=True), graph.op("Gather", to_another, nearest))

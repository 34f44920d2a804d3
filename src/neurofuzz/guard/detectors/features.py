"""A layer's activations as short vectors, and distances between them, for the detectors that mutate nothing."""

import numpy as np

from neurofuzz.guard.builder import GuardBuilder
from neurofuzz.guard.structure import WeightedLayer

_MOST_FEATURES, _SAMPLED_ROWS = 1024, 256


def features(graph: GuardBuilder, layer: WeightedLayer, x: np.ndarray) -> str:
    """(batch, features): what enters the layer. Of a map, each channel's mean; of a wide layer, the liveliest units."""
    name, width = graph.rows(layer.data), layer.data.size
    if layer.is_convolution:
        width = layer.data.shape[1]
        name = graph.reduce("ReduceMean", graph.reshape(name, width, layer.data.size // width), axis=2)
    graph.must_be_finite.append(name)
    if width <= _MOST_FEATURES:
        return name
    (sample,) = graph.run([name], x[:_SAMPLED_ROWS])
    return graph.op("Gather", name, np.sort(np.argsort(-sample.std(0))[:_MOST_FEATURES]), axis=1)


def labels(graph: GuardBuilder, x: np.ndarray) -> np.ndarray:
    """The classes that the model gives these rows; all 0 if it is no classifier."""
    (logits,) = graph.run([graph.rows(graph.structure.heads[0])], x)
    return np.asarray(logits.argmax(1) * graph.structure.is_classifier)


def squared_distances(graph: GuardBuilder, name: str, points: np.ndarray) -> str:
    """(batch, points)"""
    own = graph.reduce("ReduceSum", graph.op("Mul", name, name), keep=True)
    mixed = graph.op("MatMul", name, np.ascontiguousarray(-2 * points.T, np.float32))
    squares = graph.op("Add", graph.op("Add", mixed, np.square(points).sum(1).astype(np.float32)), own)
    graph.must_be_finite.append(squares)
    return graph.op("Relu", squares)

"""A layer's activations as short vectors, and distances between them, for the detectors that mutate nothing."""

import numpy as np

from neurofuzz.guard.anatomy import Layer
from neurofuzz.guard.draft import Draft

_MOST_FEATURES, _SAMPLED_ROWS = 1024, 256


def features(draft: Draft, layer: Layer, x: np.ndarray) -> str:
    """(batch, features): what enters the layer. Of a map, each channel's mean; of a wide layer, the liveliest units."""
    name, width = draft.rows(layer.data), layer.data.size
    if layer.node.op.startswith("Conv"):
        width = layer.data.shape[1]
        name = draft.reduce("ReduceMean", draft.reshape(name, width, layer.data.size // width), axis=2)
    draft.must_be_finite.append(name)
    if width <= _MOST_FEATURES:
        return name
    (sample,) = draft.run([name], x[:_SAMPLED_ROWS])
    return draft.op("Gather", name, np.sort(np.argsort(-sample.std(0))[:_MOST_FEATURES]), axis=1)


def labels(draft: Draft, x: np.ndarray) -> np.ndarray:
    """The classes that the model gives these rows; all 0 if it is no classifier."""
    (logits,) = draft.run([draft.rows(draft.anatomy.heads[0])], x)
    return np.asarray(logits.argmax(1) * draft.anatomy.is_classifier)


def squared_distances(draft: Draft, name: str, points: np.ndarray) -> str:
    """(batch, points)"""
    own = draft.reduce("ReduceSum", draft.op("Mul", name, name), keep=True)
    mixed = draft.op("MatMul", name, np.ascontiguousarray(-2 * points.T, np.float32))
    squares = draft.op("Add", draft.op("Add", mixed, np.square(points).sum(1).astype(np.float32)), own)
    draft.must_be_finite.append(squares)
    return draft.op("Relu", squares)

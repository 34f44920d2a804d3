"""The scores that the combined detector chooses among. Each reads one layer's input, and runs no layer again."""

import math
from typing import NamedTuple

import numpy as np

from neurofuzz.graph.window import Window
from neurofuzz.guard import latency
from neurofuzz.guard.builder import GuardBuilder
from neurofuzz.guard.core_analysis import LayerCore, principal_axes
from neurofuzz.guard.detectors.features import features
from neurofuzz.guard.detectors.netchopper import quiet_units
from neurofuzz.guard.structure import WeightedLayer

UNITS, WEIGHTS, ANGLE, DISTANCE = "unit mutants", "weight mutants", "neighbours by angle", "neighbours by distance"
MOST_NEIGHBOURS = 1024
_DENSE_RANK, _RIDGE = 3, 1e-6
_MOST_UNITS, _MOST_POOLED, _AXES = 4096, 1024, 48
_MOST_AVERAGED, _POINTS_PER_AVERAGED = 6, 80
_HEIGHT = 2.0  # in spreads, of the point from which angles stand for distances


class Term(NamedTuple):
    """One score of (batch,), which is higher for stranger inputs."""

    name: str
    kind: str
    layer: WeightedLayer
    cost: float  # see `latency`

    @property
    def is_mutant(self) -> bool:
        return self.kind in (UNITS, WEIGHTS)


def unit_mutants(graph: GuardBuilder, core: LayerCore) -> list[Term]:
    """NetChopper's unit mutants differ only in their signs, so one pass gives the most that any of them changes."""
    if not (quiet := quiet_units(core)):
        return []
    (is_free, steepness), data = quiet, core.layer.data
    gain, mean = (np.moveaxis(each, data.axis, 0).ravel() for each in (steepness * is_free, core.mean))
    steep = graph.op("Mul", graph.op("Sub", graph.rows(data), mean.astype(np.float32)), gain)
    change = graph.reduce("ReduceL1", graph.op("Softsign", steep))
    return [Term(change, UNITS, core.layer, latency.estimate(6, 7 * data.size))]


def weight_mutants(graph: GuardBuilder, core: LayerCore, count: int, rng: np.random.Generator) -> list[Term]:
    """Low-rank changes to the weights, blind to ordinary patterns, run as one batch and compared at their own layer."""
    layer, data = core.layer, core.layer.data
    if core.patterns is None or core.samples is None or data.axis or data.shape[0] != 1 or len(data.shape) < 2:
        return []
    samples, fan_in = core.samples.astype(np.float64), core.samples.shape[1]
    noise = rng.standard_normal((fan_in, count if layer.is_convolution else count * _DENSE_RANK))
    if len(samples) > 2 * fan_in:
        # With enough samples, it leans towards the directions in which ordinary inputs vary least.
        moments = samples.T @ samples
        noise = np.linalg.solve(moments + (_RIDGE * moments.trace() + 1e-30) * np.eye(fan_in), noise)
    noise -= core.patterns.T @ (core.patterns @ noise)
    noise = (noise / np.linalg.norm(noise, axis=0)).astype(np.float32)
    if layer.is_convolution:
        window = Window(layer.node.attributes, layer.weights.shape[2:])
        filters = np.ascontiguousarray(noise.T).reshape(count, *layer.weights.shape[1:])
        change = graph.op("Conv", graph.single(data), filters, strides=[*window.strides], dilations=[*window.dilations])
        places = layer.result_size / len(layer.weights)
        cost = latency.estimate(5, 4 * places * count + data.size, convolved=places * fan_in * 16)
    else:
        change = graph.op("MatMul", graph.single(data), noise)
        cost = latency.estimate(3, dense=data.size * max(noise.shape[1], 16))
    return [Term(graph.total("ReduceL1", change, len(data.shape)), WEIGHTS, layer, cost)]


def embedding(graph: GuardBuilder, layer: WeightedLayer, x: np.ndarray) -> str:
    """(batch, width): what enters the layer. A large map is averaged over a grid."""
    data = layer.data
    if data.size <= (_MOST_POOLED if layer.is_convolution else _MOST_UNITS):
        return graph.rows(data)
    if not layer.is_convolution or data.shape[0] != 1:
        return features(graph, layer, x)
    channels, *sides = data.shape[1:]
    cells = max(1, int((_MOST_POOLED / channels) ** (1 / len(sides)) + 1e-6))
    kernel = [max(1, side // cells) for side in sides]
    pooled = graph.op("AveragePool", graph.single(data), kernel_shape=kernel, strides=kernel)
    return graph.reshape(pooled, channels * math.prod(side // k for side, k in zip(sides, kernel, strict=True)))


def neighbours(graph: GuardBuilder, layer: WeightedLayer, name: str, rows: np.ndarray) -> list[Term]:
    """One less the cosine to the nearest of `rows`, along their leading axes: as seen from zero, and from above them.

    From a point above their mean, an angle grows as the Euclidean distance does, and the same few nodes serve.
    """
    rows = rows.astype(np.float64)
    mean, spread = rows.mean(0), float(np.sqrt(rows.var(0).sum()))
    if spread <= 1e-5 * abs(mean).max():
        return []
    by_angle = principal_axes(_of_length_one(rows))[1][:, :_AXES]
    centred = principal_axes(rows - mean)[1][:, : _AXES - 1] / spread
    projections = {
        ANGLE: (by_angle / spread, np.zeros(by_angle.shape[1])),
        DISTANCE: (np.pad(centred, [(0, 0), (0, 1)]), np.append(-mean @ centred, _HEIGHT)),
    }
    pooled = layer.data.size * (layer.data.size > len(mean))
    cost = latency.estimate(7, 2 * pooled + len(rows), dense=_AXES * (len(mean) + len(rows)))
    found = []
    for kind, (axes, offset) in projections.items():
        own = graph.op("Gemm", name, np.ascontiguousarray(axes, np.float32), offset.astype(np.float32))
        stored = np.ascontiguousarray(-_smoothed(_of_length_one(rows @ axes + offset)).T, np.float32)
        gaps = graph.op("Gemm", graph.op("LpNormalization", own, axis=1), stored, np.ones(1, np.float32))
        found.append(Term(graph.reduce("ReduceMin", gaps), kind, layer, cost))
    return found


def _smoothed(points: np.ndarray) -> np.ndarray:
    """Each as the mean of its few nearest, so that one odd input vouches for little around it."""
    count = int(np.clip(len(points) // _POINTS_PER_AVERAGED, 1, _MOST_AVERAGED))
    return _of_length_one(points[np.argpartition(-points @ points.T, count - 1)[:, :count]].mean(1))


def _of_length_one(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-30))

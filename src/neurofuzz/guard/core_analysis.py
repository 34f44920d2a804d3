"""Core analysis: which of a layer's input units, and which patterns across them, ordinary inputs use."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from neurofuzz.graph.window import Window
from neurofuzz.guard.builder import GuardBuilder
from neurofuzz.guard.structure import ModelStructure, WeightedLayer

_EXPLAINED = 0.99
_FEWEST_SAMPLES, _MOST_SAMPLES = 2048, 20_000
_USUAL_ELEMENTS, _MOST_ELEMENTS = 2**22, 2**26


@dataclass(frozen=True)
class LayerCore:
    """The statistics of a layer's input over ordinary inputs."""

    layer: WeightedLayer
    mean: np.ndarray  # of each unit, in the shape of the layer's data; a convolution has a unit at each position
    spread: np.ndarray
    patterns: np.ndarray | None  # (patterns, fan-in), orthonormal: what the weights meet on ordinary inputs
    samples: np.ndarray | None  # (samples, fan-in): those that the patterns were found in


def analyse(
    structure: ModelStructure, x: np.ndarray, rng: np.random.Generator, pads: bool = True, widest_kernel: float = np.inf
) -> list[LayerCore]:
    """The core of each watched layer.

    Without `pads`, a convolution's patterns leave out its padded border. One whose kernel has more weights than
    `widest_kernel` gets none.
    """
    graph = GuardBuilder(structure)
    tallies = [_InputStatistics(layer, pads, widest_kernel) for layer in structure.watched]
    for values in graph.stream([graph.rows(layer.data) for layer in structure.watched], x):
        for stats, rows in zip(tallies, values, strict=True):
            stats.add(np.concatenate(rows), len(rows) / len(x), rng)
    return [stats.core() for stats in tallies]


def is_transposed(layer: WeightedLayer) -> bool:
    """Whether the weights have the fan-in first."""
    return layer.node.op != "Conv" and not layer.node.attributes.get("transB")


def _fan_in(layer: WeightedLayer) -> int:
    """How many values each output weighs; 0 for the forms of layer whose patterns are not analysed."""
    node, weights = layer.node, layer.weights
    if layer.side or node.attributes.get("transA") or node.attributes.get("group", 1) > 1:
        return 0
    if node.op == "Conv":
        return int(weights[0].size)
    is_dense = node.op != "ConvTranspose" and weights.ndim == 2 and layer.data.axis < max(1, len(layer.data.shape) - 1)
    return int(weights.shape[not is_transposed(layer)]) if is_dense else 0


class _InputStatistics:
    """Running sums and samples of a layer's input, from which its `LayerCore` follows."""

    def __init__(self, layer: WeightedLayer, pads: bool, widest_kernel: float) -> None:
        self.layer, self.fan_in, self.count, self.pads = layer, _fan_in(layer), 0, pads
        if self.fan_in and layer.is_convolution:
            spans = Window(layer.node.attributes, layer.weights.shape[2:]).spans
            fits = pads or (np.array(layer.data.shape[2:]) >= spans).all()
            self.fan_in *= bool(fits and self.fan_in <= widest_kernel)
        self.total, self.squares = np.zeros((2, layer.data.size))
        self.samples: list[np.ndarray] = []
        width = max(self.fan_in, 1)
        self.wanted = min(np.clip(_USUAL_ELEMENTS // width, _FEWEST_SAMPLES, _MOST_SAMPLES), _MOST_ELEMENTS // width)

    def add(self, rows: np.ndarray, share: float, rng: np.random.Generator) -> None:
        self.count += len(rows)
        self.total += rows.sum(0, np.float64)
        self.squares += np.einsum("ij,ij->j", rows, rows, dtype=np.float64)
        if self.fan_in > 1:
            windows = self._windows(rows)
            places = windows.shape[: -self.layer.weights.ndim + 1]
            # Rounded at random, so that a model called one row at a time gives no more than its share.
            count = min(int(self.wanted * share + rng.random()), math.prod(places))
            picked = np.unravel_index(rng.choice(math.prod(places), count, replace=False), places)
            self.samples.append(windows[picked].reshape(count, self.fan_in))

    def _windows(self, rows: np.ndarray) -> np.ndarray:
        """(*places, *one output's weights): a view of all that the weights meet."""
        node, kernel = self.layer.node, self.layer.weights.shape[2:]
        if node.op != "Conv":
            return rows.reshape(-1, self.fan_in)
        window, shape = Window(node.attributes, kernel), self.layer.data.shape
        maps = rows.reshape(-1, *shape[1:])
        maps = np.pad(maps, [(0, 0), (0, 0), *window.pads(shape[2:])]) if self.pads else maps
        windows = sliding_window_view(maps, window.spans, tuple(range(2, maps.ndim)))
        taps = [slice(None, None, step) for step in (*[1] * maps.ndim, *window.dilations)]
        return np.moveaxis(windows[tuple(taps)], 1, -1 - len(kernel))

    def core(self) -> LayerCore:
        mean = self.total / self.count
        spread = np.sqrt(np.maximum(self.squares / self.count - mean**2, 0))
        samples, shape = np.concatenate(self.samples) if self.samples else None, self.layer.data.shape
        patterns = None if samples is None else _principal(samples)
        return LayerCore(self.layer, mean.reshape(shape), spread.reshape(shape), patterns, samples)


def _principal(samples: np.ndarray) -> np.ndarray:
    """The mean, and the principal components that explain most of the rest. One direction is always left."""
    mean = samples.mean(0, np.float64)
    variances, axes = principal_axes(samples - mean)
    explained = variances.cumsum()
    kept = int(np.searchsorted(explained, _EXPLAINED * explained[-1])) + 1 if explained[-1] else 0
    spanning = np.column_stack([mean, axes[:, :kept]])
    return np.linalg.qr(spanning[:, : len(mean) - 1])[0].T.astype(np.float32)


def principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sums of squares along the rows' principal axes, highest first, and those axes as (width, axes)."""
    is_wide = rows.shape[1] > len(rows)
    squares, vectors = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    squares, vectors = np.maximum(squares[::-1], 0), vectors[:, ::-1]
    return squares, rows.T @ vectors / np.sqrt(squares + 1e-12 * squares[0] + 1e-300) if is_wide else vectors

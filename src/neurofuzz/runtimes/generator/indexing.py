"""Layers that read or write chosen elements."""

import numpy as np

from neurofuzz.runtimes.generator.builder import ModelBuilder, Value, layer
from neurofuzz.runtimes.test_case import Shape

_FAR = np.iinfo(np.int64).max


def _indices(graph: ModelBuilder, size: int, shape: Shape) -> np.ndarray:
    return np.asarray(graph.rng.integers(-size * graph.pick("negative", (False, True)), size, shape))


@layer("Slice", least=1)
def take_slice(graph: ModelBuilder, op: str, x: Value) -> Value:
    axis, step = graph.axis(x.rank), graph.pick("step", (None, 2, 3, -1, -2))
    size, is_backwards = x.shape[axis], (step or 1) < 0
    low, high = sorted(graph.rng.integers(size, size=2).tolist())
    start, end = (high, low - 1) if is_backwards else (low, high + 1)
    match graph.pick("end", ("inside", "negative", "beyond", "extreme")):
        case "negative":
            start, end = start - size, end - size or size
        case "beyond":
            end = -size - 3 if is_backwards else size + 3
        case "extreme":
            end = -_FAR - 1 if is_backwards else _FAR
    return graph.add(op, x, starts=[start], ends=[end], axes=[axis], steps=step and [step])


@layer("Gather", least=1)
def gather(graph: ModelBuilder, op: str, x: Value) -> Value:
    axis, shape = graph.axis(x.rank), graph.pick("indices", ((), (1,), (3,), (2, 2)))
    return graph.add(op, x, indices=_indices(graph, x.shape[axis], shape), axis=axis)


@layer("GatherElements", least=1)
def gather_elements(graph: ModelBuilder, op: str, x: Value) -> Value:
    axis, shape = graph.axis(x.rank), list(x.shape)
    shape[axis] = graph.pick("count", (1, 3))
    return graph.add(op, x, indices=_indices(graph, x.shape[axis], tuple(shape)), axis=axis)


@layer("ScatterElements", least=1)
def scatter_elements(graph: ModelBuilder, op: str, x: Value) -> Value:
    axis, shape = graph.axis(x.rank), list(x.shape)
    reductions = (None, *["add", "mul"] * (graph.opset >= 16), *["max", "min"] * (graph.opset >= 18))
    reduction = graph.pick("reduction", reductions)
    shape[axis] = 2 if reduction else 1
    indices, updates = _indices(graph, x.shape[axis], tuple(shape)), graph.input(tuple(shape))
    return graph.add(op, x, indices=indices, updates=updates, axis=axis, reduction=reduction)


@layer("GatherND", least=2)
def gather_nd(graph: ModelBuilder, op: str, x: Value) -> Value:
    depth = graph.pick("depth", (1, 2))
    return graph.add(op, x, indices=_indices(graph, min(x.shape[:depth]), (3, depth)))


@layer("Trilu", least=2)
def triangle(graph: ModelBuilder, op: str, x: Value) -> Value:
    return graph.add(op, x, k=graph.pick("k", (None, 1, -1, 40)), upper=graph.pick("upper", (None, 0)))

"""Layers that read or write chosen elements."""

import numpy as np
from onnx import TensorProto

from neurofuzz.runtimes.generator.builder import ModelBuilder, Value, layer
from neurofuzz.runtimes.test_case import Shape

_FAR = np.iinfo(np.int64).max


def _indices(graph: ModelBuilder, size: int, shape: Shape) -> np.ndarray:
    return np.asarray(graph.rng.integers(-size * graph.pick("negative", (False, True)), size, shape))


def _bounds(graph: ModelBuilder, size: int) -> tuple[int, int, int]:
    """The start, end and step of a slice that is not empty."""
    step = graph.pick("step", (1, 2, 3, -1, -2))
    low, high = sorted(graph.rng.integers(size, size=2).tolist())
    start, end = (high, low - 1) if step < 0 else (low, high + 1)
    match graph.pick("end", ("inside", "negative", "beyond", "extreme")):
        case "negative":
            start, end = start - size, end - size or size
        case "beyond":
            end = -size - 3 if step < 0 else size + 3
        case "extreme":
            end = -_FAR - 1 if step < 0 else _FAR
    return start, end, step


@layer("Slice", least=1)
def take_slice(graph: ModelBuilder, op: str, x: Value) -> Value:
    axes = [graph.axis(x.rank)]
    if x.rank > 1 and graph.pick("two axes", (False, False, True)):
        axes.append((axes[0] + int(graph.rng.integers(1, x.rank))) % x.rank)
    starts, ends, steps = map(list, zip(*(_bounds(graph, x.shape[axis]) for axis in axes), strict=True))
    named = None if axes == list(range(len(axes))) and graph.pick("default axes", (False, True)) else axes
    return graph.add(op, x, starts=starts, ends=ends, axes=named, steps=None if set(steps) == {1} else steps)


@layer("Gather", least=1)
def gather(graph: ModelBuilder, op: str, x: Value) -> Value:
    axis, shape = graph.axis(x.rank), graph.pick("indices", ((), (1,), (3,), (2, 2)))
    indices = _indices(graph, x.shape[axis], shape).astype(graph.pick("type", ("int64", "int32")))
    return graph.add(op, x, indices=indices, axis=axis)


@layer("GatherElements", least=1)
def gather_elements(graph: ModelBuilder, op: str, x: Value) -> Value:
    axis, shape = graph.axis(x.rank), list(x.shape)
    shape[axis] = graph.pick("count", (1, 3))
    return graph.add(op, x, indices=_indices(graph, x.shape[axis], tuple(shape)), axis=axis)


def _reduction(graph: ModelBuilder) -> str | None:
    return graph.pick("reduction", (None, *["add", "mul"] * (graph.opset >= 16), *["max", "min"] * (graph.opset >= 18)))


@layer("ScatterElements", least=1)
def scatter_elements(graph: ModelBuilder, op: str, x: Value) -> Value:
    axis, shape = graph.axis(x.rank), list(x.shape)
    reduction = _reduction(graph)
    shape[axis] = 2 if reduction else 1
    indices, updates = _indices(graph, x.shape[axis], tuple(shape)), graph.input(tuple(shape))
    return graph.add(op, x, indices=indices, updates=updates, axis=axis, reduction=reduction)


@layer("ScatterND", least=1)
def scatter_nd(graph: ModelBuilder, op: str, x: Value) -> Value:
    reduction, depth = _reduction(graph), graph.pick("depth", range(1, x.rank + 1))
    indices = _indices(graph, min(x.shape[:depth]), (3 if reduction else 1, depth))
    return graph.add(op, x, indices=indices, updates=graph.input((len(indices), *x.shape[depth:])), reduction=reduction)


@layer("GatherND", least=2)
def gather_nd(graph: ModelBuilder, op: str, x: Value) -> Value:
    batch = graph.pick("batch_dims", (0, 1)) if graph.takes(op, "batch_dims") else 0
    depth = graph.pick("depth", (1, 2)[: x.rank - batch])
    indices = _indices(graph, min(x.shape[batch : batch + depth]), (*x.shape[:batch], 3, depth))
    return graph.add(op, x, indices=indices, batch_dims=batch or None)


@layer("OneHot", most=4)
def one_hot(graph: ModelBuilder, op: str, x: Value) -> Value:
    clipped = graph.add("Clip", x, min=graph.pick("least", (0.0, -3.0)), max=graph.pick("most", (2.0, 5.0)))
    indices, values = graph.add("Cast", clipped, to=TensorProto.INT64), graph.constant([-0.5, 2.0])
    return graph.add(op, indices, depth=np.array(3), values=values, axis=graph.axis(x.rank + 1))


@layer("ReverseSequence", least=2)
def reverse_sequence(graph: ModelBuilder, op: str, x: Value) -> Value:
    time = graph.pick("time_axis", (0, 1))
    lengths = graph.rng.integers(1, x.shape[time] + 1, x.shape[1 - time])
    return graph.add(op, x, sequence_lens=lengths, time_axis=time or None, batch_axis=0 if time else None)


@layer("Trilu", least=2)
def triangle(graph: ModelBuilder, op: str, x: Value) -> Value:
    return graph.add(op, x, k=graph.pick("k", (None, 1, -1, 40)), upper=graph.pick("upper", (None, 0)))

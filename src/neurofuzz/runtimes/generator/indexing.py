"""Layers that read or write chosen elements."""

import numpy as np

from neurofuzz.runtimes.generator.draft import Draft, Value, layer
from neurofuzz.runtimes.test_case import Shape

_FAR = np.iinfo(np.int64).max


def _indices(draft: Draft, size: int, shape: Shape) -> np.ndarray:
    return np.asarray(draft.rng.integers(-size * draft.pick("negative", (False, True)), size, shape))


@layer("Slice", least=1)
def take_slice(draft: Draft, op: str, x: Value) -> Value:
    axis, step = draft.axis(x.rank), draft.pick("step", (None, 2, 3, -1, -2))
    size, is_backwards = x.shape[axis], (step or 1) < 0
    low, high = sorted(draft.rng.integers(size, size=2).tolist())
    start, end = (high, low - 1) if is_backwards else (low, high + 1)
    match draft.pick("end", ("inside", "negative", "beyond", "extreme")):
        case "negative":
            start, end = start - size, end - size or size
        case "beyond":
            end = -size - 3 if is_backwards else size + 3
        case "extreme":
            end = -_FAR - 1 if is_backwards else _FAR
    return draft.add(op, x, starts=[start], ends=[end], axes=[axis], steps=step and [step])


@layer("Gather", least=1)
def gather(draft: Draft, op: str, x: Value) -> Value:
    axis, shape = draft.axis(x.rank), draft.pick("indices", ((), (1,), (3,), (2, 2)))
    return draft.add(op, x, indices=_indices(draft, x.shape[axis], shape), axis=axis)


@layer("GatherElements", least=1)
def gather_elements(draft: Draft, op: str, x: Value) -> Value:
    axis, shape = draft.axis(x.rank), list(x.shape)
    shape[axis] = draft.pick("count", (1, 3))
    return draft.add(op, x, indices=_indices(draft, x.shape[axis], tuple(shape)), axis=axis)


@layer("ScatterElements", least=1)
def scatter_elements(draft: Draft, op: str, x: Value) -> Value:
    axis, shape = draft.axis(x.rank), list(x.shape)
    reductions = (None, *["add", "mul"] * (draft.opset >= 16), *["max", "min"] * (draft.opset >= 18))
    reduction = draft.pick("reduction", reductions)
    shape[axis] = 2 if reduction else 1
    indices, updates = _indices(draft, x.shape[axis], tuple(shape)), draft.input(tuple(shape))
    return draft.add(op, x, indices=indices, updates=updates, axis=axis, reduction=reduction)


@layer("GatherND", least=2)
def gather_nd(draft: Draft, op: str, x: Value) -> Value:
    depth = draft.pick("depth", (1, 2))
    return draft.add(op, x, indices=_indices(draft, min(x.shape[:depth]), (3, depth)))


@layer("Trilu", least=2)
def triangle(draft: Draft, op: str, x: Value) -> Value:
    return draft.add(op, x, k=draft.pick("k", (None, 1, -1, 40)), upper=draft.pick("upper", (None, 0)))

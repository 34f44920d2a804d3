"""Layers that rearrange, join and split."""

import math

import numpy as np

from neurofuzz.runtimes.generator.builder import MOST_RANK, ModelBuilder, Value, layer


@layer("Reshape")
def reshape(graph: ModelBuilder, op: str, x: Value) -> Value:
    sizes, left = [], math.prod(x.shape)
    for _ in range(graph.pick("new rank", range(1, MOST_RANK + 1)) - 1):
        sizes.append(int(graph.rng.choice([n for n in range(1, min(left, 16) + 1) if left % n == 0])))
        left //= sizes[-1]
    sizes.append(left)
    if graph.pick("copies sizes", (False, True)):
        sizes = [0 if (size,) == x.shape[axis : axis + 1] else size for axis, size in enumerate(sizes)]
    if graph.pick("infers a size", (False, True)):
        sizes[graph.rng.integers(len(sizes))] = -1
    return graph.add(op, x, shape=sizes)


@layer("Flatten", least=1)
def flatten(graph: ModelBuilder, op: str, x: Value) -> Value:
    return graph.add(op, x, axis=graph.pick("axis", (None, *range(-x.rank, x.rank + 1))))


@layer("Transpose", least=2)
def transpose(graph: ModelBuilder, op: str, x: Value) -> Value:
    axes = list(range(x.rank))
    orders = {
        "reversed": None,
        "last two": [*axes[:-2], *axes[:-3:-1]],
        "channels last": [0, *axes[2:], 1],
        "any": graph.rng.permutation(axes).tolist(),
    }
    return graph.add(op, x, perm=orders[graph.pick("perm", list(orders))])


@layer("Unsqueeze", most=MOST_RANK - 1)
def unsqueeze(graph: ModelBuilder, op: str, x: Value) -> Value:
    is_double = x.rank < MOST_RANK - 1 and graph.pick("two axes", (False, True))
    return graph.add(op, x, axes=graph.axes(x.rank + 2, 2) if is_double else [graph.axis(x.rank + 1)])


@layer("Squeeze", least=1)
def squeeze(graph: ModelBuilder, op: str, x: Value) -> Value:
    axes = graph.axes(x.rank, 2) if x.rank > 1 and graph.pick("two axes", (False, True)) else [graph.axis(x.rank)]
    x = x if all(x.shape[axis] == 1 for axis in axes) else graph.add("ReduceMax", x, axes=axes)
    return graph.add(op, x, axes=axes if graph.pick("named", (False, True)) else None)


@layer("Concat", least=1)
def concatenate(graph: ModelBuilder, op: str, x: Value) -> Value:
    axis, kind = graph.axis(x.rank), graph.pick("operand", ("earlier", "input", "constant"))
    shape = list(x.shape)
    shape[axis] = int(graph.rng.integers(1, 4))
    alike = [each for each in graph.results if each.shape == x.shape]
    make = graph.input if kind == "input" else graph.weight
    parts = [x] + [
        alike[graph.rng.integers(len(alike))] if kind == "earlier" else make(tuple(shape))
        for _ in range(graph.pick("others", (0, 1, 2)))
    ]
    return graph.add(op, *parts[:: graph.pick("order", (1, -1))], axis=axis)


@layer("Split", least=1)
def split(graph: ModelBuilder, op: str, x: Value) -> Value:
    axis, count = graph.axis(x.rank), graph.pick("parts", (2, 3))
    count, sizes = min(count, x.shape[axis]), None
    if graph.pick("sizes", (False, True)):
        sizes = (1 + graph.rng.multinomial(x.shape[axis] - count, [1 / count] * count)).tolist()
    number = count if sizes is None and graph.takes(op, "num_outputs") else None
    return graph.add_several(op, count, x, axis=axis, split=sizes, num_outputs=number)[graph.rng.integers(count)]


@layer("Tile", least=1)
def tile(graph: ModelBuilder, op: str, x: Value) -> Value:
    repeats = graph.rng.integers(1, 3, x.rank) if graph.pick("several", (False, True)) else np.ones(x.rank, np.int64)
    repeats[graph.pick("axis", range(x.rank))] = graph.rng.integers(2, 4)
    return graph.add(op, x, repeats=repeats)


@layer("Expand")
def expand(graph: ModelBuilder, op: str, x: Value) -> Value:
    grown = [3 if size == 1 else size for size in x.shape]
    shapes = {"grown": grown or [2], "more axes": [2, *grown], "ones": [1] * (x.rank + 1), "fewer axes": [1]}
    return graph.add(op, x, shape=shapes[graph.pick("shape", list(shapes))])


@layer("DepthToSpace", "SpaceToDepth", least=4, most=4)
def shuffle(graph: ModelBuilder, op: str, x: Value) -> Value:
    block = graph.pick("blocksize", (2, 3))
    units = np.array([1, block**2, 1, 1] if op == "DepthToSpace" else [1, 1, block, block])
    if (lacking := -np.array(x.shape) % units).any():
        x = graph.add("Pad", x, pads=[0, 0, 0, 0, *lacking])
    return graph.add(op, x, blocksize=block, mode=graph.pick("mode", (None, "CRD")) if op == "DepthToSpace" else None)


@layer("EyeLike", least=2, most=2)
def eye(graph: ModelBuilder, op: str, x: Value) -> Value:
    return graph.add("Add", x, graph.add(op, x, k=graph.pick("k", (None, 1, -1, 40))))

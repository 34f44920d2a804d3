"""Shapes and numbers, plain and awkward."""

import math

import numpy as np

from neurofuzz.runtimes.test_case import Shape

# Around the widths of vector registers, where kernels switch to their tail code.
_SIZES = {"small": (2, 3, 4, 5, 6), "ones": (1, 1, 2, 3, 5), "odd": (1, 3, 5, 7, 9, 17), "wide": (2, 4, 8, 16, 32)}
_EDGES = (0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 3, -3, 6, 1e-4, -1e-4, 20, -20, 100, -100)
SHAPE_STYLES, VALUE_STYLES = tuple(_SIZES), ("normal", "ties", "edges", "negative", "large")
_MOST_ELEMENTS = 1200


def shape(rng: np.random.Generator, rank: int, style: str) -> Shape:
    sizes = [int(size) for size in rng.choice(_SIZES[style], rank)]
    if rank > 2:
        sizes[0] = int(rng.choice([1, 1, 2, 3]))
    while math.prod(sizes) > _MOST_ELEMENTS:
        axis = rng.integers(rank)
        sizes[axis] = -(-sizes[axis] // 2)
    return tuple(sizes)


def numbers(rng: np.random.Generator, shape: Shape, style: str = "normal") -> np.ndarray:
    drawn = rng.standard_normal(shape)
    match style:
        case "ties":
            drawn = np.round(drawn * 3) / 2
        case "edges":
            drawn = rng.choice(_EDGES, shape)
        case "negative":
            drawn = -0.1 - abs(drawn)
        case "positive":
            drawn = 0.25 + abs(drawn)
        case "large":
            drawn = drawn * 60
        case "zeros" | "ones":
            drawn = np.full(shape, style == "ones")
    return np.asarray(drawn, np.float32)


def counting(like: np.ndarray) -> np.ndarray:
    """1, 2, 3 and so on, with the shape and type of `like`."""
    return np.arange(1, like.size + 1).astype(like.dtype).reshape(like.shape)

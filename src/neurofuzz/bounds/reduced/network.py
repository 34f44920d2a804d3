"""A network of unstable ReLUs alone, and its sound dual bound. Arrays have the units on axis 0."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from scipy import sparse

from neurofuzz.bounds.precision import OWN_ERROR

Matrix = Any  # a NumPy array, or a SciPy array in CSR form
# Nanoseconds for a product in a dense matrix and in a sparse one, and for all the passes over one vector element.
_DENSE_COST, _SPARSE_COST, _INPUT_COST, _UNIT_COST = 0.025, 0.3, 1.5, 8.0


@dataclass(frozen=True)
class ReducedLayer:
    """Values z within `error` of on_inputs @ t + on_units @ relu(earlier z) + offset, for some t in [-1, 1]."""

    on_inputs: Matrix
    on_units: Matrix
    offset: np.ndarray
    error: np.ndarray

    def __len__(self) -> int:
        return len(self.offset)

    def __getitem__(self, rows: np.ndarray) -> "ReducedLayer":
        return ReducedLayer(self.on_inputs[rows], self.on_units[rows], self.offset[rows], self.error[rows])


@dataclass(frozen=True)
class ReducedNetwork:
    """Layers of units, each of which may read the inputs and every earlier unit, with bounds on every unit's z."""

    layers: Sequence[ReducedLayer]
    low: np.ndarray
    high: np.ndarray

    def __len__(self) -> int:
        return len(self.low)

    @cached_property
    def spans(self) -> list[slice]:
        ends = np.cumsum([len(layer) for layer in self.layers]).tolist()
        return [slice(end - len(layer), end) for layer, end in zip(self.layers, ends, strict=True)]

    @cached_property
    def offset(self) -> np.ndarray:
        return np.concatenate([layer.offset for layer in self.layers])

    @cached_property
    def input_blocks(self) -> list[tuple[slice, Matrix]]:
        """The weights on the inputs, with neighbouring layers of one kind joined for larger products."""
        blocks = []
        for _, group in groupby(zip(self.spans, self.layers, strict=True), lambda pair: type(pair[1].on_inputs)):
            spans, layers = zip(*group, strict=True)
            blocks.append((slice(spans[0].start, spans[-1].stop), stacked([each.on_inputs for each in layers])))
        return blocks

    @cached_property
    def cost(self) -> float:
        """Of one pass for one bound, in the units of `BoundNode.cost`."""
        products = sum(_cost(each) for layer in self.layers for each in (layer.on_inputs, layer.on_units))
        return float(products + _INPUT_COST * self.layers[0].on_inputs.shape[1] + _UNIT_COST * len(self))

    def extended(self, layer: ReducedLayer, low: np.ndarray, high: np.ndarray) -> "ReducedNetwork":
        return ReducedNetwork([*self.layers, layer], np.r_[self.low, low], np.r_[self.high, high])

    def pruned(self) -> tuple["ReducedNetwork", np.ndarray]:
        """Only the units and inputs that the last layer depends on, and the numbers of those inputs."""
        units, inputs = np.zeros(len(self), bool), np.zeros(self.layers[0].on_inputs.shape[1], bool)
        units[self.spans[-1]], kept = True, []
        for span, layer in zip(self.spans[::-1], self.layers[::-1], strict=True):
            if units[span].any():
                kept.append(layer if units[span].all() else layer[np.flatnonzero(units[span])])
                units[: span.start] |= _is_read(kept[-1].on_units)
                inputs |= _is_read(kept[-1].on_inputs)
        layers = [
            ReducedLayer(_columns(each.on_inputs, inputs), _columns(each.on_units, units), each.offset, each.error)
            for each in kept[::-1]
        ]
        return ReducedNetwork(layers, self.low[units], self.high[units]), np.flatnonzero(inputs)

    def input_slopes(self, multipliers: np.ndarray) -> np.ndarray:
        first, *others = (matrix.T @ multipliers[span] for span, matrix in self.input_blocks)
        for each in others:
            first += each
        return np.asarray(first)

    def highest(self, weights: np.ndarray, multipliers: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Upper bounds on sum(weights * z) where low <= z <= high, by weak duality. All are (units, bounds).

        Each unit's equation is added with its multiplier, after which every input and unit is maximised alone.
        That holds for any multipliers. The layers' errors cover the rounding of these sums.
        """
        multipliers = multipliers.astype(np.float64)
        on_outputs, on_z = np.zeros_like(multipliers), weights - multipliers
        with np.errstate(all="ignore"):
            for span, layer in zip(self.spans, self.layers, strict=True):
                on_outputs[: span.start] += layer.on_units.T @ multipliers[span]
            low_end, bend, high_end = (
                on_z * z + on_outputs * np.maximum(z, 0) for z in (low, np.minimum(np.maximum(low, 0), high), high)
            )
            size = np.maximum(abs(self.low), abs(self.high))
            error = np.concatenate([layer.error for layer in self.layers]) + OWN_ERROR * size
            total = np.maximum(np.maximum(low_end, bend), high_end).sum(0) + abs(self.input_slopes(multipliers)).sum(0)
            total += self.offset @ multipliers + error @ abs(multipliers) + OWN_ERROR * size @ abs(weights)
        return np.where(np.isfinite(total), total, np.inf)


def compact(matrix: Matrix) -> Matrix:
    """The matrix in the form that is quicker to multiply."""
    count = matrix.nnz if sparse.issparse(matrix) else np.count_nonzero(matrix)
    if _SPARSE_COST * count < _DENSE_COST * (np.prod(matrix.shape) - 2**14):
        return sparse.csr_array(matrix)
    return matrix.toarray() if sparse.issparse(matrix) else np.ascontiguousarray(matrix)


def stacked(parts: Sequence[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    if all(map(sparse.issparse, parts)):
        return sparse.vstack(parts, format="csr")
    return np.vstack([each.toarray() if sparse.issparse(each) else each for each in parts])


def _cost(matrix: Matrix) -> float:
    return float(_SPARSE_COST * matrix.nnz if sparse.issparse(matrix) else _DENSE_COST * matrix.size)


def _is_read(matrix: Matrix) -> np.ndarray:
    if sparse.issparse(matrix):
        return np.bincount(matrix.indices, minlength=matrix.shape[1]) > 0
    return np.asarray(matrix.any(0))


def _columns(matrix: Matrix, is_kept: np.ndarray) -> Matrix:
    is_kept = is_kept[: matrix.shape[1]]
    return compact(matrix if is_kept.all() else matrix[:, np.flatnonzero(is_kept)])

"""Sums of products with constant weights, in whatever order a runtime adds them up.

Each addition errs by at most a unit of its partial sum, and no partial sum exceeds the larger of the
positive terms' total and the negative terms' total. Adding a zero is exact.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from neurofuzz.bounds.nodes.base import BoundNode, Interval, Linear, nan_where
from neurofuzz.bounds.precision import OWN_ERROR, Precision, loosened

# Room for a runtime that applies a scale after the sum where the graph has it before.
_HEADROOM = 2.0**-24
# A product in a sparse matrix takes as long as this many in a dense one.
_SPARSE_COST, _SMALL_MATRIX = 32, 2**14


class WeightedSum(Linear):
    """Sums of `terms` products with constant weights, with a bound on their rounding error."""

    follows_one = False

    def __init__(self, size: int, operand: BoundNode, weights: np.ndarray, terms: int, precision: Precision) -> None:
        super().__init__(size, operand)
        self.weights, self.terms, self.precision = np.asarray(weights, np.float64), terms, precision
        # Of each term: its product, and a scale. Later scales, which a runtime may fold in, add more.
        self.roundings = 2

    @cached_property
    def _matrix(self) -> Any:
        """The weights, in the form that `apply` is quickest with."""
        return self.weights

    @cached_property
    def _sizes(self) -> Any:
        return abs(self._matrix)

    @cached_property
    def _largest_weight(self) -> float:
        return float(abs(self.weights).max(initial=0))

    @cached_property
    def _is_rising(self) -> bool:
        return bool((self.weights >= 0).all())

    @abstractmethod
    def apply(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray: ...

    def nonzero_terms(self, magnitude: np.ndarray) -> np.ndarray | int:
        return self.terms

    def interval(self, *operands: Interval) -> Interval:
        (x,), precision = operands, self.precision
        offset = 0.0 if self.offset is None else self.offset
        if self._is_rising:
            low, high = self.apply(x.low, self._matrix) + offset, self.apply(x.high, self._matrix) + offset
        else:
            middle = self.apply((x.low + x.high) / 2, self._matrix) + offset
            radius = self.apply((x.high - x.low) / 2, self._sizes)
            low, high = middle - radius, middle + radius
        mass = self.apply(x.magnitude, self._sizes) + abs(offset)
        partial = (mass + np.maximum(-low, high)) / 2
        unit = precision.unit * np.exp(precision.unit * (self.terms + self.roundings + 1))
        error = (unit * self.roundings + OWN_ERROR) * mass + unit * self.nonzero_terms(x.magnitude) * partial
        error += precision.tiny * (self.terms + 1) * (1 + self._largest_weight)
        low, high = low - error, high + error
        if self._is_rising:
            # Terms of one sign can't sum to the other.
            is_positive = (x.low >= 0).all(1, keepdims=True) & (np.asarray(offset) >= 0)
            low = np.where(is_positive, np.maximum(low, 0), low)
        is_narrow = precision.is_whole or precision.dtype == np.float16
        may_overflow = ~(mass + error <= precision.largest * (1 if is_narrow else _HEADROOM))
        may_overflow |= ~np.isfinite(x.magnitude).all(1, keepdims=True)
        return nan_where(may_overflow | (precision.dtype.kind == "u") & (low < 0), low, high, error)


class Dense(WeightedSum):
    """A dense layer: each group of k values times a (k, n) matrix, plus a bias."""

    def __init__(
        self, operand: BoundNode, matrix: np.ndarray, precision: Precision, bias: np.ndarray | None = None
    ) -> None:
        runs = operand.size // len(matrix)
        super().__init__(runs * matrix.shape[1], operand, matrix, len(matrix), precision)
        self.blocks = runs
        self.offset = None if bias is None else bias.astype(np.float64).ravel()

    @cached_property
    def _nonzero(self) -> np.ndarray:
        """How many weights of each result are not zero."""
        return np.asarray(np.count_nonzero(self.weights, 0))

    @cached_property
    def _matrix(self) -> Any:
        if self.weights.size < _SMALL_MATRIX or _SPARSE_COST * self._nonzero.sum() > self.weights.size:
            return self.weights
        from scipy import sparse

        return sparse.csr_array(self.weights)

    @property
    def cost(self) -> float:
        products = self.weights.size if self._matrix is self.weights else _SPARSE_COST * self._nonzero.sum()
        return float(super().cost + self.blocks * products / 16)

    def apply(self, values: np.ndarray, weights: Any) -> np.ndarray:
        return np.asarray((values.reshape(-1, weights.shape[0]) @ weights).reshape(len(values), -1))

    def nonzero_terms(self, magnitude: np.ndarray) -> np.ndarray | int:
        return np.asarray(np.minimum((magnitude != 0).sum(1, keepdims=True), np.tile(self._nonzero, self.blocks)))

    def transposed(self, weights: np.ndarray) -> Sequence[np.ndarray]:
        return [self.apply(weights, self._matrix.T)]


class Convolution(WeightedSum):
    """A grouped convolution, computed from patches.

    `patches` is (taps, positions): the place in a channel that each tap reads, or `places` for padding.
    `kernel` is (groups, outputs of a group, channels of a group, taps).
    """

    def __init__(self, operand: BoundNode, kernel: np.ndarray, patches: np.ndarray, places: int, precision: Precision):
        groups, outputs, self._channels, taps = kernel.shape
        pictures = operand.size // (groups * self._channels * places)
        size = pictures * groups * outputs * patches.shape[1]
        super().__init__(size, operand, kernel.reshape(groups, outputs, -1), self._channels * taps, precision)
        self.patches, self.places, self.blocks = patches, places, pictures

    @property
    def cost(self) -> float:
        return float(super().cost + self.size * self.terms * (1 / 16 + 1 / self.weights.shape[1]))

    def apply(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        padded = np.pad(values.reshape(-1, self.places), ((0, 0), (0, 1)))
        columns = padded.take(self.patches, 1).reshape(-1, len(weights), self.terms, self.patches.shape[1])
        return np.asarray((weights @ columns).reshape(len(values), -1))

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """(size, terms) each: the weight of each term, and the element that it reads. Padding has no weight."""
        groups, outputs, _ = self.weights.shape
        patches = self.patches.T[:, None]
        shape = (self.blocks, groups, outputs, len(patches), self._channels, patches.shape[2])
        planes = np.arange(self.blocks * groups * self._channels).reshape(self.blocks, groups, 1, 1, -1, 1)
        columns = (planes * self.places + patches % self.places).astype(np.int32)
        values = self.weights.reshape(groups, outputs, 1, *shape[4:]) * (patches < self.places)
        return np.broadcast_to(values, shape).reshape(self.size, -1), np.broadcast_to(columns, shape).reshape(
            self.size, -1
        )

    def transposed(self, weights: np.ndarray) -> Sequence[np.ndarray]:
        groups, outputs, _ = self.weights.shape
        # With the places first, each tap moves whole rows.
        on_outputs = weights.reshape(-1, groups, outputs, self.patches.shape[1]).transpose(1, 3, 0, 2).copy()
        result = np.zeros((groups, self.places + 1, on_outputs.shape[2], self._channels))
        kernel = self.weights.reshape(groups, outputs, self._channels, -1)
        for tap, places in enumerate(self.patches):
            spread = on_outputs.reshape(groups, -1, outputs) @ np.ascontiguousarray(kernel[..., tap])
            result[:, places] += spread.reshape(groups, len(places), -1, self._channels)
        return [result[:, :-1].transpose(2, 0, 3, 1).reshape(len(weights), -1)]


def fusable(node: BoundNode) -> WeightedSum | None:
    """The sum that a runtime may merge this node's successor into."""
    while isinstance(node, Linear) and not isinstance(node, WeightedSum):
        node = max(node.operands, key=lambda operand: (isinstance(operand, Linear), operand.number))
    return node if isinstance(node, WeightedSum) and not node.precision.is_judge else None


class ConstantScale(Linear):
    """The elementwise product with a constant. `roundings` counts those already made in that constant."""

    def __init__(self, operand: BoundNode, factor: np.ndarray, precision: Precision, roundings: int = 0) -> None:
        super().__init__(operand.size, operand)
        self.factor, self.precision = factor.astype(np.float64).ravel(), precision
        self._relative = roundings * precision.unit
        self._is_exact = not roundings and not precision.is_whole and bool((abs(factor) == 1).all())
        if not self._is_exact and not precision.is_judge and (merged := fusable(operand)):
            merged.roundings += 2 + roundings

    def interval(self, *operands: Interval) -> Interval:
        (x,), precision = operands, self.precision
        ends = x.low * self.factor, x.high * self.factor
        low, high = loosened(np.minimum(*ends), np.maximum(*ends), self._relative)
        if not self._is_exact:
            low, high = precision.outward(low, high)
        relative = OWN_ERROR + (0 if self._is_exact else precision.unit + self._relative)
        error = relative * np.maximum(-low, high) + precision.tiny * (1 + abs(self.factor))
        # Between two infinite ends lies a zero, which an infinite factor makes NaN.
        return nan_where(np.broadcast_to(~np.isfinite(self.factor), low.shape), low, high, error)

    def transposed(self, weights: np.ndarray) -> Sequence[np.ndarray]:
        return [weights * self.factor]


class Add(Linear):
    """The elementwise sum of two operands."""

    def __init__(self, left: BoundNode, right: BoundNode, precision: Precision) -> None:
        super().__init__(left.size, left, right)
        self.precision = precision
        # Merged into a sum, an operand passes through all of that sum's additions.
        merged = [None if precision.is_judge else fusable(other) for other in (right, left)]
        self._merged_error = [float(np.expm1(precision.unit * (each.terms + 4))) if each else 0.0 for each in merged]

    def interval(self, *operands: Interval) -> Interval:
        (a, b), precision = operands, self.precision
        (a_low, a_high), (b_low, b_high) = (
            loosened(x.low, x.high, relative) for x, relative in zip(operands, self._merged_error, strict=True)
        )
        low, high = precision.outward(a_low + b_low, a_high + b_high)
        error = precision.unit * np.maximum(-low, high) + 3 * precision.tiny
        for x, relative in zip(operands, self._merged_error, strict=True):
            error = error + (relative + OWN_ERROR) * x.magnitude
        return nan_where(np.isnan(a.low + b.high) | np.isnan(a.high + b.low), low, high, error)

    def transposed(self, weights: np.ndarray) -> Sequence[np.ndarray]:
        return [weights, weights]


class Cast(Linear):
    """A cast to a narrower type, which a runtime may also leave out."""

    def __init__(self, operand: BoundNode, precision: Precision) -> None:
        super().__init__(operand.size, operand)
        self.precision = precision

    def interval(self, *operands: Interval) -> Interval:
        low, high = self.precision.outward(operands[0].low, operands[0].high)
        return Interval(low, high, (self.precision.unit + OWN_ERROR) * np.maximum(-low, high) + self.precision.tiny)

    def transposed(self, weights: np.ndarray) -> Sequence[np.ndarray]:
        return [weights]

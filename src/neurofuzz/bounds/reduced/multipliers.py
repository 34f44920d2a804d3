"""Finds good Lagrange multipliers, by Adam in float32. Nothing here bears on soundness.

Each unit has one parameter for each bound. While the unit is unstable, that is the slope of its lower line (the
alpha of alpha-CROWN). Once its sign is fixed, it is the multiplier of that constraint (the beta of beta-CROWN).
The gradient needs no tape: it follows from one forward pass through the relaxed network.
"""

from dataclasses import dataclass

import numpy as np

from neurofuzz.bounds.reduced.network import ReducedNetwork

_SLOPE_RATE, _CONSTRAINT_RATE, _LAST_RATE = 0.25, 0.6, 0.25
_MOMENTUM, _SQUARES = 0.45, 0.9
_CALL_COST = 4e4  # of one pass over one layer, in the units of `BoundNode.cost`
_TINY = np.float32(1e-30)


@dataclass(frozen=True)
class DualSolution:
    """The best point that the optimiser met for each bound. Arrays are (units, bounds)."""

    value: np.ndarray  # (bounds,): an estimate, which proves nothing
    halfway: np.ndarray  # the same after half of the steps
    parameters: np.ndarray
    multipliers: np.ndarray
    on_outputs: np.ndarray  # the weight that reaches each ReLU's output
    z: np.ndarray  # averaged over the steps, which approaches the maximiser of the relaxation
    work: float


def first_slopes(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """CROWN's choice of lower lines, with no weight on any constraint."""
    return ((low < 0) & (high > -low)).astype(np.float32)


def optimise(
    network: ReducedNetwork,
    weights: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    start: np.ndarray,
    steps: int,
    pace: float = 1.0,
) -> DualSolution:
    """Lower the dual bounds on sum(weights * z), from the parameters `start`. `pace` scales the first steps."""
    with np.errstate(all="ignore"):
        dual = _Dual(network, weights, low.astype(np.float32), high.astype(np.float32), start.shape)
        parameters, value = start.copy(), dual.backward(start)
        best = [start.copy(), dual.multipliers.copy(), dual.on_outputs.copy()]
        mean, square, z, total = np.zeros_like(start), np.zeros_like(start), np.zeros_like(start), 0.0
        rate = dual.rates() * np.float32(pace) if steps else start
        halfway = value
        for step in range(1, steps + 1):
            halfway = value if step <= steps // 2 + 1 else halfway
            gradient = dual.forward()
            z += step * dual.z
            total += step
            mean *= _MOMENTUM
            mean += gradient
            square *= _SQUARES
            square += np.square(gradient, out=gradient)
            correction = (1 - _MOMENTUM) / (1 - _MOMENTUM**step) * ((1 - _SQUARES**step) / (1 - _SQUARES)) ** 0.5
            move = np.sqrt(square, out=gradient)
            move += _TINY
            np.divide(mean, move, out=move)
            move *= rate
            move *= correction * _LAST_RATE ** ((step - 1) / steps)
            parameters -= move
            np.minimum(np.maximum(parameters, 0, out=parameters), dual.most, out=parameters)
            found = dual.backward(parameters)
            if (is_better := found < value).any():
                value = np.where(is_better, found, value)
                for kept, now in zip(best, (parameters, dual.multipliers, dual.on_outputs), strict=True):
                    np.copyto(kept, now, where=is_better)
    work = (2 * steps + 3) * (network.cost * start.shape[1] + _CALL_COST * len(network.layers))
    return DualSolution(value, halfway, best[0], best[1], best[2], z / np.float32(max(total, 1)), work)


class _Dual:
    """The dual function of a batch of bounds, with the arrays of its latest evaluation."""

    def __init__(
        self, network: ReducedNetwork, weights: np.ndarray, low: np.ndarray, high: np.ndarray, shape: tuple[int, ...]
    ) -> None:
        self.network, self.weights, self.offset = network, weights, network.offset.astype(np.float32)
        below, above = np.minimum(low, 0), np.maximum(high, 0)
        self.range = high - np.maximum(low, network.low[:, None].astype(np.float32))
        self.is_free = ((low < 0) & (high > 0)).astype(np.float32)
        self.side = (low >= 0) - (1 - self.is_free) * (low < 0)
        self.chord = above / (above - below + _TINY) * self.is_free + (low >= 0)
        self.intercept, self.edge = -below * self.chord, np.maximum(low, 0) + np.minimum(high, 0)
        self.fixed_slope, self.most = self.chord * (1 - self.is_free), 1 + abs(self.side) / _TINY
        self.multipliers, self.on_outputs, self.rising, self.falling, self.z = np.zeros((5, *shape), np.float32)

    def backward(self, parameters: np.ndarray) -> np.ndarray:
        """The value of each bound."""
        self.slope = parameters * self.is_free + self.fixed_slope
        constraint = parameters * self.side
        np.add(constraint, self.weights, out=self.multipliers)
        self.on_outputs[:] = 0
        for at, layer in zip(self.network.spans[::-1], self.network.layers[::-1], strict=True):
            rising = np.maximum(self.on_outputs[at], 0, out=self.rising[at])
            falling = np.subtract(self.on_outputs[at], rising, out=self.falling[at])
            self.multipliers[at] += rising * self.chord[at] + falling * self.slope[at]
            if at.start:
                self.on_outputs[: at.start] += layer.on_units.T @ self.multipliers[at]
        slopes = self.network.input_slopes(self.multipliers)
        sizes = abs(slopes)
        value = sizes.sum(0) + self.offset @ self.multipliers
        sizes += _TINY
        self.corner = np.divide(slopes, sizes, out=slopes)
        return np.asarray(value + (self.rising * self.intercept - constraint * self.edge).sum(0))

    def forward(self) -> np.ndarray:
        """The gradient of each bound with respect to its parameters."""
        z, outputs = self.z, np.empty_like(self.z)
        for at, matrix in self.network.input_blocks:
            np.add(matrix @ self.corner, self.offset[at, None], out=z[at])
        is_rising = (self.on_outputs > 0).astype(np.float32)
        slope, level = self.slope + is_rising * (self.chord - self.slope), is_rising * self.intercept
        for at, layer in zip(self.network.spans, self.network.layers, strict=True):
            if at.start:
                z[at] += layer.on_units @ outputs[: at.start]
            np.add(slope[at] * z[at], level[at], out=outputs[at])
        return np.asarray(self.is_free * self.falling * z + self.side * (z - self.edge))

    def rates(self) -> np.ndarray:
        """A constraint's steps follow the weights around it or, where there are none, the ranges of the values."""
        scale = abs(self.on_outputs)
        for at in self.network.spans[:-1]:
            scale[at] += scale[at].mean(0)
        last = self.network.spans[-1]
        scale[last] = (self.range * abs(self.weights)).sum(0) / (self.range[last] + _TINY)
        return np.asarray(_SLOPE_RATE * self.is_free + _CONSTRAINT_RATE * abs(self.side) * scale)

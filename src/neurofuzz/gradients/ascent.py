"""Projected gradient ascent (PGD) with momentum: the one step that the search, the minimiser and retraining share."""

from abc import ABC, abstractmethod

import numpy as np

from neurofuzz.arrays import Array, beside, host, library


class ProjectedAscent(ABC):
    """Steps rows of inputs up their gradients, inside the box from `low` to `high`. A subclass chooses the norm.

    All arrays are (rows, size), or broadcast to that, and are changed in place. Step sizes are (rows,), in units of
    `scale`, which is the box's width unless given. `decay` is the share of its momentum that a row keeps at each step.
    """

    def __init__(self, low: Array, high: Array, decay: float, scale: Array = None) -> None:
        self.low, self.high, self.decay = low, high, decay
        self._scale = high - low if scale is None else scale
        self._is_scaled = bool((self._scale != 1).any())

    def accumulate(self, x: Array, momentum: Array, gradient: Array) -> np.ndarray:
        """Add each row's normalised gradient to its momentum, and return the norms."""
        if self._is_scaled:
            gradient *= self._scale
        gradient, norms = self._normalised(x, gradient)
        momentum *= self.decay
        momentum += gradient
        return norms

    def move(self, x: Array, momentum: Array, sizes: np.ndarray, proportional: np.ndarray | None = None) -> None:
        """Step along the momentum, and project back into the box.

        The rows listed in `proportional` take an L2 step whatever the norm, which settles into a narrow ridge better.
        """
        xp, step = library(x), self._step(momentum, sizes[:, None])
        if proportional is not None and len(proportional):
            low, high = (xp.broadcast_to(end, x.shape)[proportional] for end in (self.low, self.high))
            own, at = momentum[proportional], x[proportional]
            own *= xp.where(own > 0, at < high, at > low)
            norms = np.sqrt(host((own * own).mean(1))).clip(1e-18)
            step[proportional] = own * beside((sizes[proportional] / norms).astype(np.float32)[:, None], x)
        if self._is_scaled:
            step *= self._scale
        x += step
        xp.minimum(xp.maximum(x, self.low, out=x), self.high, out=x)

    def can_move(self, x: Array, gradient: Array) -> Array:
        """Mark the elements whose gradient does not push against a face of the box."""
        return library(x).where(gradient > 0, x < self.high, x > self.low)

    @abstractmethod
    def _normalised(self, x: Array, gradient: Array) -> tuple[Array, np.ndarray]: ...

    @abstractmethod
    def _step(self, momentum: Array, sizes: np.ndarray) -> Array: ...


class SignAscent(ProjectedAscent):
    """L-infinity ascent, as in MI-FGSM: every element moves by a whole step. Works on any device."""

    def _normalised(self, x: Array, gradient: Array) -> tuple[Array, np.ndarray]:
        norms = host(abs(gradient).sum(1))
        gradient /= beside(np.where(norms > 0, norms, 1)[:, None], x)
        return gradient, norms

    def _step(self, momentum: Array, sizes: np.ndarray) -> Array:
        step = library(momentum).sign(momentum)
        step *= beside(sizes.astype(np.float32), step)
        return step


class L2Ascent(ProjectedAscent):
    """L2 ascent: each element moves in proportion to its gradient, scaled to a root mean square of 1. NumPy only."""

    def _normalised(self, x: Array, gradient: Array) -> tuple[Array, np.ndarray]:
        # An element at its bound would take a share of the step, and not move.
        gradient = (gradient * self.can_move(x, gradient)).astype(np.float64)
        norms = np.sqrt(np.square(gradient).mean(1))
        return gradient / (norms[:, None] + 1e-300), norms

    def _step(self, momentum: Array, sizes: np.ndarray) -> Array:
        return sizes * momentum

"""Linear resizing. Runtimes place their samples in many ways, so the weights are read from the kernel itself."""

from collections.abc import Callable

import numpy as np

from neurofuzz.bounds.lowering import arithmetic, reductions
from neurofuzz.bounds.lowering.tensor import Tensor, require_room
from neurofuzz.bounds.nodes.binary import ErrorMargin
from neurofuzz.bounds.precision import Unbounded

# Of each tap's magnitude, in roundings: for the weights as they were read, and for forms such as a + w (b - a).
_ALLOWANCE, _TEETH = 64, 3


def interpolated(x: Tensor, resize: Callable[[np.ndarray], np.ndarray]) -> Tensor:
    """The result of `resize`, which must interpolate between two neighbours along each axis."""
    if x.precision.dtype != np.float32:
        raise Unbounded("there is no sound rule for a linear Resize in this type")
    taps, weights = x.index[..., None], np.ones((*[1] * x.ndim, 1))
    for axis, length in enumerate(x.shape):
        places, shares = _neighbours(x.shape, axis, resize)
        if len(places) == length and (places[:, 0] == np.arange(length)).all() and not shares[:, 1].any():
            continue
        along = [len(places) if other == axis else 1 for other in range(x.ndim)]
        require_room([*np.delete(taps.shape, axis).tolist(), len(places), 2])
        taps = np.concatenate([taps.take(places[:, side], axis) for side in (0, 1)], -1)
        weights = np.concatenate([weights * shares[:, side].reshape(*along, 1) for side in (0, 1)], -1)
    read = Tensor(x.node, taps, x.precision)
    terms = arithmetic.multiply(read, weights)
    return reductions.total(terms.then(ErrorMargin(terms.flat, read.flat, _ALLOWANCE * x.precision.unit)), [-1])


def _neighbours(
    shape: tuple[int, ...], axis: int, resize: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The two places that each result reads along an axis, the heavier first, and their weights: (results, 2) each."""

    def response(profile: np.ndarray) -> np.ndarray:
        given = np.moveaxis(np.broadcast_to(profile, (*np.delete(shape, axis), len(profile))), -1, axis)
        found = np.moveaxis(resize(given.astype(np.float32)), axis, -1)
        return np.asarray(found.reshape(-1, found.shape[-1])[0], np.float64)

    # A ramp shows where each result lies, and combs show its weights to the last bit.
    places = np.arange(shape[axis])
    near = np.rint(response(places)).astype(np.int64)[:, None] + np.array([0, -1, 1])
    combs = np.stack([response(places % _TEETH == tooth) for tooth in range(_TEETH)], 1)
    shares = np.take_along_axis(combs, near % _TEETH, 1)
    order = np.argsort(-shares, 1, kind="stable")
    near, shares = np.take_along_axis(near, order, 1), np.take_along_axis(shares, order, 1)
    is_outside = (near < 0) | (near >= len(places))
    if shares[:, 2].any() or shares[is_outside].any() or not (abs(shares.sum(1) - 1) < 1e-6).all():
        raise Unbounded("there is no sound rule for this kind of Resize")
    return near[:, :2].clip(0, len(places) - 1), shares[:, :2]

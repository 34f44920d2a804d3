"""Resizing and sampling of images.

F.interpolate has only a few of ONNX's coordinate conventions, so each axis is resampled from its own taps.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Ints, Kernel, operator

Floats = Sequence[float]

_COORDINATES = (
    "align_corners",
    "asymmetric",
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
)
_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
}


@dataclass(frozen=True)
class _Filter:
    """The interpolation settings of a Resize."""

    mode: str
    coordinates: str
    rounding: str
    cubic_coefficient: float = -0.75
    antialias: int = 0
    exclude_outside: int = 0

    def sources(self, size: int, new_size: int, scale: float) -> np.ndarray:
        """Where each new element lies on the old axis."""
        positions = np.arange(new_size, dtype=np.float64)
        if self.coordinates == "asymmetric":
            return positions / scale
        if self.coordinates == "align_corners":
            return positions * (size - 1) / max(new_size - 1, 1)
        if self.coordinates == "tf_half_pixel_for_nn":
            return (positions + 0.5) / scale
        if self.coordinates == "pytorch_half_pixel" and new_size == 1:
            return positions
        offset = (size - new_size / scale) / 2 if self.coordinates == "half_pixel_symmetric" else 0
        return offset + (positions + 0.5) / scale - 0.5

    def weights(self, distance: np.ndarray) -> np.ndarray:
        if self.mode == "linear":
            return np.asarray(np.maximum(1 - distance, 0))
        a = self.cubic_coefficient
        near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
        far = a * (((distance - 5) * distance + 8) * distance - 4)
        return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


@lru_cache(maxsize=256)
def _taps(how: _Filter, size: int, new_size: int, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Indices and weights, each [taps, new_size]."""
    sources = how.sources(size, new_size, scale)
    if how.mode == "nearest":
        # Runtimes work in single precision, which decides the ties.
        indices = _ROUNDINGS[how.rounding](sources.astype(np.float32))[None]
        return indices.clip(0, size - 1).astype(np.int64), np.ones_like(indices)
    shrink = min(scale, 1) if how.antialias else 1
    reach = math.ceil((1 if how.mode == "linear" else 2) / shrink)
    indices = np.floor(sources) + np.arange(1 - reach, reach + 1)[:, None]
    weights = how.weights(np.abs(indices - sources) * shrink)
    if how.exclude_outside:
        weights = weights * ((indices >= 0) & (indices < size))
    return indices.clip(0, size - 1).astype(np.int64), weights / weights.sum(0)


def _resample(x: Tensor, how: _Filter, axes: Ints, sizes: Ints, scales: Floats) -> Tensor:
    dtype = x.dtype
    for axis, new_size, scale in zip(axes, sizes, scales, strict=True):
        if new_size == x.shape[axis] and scale == 1:
            continue
        indices, weights = _taps(how, x.shape[axis], new_size, scale)
        axis %= x.ndim
        x = x.index_select(axis, torch.as_tensor(indices.ravel(), device=x.device))
        if how.mode != "nearest":
            x = x if x.is_floating_point() else x.float()
            factors = x.new_tensor(weights).reshape(*weights.shape, *[1] * (x.ndim - 1 - axis))
            x = (x.unflatten(axis, weights.shape) * factors).sum(axis)
    return x.to(dtype)


def _resample_by(x: Tensor, how: _Filter, axes: Ints, scales: Floats) -> Tensor:
    sizes = [int(np.float32(x.shape[axis] * scale)) for axis, scale in zip(axes, scales, strict=True)]
    return _resample(x, how, axes, sizes, scales)


@operator("Upsample", lists=[1])
def upsample(node: Node, mode: str = "nearest", scales: Floats = ()) -> Kernel:
    node.require_one_of("mode", mode, "nearest", "linear")

    def run(x: Tensor, scales: Floats = scales) -> Tensor:
        for axis, scale in enumerate(scales):
            x = _resample_by(x, _Filter(mode, "asymmetric", "floor" if scale >= 1 else "ceil"), [axis], [scale])
        return x

    return run


# The region of interest and `extrapolation_value` apply only to tf_crop_and_resize, which is refused.
@operator("Resize", lists=[1, 2, 3])
def resize(
    node: Node,
    antialias: int = 0,
    axes: Ints = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Kernel:
    if node.opset < 11:
        return upsample(node, mode)
    node.require_one_of("mode", mode, "nearest", "linear", "cubic")
    node.require_one_of("nearest_mode", nearest_mode, *_ROUNDINGS)
    node.require_one_of("coordinate_transformation_mode", coordinate_transformation_mode, *_COORDINATES)
    node.require_one_of("keep_aspect_ratio_policy", keep_aspect_ratio_policy, "stretch", "not_larger", "not_smaller")
    how = _Filter(mode, coordinate_transformation_mode, nearest_mode, cubic_coeff_a, antialias, exclude_outside)

    def run(x: Tensor, region: Floats = (), scales: Floats = (), sizes: Ints = ()) -> Tensor:
        chosen = axes or range(x.ndim)
        if not sizes:
            return _resample_by(x, how, chosen, scales)
        scales = [size / x.shape[axis] for axis, size in zip(chosen, sizes, strict=True)]
        if keep_aspect_ratio_policy != "stretch":
            scale = min(scales) if keep_aspect_ratio_policy == "not_larger" else max(scales)
            scales, sizes = [scale] * len(chosen), [int(scale * x.shape[axis] + 0.5) for axis in chosen]
        return _resample(x, how, chosen, sizes, scales)

    return run


@operator("GridSample")
def grid_sample(node: Node, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros") -> Kernel:
    node.require_one_of("mode", mode, "nearest", "linear", "bilinear", "cubic", "bicubic")
    node.require_one_of("padding_mode", padding_mode, "zeros", "border", "reflection")
    torch_mode = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)

    def run(x: Tensor, grid: Tensor) -> Tensor:
        node.require(x.ndim == 4 or (x.ndim == 5 and torch_mode != "bicubic"), f"{mode=} on {x.ndim} axes")
        return F.grid_sample(x, grid.to(x.dtype), torch_mode, padding_mode, bool(align_corners))

    return run

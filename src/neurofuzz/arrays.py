"""What differs between NumPy arrays and the tensors that hold a search on a GPU.

Rows of inputs and scores may be either. Whatever steers a search (a few numbers for each test or
each site) is always NumPy. PyTorch is imported only once there is a tensor.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

Array = Any
HOST = "cpu"


def on_host(array: Array) -> bool:
    return isinstance(array, np.ndarray | np.generic)


def library(array: Array) -> Any:
    if on_host(array):
        return np
    import torch

    return torch


def device_of(array: Array) -> Any:
    return HOST if on_host(array) else array.device


def host(array: Array) -> np.ndarray:
    on_cpu: np.ndarray = array if on_host(array) else array.detach().cpu().numpy()
    return on_cpu


def placed(array: Array, device: Any) -> Array:
    """NumPy for the name "cpu", and a tensor on any other device, "cpu:0" among them."""
    if isinstance(device, str) and device == HOST:
        return host(array)
    import torch

    return (torch.from_numpy(np.array(array, order="C")) if on_host(array) else array).to(device)


def beside(array: Array, other: Array) -> Array:
    return placed(array, device_of(other))


def cast(array: Array, dtype: Any) -> Array:
    """A copy, laid out row by row."""
    if on_host(array):
        return np.array(array, dtype, order="C")
    torch = library(array)
    return array.to(getattr(torch, np.dtype(dtype).name), copy=True, memory_format=torch.contiguous_format)


def laid_out(array: Array, dtype: Any) -> Array:
    """As `cast`, but the array itself where that will do."""
    if on_host(array):
        return np.require(array, dtype, ["C_CONTIGUOUS", "WRITEABLE"])
    return array.to(getattr(library(array), np.dtype(dtype).name)).contiguous()


def permuted(array: Array, axes: Sequence[int]) -> Array:
    return array.transpose(axes) if on_host(array) else array.permute(*axes)


def uniform(rng: np.random.Generator, shape: Sequence[int], device: Any) -> Array:
    return rng.random(shape, np.float32) if device == HOST else _drawn("rand", rng, shape, device)


def normal(rng: np.random.Generator, shape: Sequence[int], device: Any) -> Array:
    return rng.standard_normal(shape, np.float32) if device == HOST else _drawn("randn", rng, shape, device)


def _drawn(function: str, rng: np.random.Generator, shape: Sequence[int], device: Any) -> Array:
    import torch

    generator = torch.Generator(device).manual_seed(int(rng.integers(2**63)))
    return getattr(torch, function)(tuple(shape), generator=generator, device=device)

"""ONNX element types and tensors in PyTorch, and where new tensors belong."""

import numpy as np
import torch
import torch.nn.functional as F
from onnx import TensorProto
from torch import Tensor, nn

from neurofuzz.graph.node import UnsupportedGraph, element_type
from neurofuzz.graph.window import Pads

_DTYPES: dict[int, torch.dtype] = {
    TensorProto.BOOL: torch.bool,
    TensorProto.UINT8: torch.uint8,
    TensorProto.INT8: torch.int8,
    TensorProto.INT16: torch.int16,
    TensorProto.INT32: torch.int32,
    TensorProto.INT64: torch.int64,
    TensorProto.FLOAT16: torch.float16,
    TensorProto.FLOAT: torch.float32,
    TensorProto.DOUBLE: torch.float64,
}
_FLOATS = (torch.float16, torch.float32, torch.float64)


def torch_dtype(number: int) -> torch.dtype:
    if number not in _DTYPES:
        known = number in TensorProto.DataType.values()
        name = TensorProto.DataType.Name(number) if known else number
        raise UnsupportedGraph(f"the element type {name} is not supported")
    return _DTYPES[number]


def to_torch(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch_dtype(element_type(array.dtype)))


def pad_axes(x: Tensor, pads: Pads, value: float = 0) -> Tensor:
    """Pad the last axes by (before, after) each; a negative amount crops."""
    flat = [amount for pair in reversed(pads) for amount in pair]
    if not any(flat):
        return x
    # Pad before cropping, as a crop may reach into the padding at the other end.
    for amounts in ([max(n, 0) for n in flat], [min(n, 0) for n in flat]):
        x = F.pad(x, amounts, value=value) if any(amounts) else x
    return x


class Placement(nn.Module):
    """The device and float types of new tensors. It follows the interpreter through `.to()` and `.double()`."""

    def __init__(self) -> None:
        super().__init__()
        self._probes = {dtype: f"probe{dtype.itemsize}" for dtype in _FLOATS}
        for dtype, name in self._probes.items():
            self.register_buffer(name, torch.empty(0, dtype=dtype), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.get_buffer(self._probes[torch.float32]).device

    def dtype(self, declared: torch.dtype) -> torch.dtype:
        return getattr(self, self._probes[declared]).dtype if declared in self._probes else declared

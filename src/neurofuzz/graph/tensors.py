"""ONNX element types and tensors in PyTorch, and where new tensors belong."""

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor, nn

from neurofuzz.graph.node import UnsupportedGraph, element_type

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


class Placement(nn.Module):
    """The device and float types of new tensors. It follows the interpreter through `.to()` and `.double()`."""

    def __init__(self) -> None:
        super().__init__()
        self._probes = {dtype: f"probe{dtype.itemsize}" for dtype in _FLOATS}
        for dtype, name in self._probes.items():
            self.register_buffer(name, torch.empty(0, dtype=dtype), persistent=False)

    @property
    def device(self) -> torch.device:
        return getattr(self, self._probes[torch.float32]).device

    def dtype(self, declared: torch.dtype) -> torch.dtype:
        return getattr(self, self._probes[declared]).dtype if declared in self._probes else declared

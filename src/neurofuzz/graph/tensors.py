"""ONNX element types and tensors in PyTorch, and where new tensors belong."""

import torch
from onnx import TensorProto, numpy_helper
from torch import Tensor, nn

from neurofuzz.graph.node import UnsupportedGraph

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


def torch_dtype(element_type: int) -> torch.dtype:
    if element_type not in _DTYPES:
        known = element_type in TensorProto.DataType.values()
        name = TensorProto.DataType.Name(element_type) if known else element_type
        raise UnsupportedGraph(f"the element type {name} is not supported")
    return _DTYPES[element_type]


def read_tensor(proto: TensorProto) -> Tensor:
    dtype = torch_dtype(proto.data_type)
    # Reading it here would look for the file relative to the working directory.
    if proto.data_location == TensorProto.EXTERNAL:
        raise UnsupportedGraph(f"the external data of {proto.name!r} has not been loaded")
    return torch.tensor(numpy_helper.to_array(proto), dtype=dtype)


class Placement(nn.Module):
    """Follows `.to()` and `.double()`, for operators that make a tensor of a type named in the file."""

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

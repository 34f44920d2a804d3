"""Faster kernels for the large layers of a model whose weights are fixed and whose input gradient alone is wanted.

Forward values change only by rounding. Backward products may be in int8, since an ascent needs only their direction.
"""

import threading
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from neurofuzz.graph.session import open_session
from neurofuzz.models.pytorch.layers import function_name

# A smaller layer costs less than a call to onnxruntime saves.
_LEAST_WEIGHTS = 2**19
# Weights of 7 bits, since the int8 kernel for AVX2 can overflow with 8.
_LARGEST_LEVEL = 63


class Tuning(IntEnum):
    """How far a surrogate's kernels may depart from the model's own."""

    NONE = 0
    FLOAT32 = 1
    INT8_BACKWARD = 2


class TunedKernels(TorchFunctionMode):
    """A context in which large dense layers on the CPU use packed weights, and run once for rows that are all alike.

    With `any_layout`, which promises that the model never asks for a view, convolutions put their channels last.
    """

    def __init__(self, tuning: Tuning, any_layout: bool) -> None:
        super().__init__()
        self.tuning, self._any_layout, self.used_int8 = tuning, any_layout, False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = function_name(func)
        if name == "conv2d" and self._any_layout and args[0].ndim == 4:
            args = args[0], args[1].to(memory_format=torch.channels_last), *args[2:]
        elif name in ("linear", "matmul", "dense_layer") and not kwargs and _is_large_layer(*args[:2]):
            x, weight, bias = args[0], args[1], args[2] if len(args) > 2 else None
            is_transposed = args[3] if name == "dense_layer" else name == "linear"
            product = self._product(x, _packed(weight, is_transposed))
            return product if bias is None else product + (bias.detach() if isinstance(bias, nn.Parameter) else bias)
        return func(*args, **kwargs or {})

    def _product(self, x: Tensor, layer: "_PackedLayer") -> Tensor:
        if x.requires_grad:
            self.used_int8 |= self.tuning is Tuning.INT8_BACKWARD
            product: Tensor = _PackedProduct.apply(x, layer, self.tuning)  # type: ignore[no-untyped-call]
            return product
        rows = x.numpy()
        # Such as a branch that reads only a fixed patient.
        if (rows == rows[0]).all():
            return torch.from_numpy(layer.of_one_row(rows[:1]).repeat(len(rows), 0))
        return torch.from_numpy(layer.forward(rows))


def _is_large_layer(x: Any, weight: Any) -> bool:
    is_matrix = isinstance(weight, nn.Parameter) and weight.ndim == 2 and weight.numel() >= _LEAST_WEIGHTS
    return is_matrix and x.is_cpu and x.ndim == 2 and len(x) > 0 and x.dtype == weight.dtype == torch.float32


class _PackedLayer:
    """One weight matrix, (inputs, outputs), with the sessions that multiply by it."""

    def __init__(self, matrix: np.ndarray, version: tuple[int, int, bool]) -> None:
        self.matrix, self.version, self._last = matrix, version, (np.zeros(0), np.zeros(0))

    def of_one_row(self, row: np.ndarray) -> np.ndarray:
        given, product = self._last
        if not np.array_equal(given, row):
            self._last = given, product = row.copy(), row @ self.matrix
        return product

    def forward(self, rows: np.ndarray) -> np.ndarray:
        return _run(self._forward, rows)

    def backward(self, rows: np.ndarray, tuning: Tuning) -> np.ndarray:
        if tuning is not Tuning.INT8_BACKWARD:
            return np.asarray(rows @ self.matrix.T)
        # The kernel has one scale for a whole batch, and rows differ by orders of magnitude.
        sizes = np.nan_to_num(abs(rows).max(1, keepdims=True), nan=np.inf)
        is_usable = (sizes > 1e-30) & (sizes < np.inf)
        if not is_usable.all():
            rows, sizes = np.where(is_usable, rows, 0), np.where(is_usable, sizes, 1)
        return np.asarray(_run(self._backward, rows / sizes) * sizes)

    @cached_property
    def _forward(self) -> Any:
        is_transposed = not self.matrix.flags.c_contiguous
        return _session("Gemm", "", [self.matrix.T if is_transposed else self.matrix], transB=int(is_transposed))

    @cached_property
    def _backward(self) -> Any:
        steps = np.maximum(abs(self.matrix).max(1), 1e-30) / _LARGEST_LEVEL
        levels = np.rint(self.matrix.T / steps).astype(np.int8)
        return _session("DynamicQuantizeMatMul", "com.microsoft", [levels, steps])


class _PackedProduct(torch.autograd.Function):
    """A product with a packed layer, with a gradient for its input only."""

    @staticmethod
    def forward(context: Any, x: Tensor, layer: _PackedLayer, tuning: Tuning) -> Tensor:
        context.layer, context.tuning = layer, tuning
        return torch.from_numpy(layer.forward(x.numpy(force=True)))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return torch.from_numpy(context.layer.backward(gradient.numpy(force=True), context.tuning)), None, None


_layers, _lock = WeakIdKeyDictionary(), threading.Lock()


def _packed(weight: Tensor, is_transposed: bool) -> _PackedLayer:
    """Return the weight's packed form, made again if the weight has been changed in place."""
    version = weight._version, weight.data_ptr(), is_transposed
    with _lock:
        if weight not in _layers or _layers[weight].version != version:
            matrix = weight.numpy(force=True)
            _layers[weight] = _PackedLayer(matrix.T if is_transposed else matrix, version)
        layer: _PackedLayer = _layers[weight]
    return layer


def _session(op: str, domain: str, constants: list[np.ndarray], **attributes: Any) -> Any:
    """A session for one operator of `x` and these constants, which onnxruntime packs once."""
    weights = [onnx.numpy_helper.from_array(array, f"w{index}") for index, array in enumerate(constants)]
    node = onnx.helper.make_node(op, ["x", *(each.name for each in weights)], ["y"], domain=domain, **attributes)
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, None]) for name in "xy")
    opsets = [onnx.helper.make_opsetid(*each) for each in ({domain: 1} | {"": 17}).items()]
    model = onnx.helper.make_model(onnx.helper.make_graph([node], op, [x], [y]), opset_imports=opsets, ir_version=8)
    model.graph.initializer.extend(weights)
    return open_session(model.SerializeToString(), optimises=False)


def _run(session: Any, rows: np.ndarray) -> np.ndarray:
    return np.asarray(session.run(["y"], {"x": np.ascontiguousarray(rows)})[0])

"""Traces a PyTorch adapter into ONNX. Unlike the newer exporter, this needs no other package."""

import io
import re
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from neurofuzz.models.base import Arrays

_OPSET = 17
_TAKE_A_SHAPE = {
    **{name: getattr(Tensor, name) for name in ("expand", "repeat", "new_zeros", "new_ones", "new_full")},
    **{name: getattr(torch, name) for name in ("reshape", "zeros", "ones", "full")},
    "view": torch.reshape,
    "_unsafe_view": torch.reshape,
    "sym_size": Tensor.size,
}


def trace(model: Any, example: Arrays, batch_axes: dict[str, int]) -> onnx.ModelProto:
    """`model` is an adapter that has a `module`, and is called with tensors.

    An operator that the exporter lacks is spelt out by PyTorch's own decomposition, if it has one.
    """
    # The exporter prints the whole graph when it fails.
    torch._C._jit_set_onnx_log_output_stream("stderr")
    decomposed: set[str] = set()
    while True:
        try:
            return _traced(model, example, batch_axes, decomposed)
        except torch.onnx.errors.UnsupportedOperatorError as error:
            if not (lacking := set(re.findall(r"'aten::(\w+)'", str(error))) - decomposed):
                raise
            decomposed |= lacking


def _traced(model: Any, example: Arrays, batch_axes: dict[str, int], decomposed: set[str]) -> onnx.ModelProto:
    outputs = list(model.run({name: array.copy() for name, array in example.items()}))
    tensors = tuple(torch.tensor(array) for array in example.values())
    module: nn.Module = _Positional(model, list(example), outputs, decomposed)
    if any(isinstance(each, torch.jit.ScriptModule) for each in model.module.modules()):
        # The exporter's own tracer refuses to enter TorchScript.
        module = torch.jit.trace(module, tensors, check_trace=False)
    buffer = io.BytesIO()
    torch.onnx.export(
        module,
        tensors,
        buffer,  # type: ignore[arg-type]
        dynamo=False,
        opset_version=_OPSET,
        input_names=list(example),
        output_names=outputs,
        dynamic_axes={name: {axis: "batch"} for name, axis in batch_axes.items()},
    )
    proto = onnx.load_from_string(buffer.getvalue())
    _keep_unread_inputs(proto.graph, example, batch_axes)
    for node in proto.graph.node:
        node.ClearField("doc_string")
    return proto


class _Positional(nn.Module):
    """A module that takes the model's inputs and returns its outputs by position, as the exporter needs."""

    def __init__(self, adapter: Any, inputs: list[str], outputs: list[str], decomposed: set[str]) -> None:
        super().__init__()
        self._decomposed = decomposed
        self.model, self._adapter, self._inputs, self._outputs = adapter.module, adapter, inputs, outputs

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        with _TracedShapes(self._decomposed):
            named, _ = self._adapter(dict(zip(self._inputs, tensors, strict=True)))
        return tuple(named[name] for name in self._outputs)

    def train(self, mode: bool = True) -> "_Positional":
        # The exporter would set the mode of the user's module, and the adapter sees to that.
        return self


class _TracedShapes(TorchFunctionMode):
    """Keeps the batch size symbolic while a .pt2 program is traced. The tracer would make it a constant."""

    def __init__(self, decomposed: set[str]) -> None:
        super().__init__()
        self._decomposed = decomposed

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(getattr(func, "overloadpacket", func), "__name__", "")
        if name in self._decomposed and (whole := getattr(getattr(torch.ops.aten, name), "default", None)):
            if (result := whole.decompose(*args, **(kwargs or {}))) is not NotImplemented:
                return result
        elif packet := getattr(func, "overloadpacket", None):
            func = _TAKE_A_SHAPE.get(packet.__name__, func)
        return func(*args, **(kwargs or {}))


def _keep_unread_inputs(graph: onnx.GraphProto, example: Arrays, batch_axes: dict[str, int]) -> None:
    """The exporter drops an input that the model ignores, and callers would still pass it."""
    kept = {value.name for value in graph.input}
    for name, array in example.items():
        if name not in kept:
            shape = ["batch" if axis == batch_axes.get(name) else n for axis, n in enumerate(array.shape)]
            kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(name, kind, shape))

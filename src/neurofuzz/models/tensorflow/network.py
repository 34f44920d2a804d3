"""A TensorFlow computation as a step in PyTorch's autograd."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from neurofuzz.models.base import Arrays, NoNetwork, to_array
from neurofuzz.models.tensorflow.function import CompiledFunction


class TensorFlowNetwork:
    """A TensorFlow computation that PyTorch can call and differentiate."""

    def __init__(self, compiled: CompiledFunction, layers: Callable[[], list[str]]) -> None:
        self._compiled, self._layers = compiled, layers

    def __call__(
        self, inputs: dict[str, Tensor], layers: Sequence[str] = ()
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        home = next(iter(inputs.values())).device
        arrays = {name: to_array(tensor) for name, tensor in inputs.items()}
        outputs, inner = self._compiled.forward(arrays, layers)
        outputs = {name: array for name, array in outputs.items() if array.dtype.kind in "fiub"}
        linked = _Linked.apply(self._compiled, arrays, outputs, *inputs.values())  # type: ignore[no-untyped-call]
        return dict(zip(outputs, linked, strict=True)), {n: torch.from_numpy(a).to(home) for n, a in inner.items()}

    def layers(self) -> list[str]:
        return self._layers()


class _Linked(torch.autograd.Function):
    """The autograd function that connects TensorFlow's outputs to PyTorch's input tensors."""

    @staticmethod
    def forward(context: Any, compiled: CompiledFunction, inputs: Arrays, outputs: Arrays, *tensors: Tensor) -> Any:
        context.compiled, context.inputs, context.names = compiled, inputs, list(outputs)
        context.home = tensors[0].device
        # A pull of zero on an unused output would still spread its NaNs.
        context.set_materialize_grads(False)
        return tuple(torch.from_numpy(array).to(context.home) for array in outputs.values())

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        pulled = {
            name: to_array(pull) for name, pull in zip(context.names, output_gradients, strict=True) if pull is not None
        }
        if not (slopes := context.compiled.backward(context.inputs, pulled)):
            raise NoNetwork("no gradient reaches the model's outputs")
        found = (torch.from_numpy(slopes[n]).to(context.home) if n in slopes else None for n in context.inputs)
        return None, None, None, *found

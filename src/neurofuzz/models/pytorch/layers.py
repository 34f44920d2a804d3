"""Reads a layer's neurons after its normalisation and activation, however the model's code applies them."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

LAYER_FUNCTIONS = frozenset(
    ["linear", "convolution", *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3))]
)
_FOLLOWERS = {
    *("batch_norm", "group_norm", "instance_norm", "layer_norm", "rms_norm"),
    *("relu", "relu6", "leaky_relu", "prelu", "elu", "selu", "celu", "gelu", "silu", "mish", "hardswish"),
    *("hardsigmoid", "hardtanh", "sigmoid", "tanh", "softplus", "softsign", "softmax", "log_softmax"),
}


def is_layer(module: nn.Module) -> bool:
    return isinstance(module, nn.Linear | nn.modules.conv._ConvNd)


def function_name(function: Callable[..., Any]) -> str:
    """The same name for torch.relu, Tensor.relu_, F.relu and aten.relu.default."""
    return getattr(function, "__name__", "").partition(".")[0].strip("_")


class LayerTap(TorchFunctionMode):
    """Records the activations of chosen layers during a forward pass. Neurons are on axis 1, as in a convolution."""

    def __init__(self) -> None:
        super().__init__()
        self.activations: dict[str, Tensor] = {}
        self._latest: dict[str, Tensor] = {}
        self._dense: set[str] = set()
        self._last_dense_result: Tensor | None = None

    def hook(self, name: str, _module: object, _inputs: object, output: Tensor) -> None:
        self._latest[name] = output
        if output is self._last_dense_result and output.ndim > 2:
            self._dense.add(name)
        # A copy, since a residual connection may add to it in place.
        self.activations[name] = (output.movedim(-1, 1) if name in self._dense else output).detach().clone()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if function_name(func) == "linear":
            self._last_dense_result = result
        elif args and function_name(func) in _FOLLOWERS:
            for name in [name for name, tensor in self._latest.items() if tensor is args[0]]:
                self.hook(name, None, None, result)
        return result

"""Watches the layers of a Keras 2 or Keras 3 model while it runs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

_LINEAR = ("Dense", "EinsumDense", "BaseConv", "BaseConvTranspose", "BaseDepthwiseConv", "BaseSeparableConv", "Conv")
_FOLLOWERS = (
    *("Activation", "ReLU", "LeakyReLU", "PReLU", "ELU", "Softmax", "ThresholdedReLU"),
    *("BatchNormalization", "GroupNormalization", "LayerNormalization"),
)
# Runs one layer: (its name, the layer, its arguments, the call that gives its result).
Around = Callable[[str, Any, Any, Callable[[], Any]], Any]


def named_layers(model: Any, prefix: str = "") -> dict[str, Any]:
    """Every layer and operation. One inside another is "outer/inner"."""
    inner = [*getattr(model, "_flatten_layers", lambda **_: ())(include_self=False, recursive=False)]
    inner += [operation for operation in getattr(model, "_operations", ()) if operation not in inner]
    named: dict[str, Any] = {}
    for layer in inner:
        if type(layer).__name__ != "InputLayer":
            named |= {prefix + layer.name: layer} | named_layers(layer, f"{prefix}{layer.name}/")
    return named


def is_linear(layer: Any) -> bool:
    return _is_one_of(layer, _LINEAR)


def is_follower(layer: Any) -> bool:
    """Whether it normalises or activates the layer before it."""
    return _is_one_of(layer, _FOLLOWERS)


def is_loop(layer: Any) -> bool:
    return _is_one_of(layer, ("RNN", "Wrapper", "Bidirectional"))


@contextmanager
def watching(layers: dict[str, Any], around: Around) -> Iterator[None]:
    """Wraps each layer's call() inside the block, since Keras has no hooks."""
    kept = [(layer, vars(layer).get("call")) for layer in layers.values()]
    for name, layer in layers.items():
        vars(layer)["call"] = _watched(name, layer, around)
    try:
        yield
    finally:
        for layer, own in kept:
            vars(layer).pop("call", None)
            if own is not None:
                vars(layer)["call"] = own


def _watched(name: str, layer: Any, around: Around) -> Callable[..., Any]:
    call = layer.call

    @wraps(call)
    def watched(*args: Any, **kwargs: Any) -> Any:
        return around(name, layer, (args, kwargs), lambda: call(*args, **kwargs))

    return watched


def _is_one_of(layer: Any, classes: Iterable[str]) -> bool:
    return any(base.__name__ in classes for base in type(layer).__mro__)

"""Watches every PyTorch operation of one run for NaNs and infinities."""

from collections.abc import Hashable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

from neurofuzz.models.base import Arrays, to_array
from neurofuzz.models.non_finite import NonFiniteTracker
from neurofuzz.models.pytorch.layers import function_name


class TorchNonFiniteTracker(TorchDispatchMode):
    """Reports each PyTorch operation to a NonFiniteTracker. Tensors that share memory count as one value."""

    def __init__(self, inputs: Arrays) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.inputs = {name: torch.from_numpy(array) for name, array in inputs.items()}
        self._trail, self._places = NonFiniteTracker(), ["model"]
        self._alive: list[Tensor] = []  # so that no address is used twice
        for name, tensor in self.inputs.items():
            self._trail.record_input(name, _memory(tensor), inputs[name])

    def enter(self, place: str, *_hook_arguments: object) -> None:
        self._places.append(place)

    def leave(self, *_hook_arguments: object) -> None:
        self._places.pop()

    def origin(self, outputs: dict[str, Tensor]) -> str | None:
        return self._trail.origin(map(_memory, _non_finite(outputs)))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        reads = [_memory(tensor) for tensor in _non_finite((args, kwargs))]
        result = func(*args, **(kwargs or {}))
        # Fresh memory holds anything, and a view of a weight only passes on what the weight holds.
        if "empty" not in (name := function_name(func)) and not func.is_view:
            written = list(_non_finite(result))
            self._alive += written
            self._trail.record(f"{self._places[-1]} ({name})", reads, [(_memory(t), to_array(t)) for t in written])
        return result


def _non_finite(nest: Any) -> Iterable[Tensor]:
    tensors = (leaf for leaf in _pytree.tree_leaves(nest) if isinstance(leaf, Tensor))
    return (tensor for tensor in tensors if not tensor.isfinite().all())


def _memory(tensor: Tensor) -> Hashable:
    return tensor.untyped_storage().data_ptr()

"""A PyTorch form for a runtime that shows its activations but has no gradients."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from neurofuzz.models.base import Arrays, to_array


class ForwardOnly:
    """A Network that returns tensors with no gradients, which is enough to measure coverage."""

    def __init__(self, forward: Callable[[Arrays, Sequence[str]], tuple[Arrays, Arrays]], layers: list[str]) -> None:
        self._look, self._layers = forward, layers

    def __call__(
        self, inputs: dict[str, Tensor], layers: Sequence[str] = ()
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        home = next(iter(inputs.values())).device
        found = self._look({name: to_array(tensor) for name, tensor in inputs.items()}, layers)
        outputs, inner = ({name: torch.from_numpy(array).to(home) for name, array in each.items()} for each in found)
        return outputs, inner

    def layers(self) -> list[str]:
        return self._layers

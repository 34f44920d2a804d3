"""Gradients of limits with respect to inputs, and ascent along them."""

from typing import TYPE_CHECKING

from neurofuzz.arrays import HOST
from neurofuzz.target.target import Target

if TYPE_CHECKING:
    from neurofuzz.gradients.torch_surrogate import TorchSurrogate


def surrogate_of(target: Target, device: str = HOST) -> "TorchSurrogate":
    """Return the model as a TorchSurrogate, checked against its own runtime. Raises NoNetwork if it has none."""
    if device not in target.surrogates:
        network = target.runner.model.network(device)
        # Imported only now, so that a black box never waits for PyTorch.
        from neurofuzz.gradients.torch_surrogate import TorchSurrogate

        target.surrogates[device] = TorchSurrogate(network, target, device)
    surrogate: TorchSurrogate = target.surrogates[device]
    return surrogate

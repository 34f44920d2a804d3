"""Gradients from a similar model that the user supplies, as in a transfer attack. Scores are still the model's own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from neurofuzz.arrays import HOST, Array, beside, host, library
from neurofuzz.errors import InputError, located
from neurofuzz.files import user_path
from neurofuzz.gradients import surrogate_of
from neurofuzz.gradients.torch_surrogate import TorchSurrogate
from neurofuzz.gradients.tuned_kernels import Tuning
from neurofuzz.models import loading
from neurofuzz.models.base import Arrays, Model, Network, NoNetwork
from neurofuzz.models.runner import Runner
from neurofuzz.target.batch_splitter import Activations, BatchSplitter
from neurofuzz.target.target import Target

# Its gradients count towards a pass only in batches where its outputs are within this share of the model's.
_LARGEST_DIFFERENCE = 0.1


class TransferSurrogate(TorchSurrogate):
    """Runs each test on the model for its outputs, and on the file `search.surrogate` for its gradient.

    Raises InputError if that file does not load, has no gradients, or has other inputs or outputs.
    """

    def __init__(self, target: Target, name: str) -> None:
        self._original = target
        with located("search.surrogate"):
            model = _Matched(loading.from_file(user_path(target.folder, name)), target)
            runner = Runner(model, target.runner.probes)
            similar = replace(target, runner=runner, spread=BatchSplitter(), surrogates={})
            try:
                super().__init__(surrogate_of(similar).network, similar, HOST)
                _ = self.hazards
            except NoNetwork as reason:
                raise InputError(
                    f"{name} gives no gradients, because {reason}. Name an ONNX or PyTorch file."
                ) from None

    def climb(self, x: Array, aim: np.ndarray, seed: np.ndarray, tuning: Tuning = Tuning.NONE) -> Activations:
        guessed, extras = super().climb(host(x), aim, seed, tuning)
        outputs = self._original.evaluate(host(x), seed=seed).outputs
        if not all(_is_close(guessed[name], outputs[name]) for name in guessed):
            del extras["aim"]
        return {n: beside(a, x) for n, a in outputs.items()}, {n: beside(a, x) for n, a in extras.items()}


def _is_close(guessed: np.ndarray, actual: np.ndarray) -> bool:
    guessed, actual = guessed.astype(np.float64), actual.astype(np.float64)
    return bool(abs(guessed - actual).sum() <= _LARGEST_DIFFERENCE * abs(actual).sum())


class _Matched(Model):
    """A model under the target's names and layouts, which an export to another format often changes."""

    def __init__(self, inner: Model, target: Target) -> None:
        self.inner, self._target, self.kind, self.files = inner, target, inner.kind, inner.files
        self.fixed_batch, self.is_dense = inner.fixed_batch, inner.is_dense
        self.is_pure, self.is_thread_safe = inner.is_pure, inner.is_thread_safe
        given = [name for name in target.space.inputs if target.spec.inputs[name].to_model]
        self._inputs = _paired(inner.input_names() or given, given, "inputs")
        read = {name for node in target.limits.signals.values() for name in node.sources}
        self._outputs = {name: array.shape[1:] for name, array in target.runner.fingerprint.items() if name in read}

    def run(self, inputs: Arrays) -> Arrays:
        return self._as_target(self.inner.run(self._as_own(inputs)))

    def unfixed(self) -> Model | None:
        freed = self.inner.unfixed()
        return _Matched(freed, self._target) if freed else None

    def network(self, device: str) -> Network:
        return _MatchedNetwork(self, self.inner.network(device))

    def _as_own(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        arrays = {own: inputs[name] for own, name in self._inputs.items()}
        for name, port in self.inner.inputs.items():
            if port.shape and None not in port.shape[1:]:
                arrays[name] = _in_shape(arrays[name], tuple(filter(None, port.shape[1:])), name)
        return arrays

    def _as_target(self, outputs: Mapping[str, Any]) -> dict[str, Any]:
        names = _paired([*self._outputs], [*outputs], "outputs")
        return {name: _in_shape(outputs[names[name]], shape, name) for name, shape in self._outputs.items()}


class _MatchedNetwork:
    """The PyTorch form of a `_Matched` model."""

    def __init__(self, model: _Matched, inner: Network) -> None:
        self._model, self._inner = model, inner

    def __call__(
        self, inputs: dict[str, Tensor], layers: Sequence[str] = ()
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        return self._model._as_target(self._inner(self._model._as_own(inputs))[0]), {}

    def layers(self) -> list[str]:
        return []


def _paired(wanted: Sequence[str], offered: Sequence[str], what: str) -> dict[str, str]:
    """Pair two lists of names: by name if they agree, and otherwise in order."""
    if set(wanted) <= set(offered):
        return {name: name for name in wanted}
    if len(wanted) != len(offered):
        lists = f"{', '.join(wanted)} and {', '.join(offered)}"
        raise InputError(f"its {what} don't match the model's ({lists}). Export it with the same ones.")
    return dict(zip(wanted, offered, strict=True))


def _in_shape(array: Any, shape: tuple[int, ...], name: str) -> Any:
    """Add or drop axes of length 1, or move the channels from last to first or back."""
    xp = library(array)
    for moved in (array, *(xp.moveaxis(array, *ends) for ends in ((-1, 1), (1, -1)) if array.ndim > 2)):
        if [n for n in moved.shape[1:] if n != 1] == [n for n in shape if n != 1]:
            return moved.reshape(len(array), *shape)
    shapes = f"{list(array.shape[1:])} in one model and {list(shape)} in the other"
    raise InputError(f"'{name}' has the shape {shapes}. Name a model of the same task.")

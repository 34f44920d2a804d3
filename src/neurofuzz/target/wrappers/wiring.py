"""Adapts a target's inputs to a model that has other batch axes, takes single frames, or passes state.

It withholds inputs, moves or drops batch axes, decodes files, resets state, and feeds a sequence frame by frame.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np

from neurofuzz.errors import InputError, suggest
from neurofuzz.models.base import Arrays, Model, Network, NoNetwork, Observed, Port
from neurofuzz.space.inputs import file_bytes
from neurofuzz.target.schema import InputSpec, TargetSpec

if TYPE_CHECKING:
    from torch import Tensor

Values = dict[str, Any]


def wired(model: Model, spec: TargetSpec) -> Model:
    special = any(_is_special(each) for each in spec.inputs.values())
    needed = special or spec.model.reset or spec.model.per_frame or spec.model.state
    return WiredModel(model, spec) if needed else model


def _is_special(each: InputSpec) -> bool:
    return bool(each.batch_axis or each.batch_axis is False or each.encoded or not each.to_model)


class WiredModel(Model):
    """Calls the inner model as it wants to be called: frame by frame, with its state, or without a batch axis."""

    def __init__(self, inner: Model, target: TargetSpec) -> None:
        self.inner, self._target, self._spec = inner, target, target.model
        self.kind, self.files = inner.kind, inner.files
        self.follows_device = inner.follows_device and not self._spec.reset
        self._given = {name: each for name, each in target.inputs.items() if each.to_model}
        self._time_axes = {
            name: each.layout.index("T") + 1
            for name, each in self._given.items()
            if self._spec.per_frame and each.layout and "T" in each.layout
        }
        self._check()
        if not any(map(_is_special, self._given.values())) and not (self._spec.reset or self._spec.per_frame):
            # It only withholds inputs, so the model's calls are as they would be without it.
            self.is_dense, self.is_pure, self.is_thread_safe = inner.is_dense, inner.is_pure, inner.is_thread_safe
        self._reset = _resetter(inner, self._spec.reset) if self._spec.reset else lambda: None
        self.inputs = {name: self._as_written(name, port) for name, port in inner.inputs.items()}
        self.without_batch = {name for name, each in self._given.items() if each.batch_axis is False}
        self.unbatched = self.without_batch == self._given.keys()  # so its outputs have no batch axis either
        # One call can hold only one value of an input that has no batch axis.
        self._takes_one_test = self.unbatched or any(self._given[name].value is None for name in self.without_batch)
        ports = (port for name, port in self.inputs.items() if name not in self.without_batch)
        own_batch = next((port.shape[0] for port in ports if port.shape), None if self.inputs else inner.fixed_batch)
        self.fixed_batch = own_batch or (1 if self._takes_one_test else None)
        self._moves_batch = any(
            each.batch_axis or (each.batch_axis is False and each.shape) for each in self._given.values()
        )
        if self._moves_batch:
            # The adapter took the first axis for the batch.
            inner.fixed_batch = None

    def _check(self) -> None:
        for name, each in self._given.items():
            if each.batch_axis > len(each.shape) - (name in self._time_axes):
                raise InputError(f"inputs.{name}.batch_axis: the input has no axis {each.batch_axis}. Count from 0.")
        lengths = {self._given[name].shape[axis - 1] for name, axis in self._time_axes.items()}
        if self._spec.per_frame and len(lengths) != 1:
            raise InputError("model.per_frame: this needs inputs of one length, with a T in their 'layout'.")
        if self._spec.state and not self._spec.per_frame:
            raise InputError("model.state: state is carried from frame to frame. Add per_frame = true.")
        if unknown := [name for name in self._spec.state if name not in self._given]:
            raise InputError(f"model.state: give '{unknown[0]}' a table under [inputs], with its first 'value'.")

    def _as_written(self, name: str, port: Port) -> Port:
        """With the batch first and time in its place, as the target describes the input."""
        each: InputSpec | None = self._given.get(name)
        if each is None or port.shape is None or (each.batch_axis is not False and each.batch_axis >= len(port.shape)):
            return port
        shape = list(port.shape)
        shape.insert(0, None if each.batch_axis is False else shape.pop(each.batch_axis))
        if name in self._time_axes:
            shape.insert(self._time_axes[name], None)
        return Port(tuple(shape), port.dtype)

    def run(self, inputs: Arrays) -> Arrays:
        return self.drive(self.inner.run, inputs, np)

    def fresh_state(self) -> AbstractContextManager[object]:
        return self.inner.fresh_state()

    def observed(self) -> Observed:
        return self.inner.observed()

    def end_probing(self, state_matters: bool) -> None:
        self.inner.end_probing(state_matters)

    def unfixed(self) -> Model | None:
        freed = None if self._moves_batch or self._takes_one_test else self.inner.unfixed()
        return WiredModel(freed, self._target) if freed else None

    def network(self, device: str) -> Network:
        if any(each.encoded for each in self._given.values()):
            raise NoNetwork("the model takes encoded files")
        # A copy on another device would not be the one that is reset.
        return _WiredNetwork(self, self.inner.network("cpu" if self._spec.reset else device))

    def hashes(self) -> dict[str, str]:
        return self.inner.hashes()

    def first_non_finite(self, inputs: Arrays) -> str | None:
        layers: list[str | None] = []
        # Looking runs the model once more, which would disturb state that it carries from frame to frame.
        is_fragile = self._time_axes and (self._spec.reset or self.observed().writes_state)

        def watched(given: Arrays) -> Arrays:
            layers.append(None if is_fragile else self.inner.first_non_finite(given))
            if not self._time_axes:
                self._reset()
            return self.inner.run(given)

        with self.fresh_state():
            self.drive(watched, inputs, np)
        return next(filter(None, layers), None)

    def drive(self, call: Callable[[Values], Values], inputs: Mapping[str, Any], xp: Any) -> Values:
        """Runs each row as one test: from a fresh state, through its whole sequence."""
        if self._takes_one_test and len(list(inputs[min(self.without_batch)])) != self.fixed_batch:
            raise ValueError("the model takes one test a call")
        self._reset()
        outputs = self._frame_by_frame(call, inputs, xp) if self._time_axes else call(self._arranged(inputs, xp))
        return {name: xp.stack([value], 0) for name, value in outputs.items()} if self.unbatched else outputs

    def _frame_by_frame(self, call: Callable[[Values], Values], inputs: Mapping[str, Any], xp: Any) -> Values:
        sequences = {name: xp.moveaxis(inputs[name], axis, 0) for name, axis in self._time_axes.items()}
        state: Values = {}
        steps = []
        for frames in zip(*sequences.values(), strict=True):
            outputs = call(self._arranged({**inputs, **dict(zip(sequences, frames, strict=True))}, xp) | state)
            if missing := [name for name in self._spec.state.values() if name not in outputs]:
                raise LookupError(f"model.state: there is no output '{missing[0]}'. {suggest(missing[0], outputs)}")
            state = {name: outputs[output] for name, output in self._spec.state.items()}
            steps.append({name: value for name, value in outputs.items() if name not in self._spec.state.values()})
        axes = {name: 0 if self.unbatched else min(1, first.ndim) for name, first in steps[0].items()}
        return {name: xp.stack([step[name] for step in steps], axis) for name, axis in axes.items()}

    def _arranged(self, inputs: Mapping[str, Any], xp: Any) -> Values:
        arranged: Values = {}
        for name, each in self._given.items():
            given = inputs[name]
            moved = next(iter(given)) if each.batch_axis is False else xp.moveaxis(given, 0, each.batch_axis)
            packed = np.asarray(moved, order="C") if xp is np else moved.contiguous()
            arranged[name] = [file_bytes(row) for row in packed] if each.encoded else packed
        return arranged


class _WiredNetwork:
    """The same calls as WiredModel makes, on the inner model's PyTorch form."""

    def __init__(self, wiring: WiredModel, inner: Network) -> None:
        self.wiring, self.inner = wiring, inner

    def __call__(
        self, inputs: dict[str, "Tensor"], layers: Sequence[str] = ()
    ) -> tuple[dict[str, "Tensor"], dict[str, "Tensor"]]:
        import torch

        latest: dict[str, Tensor] = {}

        def call(given: Values) -> Values:
            outputs, activations = self.inner(given, layers)
            latest.update(activations)
            return outputs

        outputs = self.wiring.drive(call, inputs, torch)
        return outputs, {name: each[None] for name, each in latest.items()} if self.wiring.unbatched else latest

    def layers(self) -> list[str]:
        return self.inner.layers()

    def fresh_state(self) -> AbstractContextManager[object]:
        return (self.inner if isinstance(self.inner, Model) else self.wiring).fresh_state()


def _resetter(model: Model, name: str) -> Callable[[], object]:
    if (found := model.method(name)) is None:
        raise InputError(f"model.reset: the model has no method or function '{name}'. Name one that clears its state.")
    return found

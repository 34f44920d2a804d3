"""A Keras 2 or Keras 3 model, on whichever back end is loaded, called for inference."""

import hashlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from neurofuzz.models.base import (
    Arrays,
    Model,
    Network,
    NoNetwork,
    Port,
    are_dense,
    attribute_of,
    declared_batch,
    name_outputs,
    require_known,
    with_exposed,
)
from neurofuzz.models.extras import tensorflow
from neurofuzz.models.keras.layers import is_follower, is_linear, is_loop, named_layers, watching
from neurofuzz.models.loaded_files import LoadedFiles
from neurofuzz.models.non_finite import NonFiniteTracker, is_non_finite
from neurofuzz.models.python.function import required_arguments
from neurofuzz.models.python.snapshot import state_variables, variable_slots
from neurofuzz.models.tensorflow.function import CompiledFunction, Values, arrays_of


def keras_of(kind: type) -> str | None:
    """The package that a class of layer or model derives from: keras, tf_keras or neither."""
    return next((b.__module__.partition(".")[0] for b in kind.__mro__ if _is_keras_layer(b)), None)


def _is_keras_layer(kind: type) -> bool:
    return kind.__name__ == "Layer" and kind.__module__.startswith(("keras.", "tf_keras."))


class KerasModel(Model):
    """The adapter for a Keras model."""

    kind = "Keras model"

    def __init__(self, model: Any, files: LoadedFiles | None = None, exposed: Sequence[str] = ()) -> None:
        self.model, self.files = model, files or LoadedFiles()
        self._keras = sys.modules[keras_of(type(model)) or "keras"]
        self.backend = self._keras.backend.backend()
        self._layers = named_layers(model)
        require_known(exposed, self._layers, "layer")
        is_flat = model.built and max((len(each.shape) for each in model.weights), default=0) == 2
        self.is_dense = is_flat and are_dense(type(layer).__name__ for layer in self._layers.values())
        self._takes_dict = False
        self._output_names: list[str] = []
        # A subclassed model declares neither inputs nor outputs.
        if getattr(model, "inputs", None):
            self._describe_ends()
        self._exposed = [name for name in exposed if name not in self._output_names]

    def run(self, inputs: Arrays) -> Arrays:
        if self._is_compiled:
            return self._compiled.forward(inputs)[0]
        return self._arrays(self._compute(self._tensors(inputs), ())[0])

    def compute(self, inputs: Values) -> Values:
        """The outputs, as tensors of the back end."""
        return self._compute(inputs, ())[0]

    @property
    def module(self) -> Any:
        """On PyTorch, a Keras model is a module."""
        return self.model

    @contextmanager
    def fresh_state(self) -> Iterator[None]:
        slots = [] if self._is_compiled else variable_slots(state_variables(self.model))
        was_built = self.model.built
        try:
            with self._compiled.fresh_state() if self._is_compiled else nullcontext():
                yield
        finally:
            changed = [slot for slot in slots if slot.has_changed()]
            for slot in changed:
                slot.restore()
            # The first call of a subclassed model makes its state, so there was none to save.
            if not was_built:
                self._reset_recurrent_layers()
            self.writes_state |= bool(changed) or (self._is_compiled and self._compiled.writes_state)

    def method(self, name: str) -> Callable[[], object] | None:
        """Keras 3 has `reset_state` only on its recurrent layers, and no longer on the model."""
        found: Callable[[], object] | None = attribute_of([self.model], name)
        if callable(found):
            return found
        return self._reset_recurrent_layers if name in ("reset_state", "reset_states") else None

    def _reset_recurrent_layers(self) -> None:
        for layer in named_layers(self.model).values():
            if getattr(layer, "stateful", False) and layer.built and hasattr(layer, "reset_states"):
                layer.reset_states()

    @property
    def _is_compiled(self) -> bool:
        return self.backend == "tensorflow" and not getattr(self.model, "run_eagerly", False)

    def input_names(self) -> list[str]:
        return list(self.inputs) or required_arguments(self.model.call)

    def network(self, device: str) -> Network:
        if self.backend == "torch":
            return self
        if self.backend != "tensorflow":
            raise NoNetwork(f"Keras runs on {self.backend} here, not on TensorFlow or PyTorch")
        from neurofuzz.models.tensorflow.network import TensorFlowNetwork

        return TensorFlowNetwork(self._compiled, self.layers)

    def hashes(self) -> dict[str, str]:
        """Weights too, since the code may load them from anywhere."""
        digest = hashlib.sha256()
        for weight in self.model.get_weights():
            digest.update(weight.tobytes())
        return super().hashes() | {"parameters": digest.hexdigest()}

    def layers(self) -> list[str]:
        """A layer inside a recurrent cell or a wrapper runs in a loop, where it can't be read."""
        layers = self._layers
        outer = {name: [each for key, each in layers.items() if name.startswith(f"{key}/")] for name in layers}
        return [name for name, each in layers.items() if is_linear(each) and not any(map(is_loop, outer[name]))]

    def __call__(self, inputs: Values, layers: Sequence[str] = ()) -> tuple[Values, Values]:
        """On PyTorch, the model is its own network."""
        home = next(iter(inputs.values())).device
        found = self._compute(self._tensors(inputs), tuple(layers))
        outputs, inner = ({name: tensor.to(home) for name, tensor in each.items()} for each in found)
        return outputs, inner

    @cached_property
    def _compiled(self) -> CompiledFunction:
        return CompiledFunction(self._compute)

    def _describe_ends(self) -> None:
        model = self.model
        sequential = isinstance(model, self._keras.Sequential)
        given, returned = (model.inputs, model.outputs) if sequential else (model.input, model.output)
        if isinstance(given, Mapping):
            self._takes_dict = True
            self.inputs = {name: _port(tensor) for name, tensor in given.items()}
        else:
            self.inputs = {_layer_name(tensor): _port(tensor) for tensor in model.inputs}
        self.fixed_batch = declared_batch(self.inputs)
        names = [_layer_name(tensor) for tensor in _leaves(returned)]
        is_keyed = isinstance(returned, Mapping)
        if not is_keyed:
            # One layer may give several outputs.
            numbered = (f"{name}_{names[:i].count(name)}" for i, name in enumerate(names))
            self._output_names = [n if names.count(n) == 1 else other for n, other in zip(names, numbered, strict=True)]
        ends = returned.items() if is_keyed else zip(self._output_names, _leaves(returned), strict=True)
        self.outputs = {name: _port(tensor) for name, tensor in ends if hasattr(tensor, "shape")}

    def _compute(self, inputs: Values, layers: tuple[str, ...]) -> tuple[Values, Values]:
        calls: dict[str, list[Any]] = {name: [] for name in self._exposed}
        inner: Values = {}

        def tap(name: str, layer: Any, arguments: Any, call: Callable[[], Any]) -> Any:
            result = call()
            if name in calls:
                calls[name].append(result)
            if name in layers:
                inner[name] = result
            elif is_follower(layer):
                first = _leaves(arguments)[0]
                inner.update({earlier: result for earlier in inner if inner[earlier] is first})
            return result

        wanted = {
            n: each for n, each in self._layers.items() if n in (*calls, *layers) or (layers and is_follower(each))
        }
        with watching(wanted, tap):
            outputs = self._call(inputs)
        return with_exposed(outputs, calls), inner

    def _call(self, inputs: Values) -> Values:
        if self.inputs and not self._takes_dict:
            ordered = [inputs[name] for name in self.inputs]
            result = self.model(ordered if len(ordered) > 1 else ordered[0], training=False)
        elif self.inputs:
            result = self.model({name: inputs[name] for name in self.inputs}, training=False)
        elif len(arguments := self.input_names()) > 1:
            result = self.model(*(inputs[name] for name in arguments), training=False)
        else:
            result = self.model(inputs if len(inputs) > 1 else next(iter(inputs.values())), training=False)
        if self._output_names:
            return dict(zip(self._output_names, _leaves(result), strict=True))
        return name_outputs(result)

    def _trace_non_finite(self, inputs: Arrays) -> str | None:
        tensors, trail = self._tensors(inputs), NonFiniteTracker()
        for name, tensor in tensors.items():
            trail.record_input(name, id(tensor), inputs[name])
        faulty = list(tensors.values())  # kept alive, so that no id is used twice
        places = [f"{self.model.name} ({type(self.model).__name__})"]

        def note(nest: Any, reads: Sequence[int]) -> list[int]:
            """Blames the current place for the non-finite tensors that are new, and returns the ids of all."""
            found = [(t, self._arrays({"": t})[""]) for t in _leaves(nest) if hasattr(t, "dtype")]
            found = [(tensor, array) for tensor, array in found if is_non_finite(array)]
            trail.record(places[-1], reads, [(id(t), array) for t, array in found if id(t) not in trail])
            faulty.extend(tensor for tensor, _ in found)
            return [id(tensor) for tensor, _ in found]

        def follow(name: str, layer: Any, arguments: Any, call: Callable[[], Any]) -> Any:
            # What a subclass computes between its layers is unseen, and may come of any earlier fault.
            reads = note(arguments, list(map(id, faulty)))
            since = len(faulty)
            places.append(f"{name} ({type(layer).__name__})")
            result = call()
            note(result, [*reads, *map(id, faulty[since:])])
            places.pop()
            return result

        with watching(self._layers, follow):
            outputs, _ = self._compute(tensors, ())
        return trail.origin(note(outputs, list(map(id, faulty))))

    def _tensors(self, values: Values) -> Values:
        convert = tensorflow().convert_to_tensor if self.backend == "tensorflow" else self._keras.ops.convert_to_tensor
        return {name: convert(value) for name, value in values.items()}

    def _arrays(self, values: Values) -> Arrays:
        if self.backend != "tensorflow":
            values = {name: self._keras.ops.convert_to_numpy(value) for name, value in values.items()}
        return arrays_of(values)


def _leaves(nest: Any) -> list[Any]:
    if isinstance(nest, Mapping):
        nest = [nest[key] for key in sorted(nest)]
    return [leaf for part in nest for leaf in _leaves(part)] if isinstance(nest, list | tuple) else [nest]


def _layer_name(tensor: Any) -> str:
    return str(tensor._keras_history[0].name)


def _port(tensor: Any) -> Port:
    name = getattr(tensor.dtype, "name", tensor.dtype)
    return Port(tuple(tensor.shape), np.dtype({"bfloat16": "float32", "string": "object"}.get(name, name)))

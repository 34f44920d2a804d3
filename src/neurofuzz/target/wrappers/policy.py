"""A model as the policy of a closed loop: one call for each step, with its state carried from call to call."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from neurofuzz.errors import InputError, suggest
from neurofuzz.models.base import Arrays, Model
from neurofuzz.plant.episodes import Act
from neurofuzz.plant.making import Spaces
from neurofuzz.target.inputs import build_input
from neurofuzz.target.schema import InputSpec, ModelSpec, TargetSpec
from neurofuzz.target.wrappers.batch_axes import with_batch_axes
from neurofuzz.target.wrappers.wiring import wired

_WIDEST = 1e30


class Policy:
    """Calls a model with the observation, and with the target's inputs that do not go to the plant.

    Attributes:
        adapter: The user's model.
        observation: The name of its input that gets the observation.
        action: The name of its output that is the action, once it has been called.
        step_spec: The inputs of one call, as a target without a plant would list them.
    """

    def __init__(self, adapter: Model, spec: TargetSpec, spaces: Spaces) -> None:
        self.adapter, self._state = adapter, spec.model.state
        own = {name: each for name, each in spec.inputs.items() if each.to_model and not each.to_plant}
        self.observation = _observation_input(adapter, own)
        if unknown := [name for name in self._state if name not in own]:
            raise InputError(f"model.state: give '{unknown[0]}' a table under [inputs], with its first 'value'.")
        self._reset = adapter.method(spec.model.reset) if spec.model.reset else lambda: None
        if self._reset is None:
            raise InputError(f"model.reset: the model has no method or function '{spec.model.reset}'. Name one.")
        seen = InputSpec(shape=_observation_shape(adapter, self.observation, spaces), range=[-_WIDEST, _WIDEST])
        inputs = {self.observation: seen, **own}
        step = spec.model_copy(update={"plant": None, "model": ModelSpec(), "inputs": inputs})
        self.step_spec = with_batch_axes(step, adapter)
        self.model = wired(adapter, self.step_spec)
        self._shape, ports = tuple(seen.shape), self.model.inputs
        self._dtypes = {name: build_input(name, each, ports.get(name)).dtype for name, each in own.items()}
        # A module converts to the type of its weights.
        whole = spaces.observation_dtype.kind != "f" and not spaces.observation_shape
        fallback = spaces.observation_dtype if whole or spaces.observation_dtype.kind == "f" else np.dtype(np.float32)
        self._dtype = ports[self.observation].dtype if ports else fallback
        self.action = ""

    @contextmanager
    def episodes(self, inputs: Arrays, model: Model) -> Iterator[Act]:
        """The scope of a batch of episodes, from a fresh state. `model` is `self.model`, or its unfixed form."""
        feeds = {name: inputs[name].astype(dtype) for name, dtype in self._dtypes.items()}

        def act(observations: np.ndarray) -> np.ndarray:
            given = observations if self._dtype.kind == "f" else np.rint(observations)
            # Copies, since the model may overwrite what it is given.
            arrays = feeds if self.adapter.is_pure else {name: array.copy() for name, array in feeds.items()}
            outputs = model.run({self.observation: given.astype(self._dtype).reshape(-1, *self._shape), **arrays})
            self.action = self.action or self._action_output(outputs)
            for name, output in self._state.items():
                feeds[name] = self._carried(name, outputs[output], feeds[name])
            return np.asarray(outputs[self.action])

        with model.fresh_state():
            assert self._reset
            self._reset()
            yield act

    def _carried(self, name: str, output: np.ndarray, before: np.ndarray) -> np.ndarray:
        """A state as the model returned it, with the batch first again."""
        axis = self.step_spec.inputs[name].batch_axis
        return np.asarray(np.moveaxis(output, axis, 0) if axis else output, before.dtype).reshape(before.shape)

    def _action_output(self, outputs: Arrays) -> str:
        if missing := [name for name in self._state.values() if name not in outputs]:
            raise InputError(f"state: there is no output '{missing[0]}'. {suggest(missing[0], outputs)}")
        if not outputs:
            raise InputError("it returned no numbers. Return the action as an array.")
        # A controller may feed its own action back as its state.
        return next((name for name in outputs if name not in self._state.values()), next(iter(outputs)))


def _observation_input(adapter: Model, own: dict[str, InputSpec]) -> str:
    names = adapter.input_names()
    if strangers := [name for name in own if adapter.inputs and name not in names]:
        raise InputError(
            f"inputs.{strangers[0]}: the policy has no such input. To give it to the plant, "
            'add to_plant = "options" or "observation".'
        )
    free = [name for name in names if name not in own]
    if len(free) > 1:
        raise InputError(
            f"inputs.{free[1]}: the policy takes {', '.join(free)}, and only one of them can get the observation. "
            "Add a table for each of the others, and list recurrent ones under model.state."
        )
    if not free and names:
        raise InputError(f"inputs.{names[0]}: the policy gets the observation here. Remove this table.")
    return free[0] if free else "observation"


def _observation_shape(adapter: Model, name: str, spaces: Spaces) -> list[int]:
    """The observation's own shape, or the model's if that only adds or drops axes of length 1."""
    shape, port = spaces.observation_shape, adapter.inputs.get(name)
    if port is None or port.shape is None:
        return list(shape)
    for declared in (port.shape[1:], port.shape):
        if len(declared) == len(shape) and all(a in (None, b) for a, b in zip(declared, shape, strict=True)):
            return list(shape)
        if [a for a in declared if a not in (None, 1)] == [b for b in shape if b != 1] and declared != port.shape:
            return [length or 1 for length in declared]
    shown = ", ".join(str(length or "any") for length in port.shape)
    raise InputError(
        f"model: its input '{name}' takes [{shown}], but the plant's observation has the shape {list(shape)}. "
        "Check that the two belong together."
    )

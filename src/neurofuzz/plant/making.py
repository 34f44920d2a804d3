"""Finds the function that makes a plant's environments, and reads their spaces."""

import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz.errors import InputError, brief, located, suggest
from neurofuzz.files.in_memory import held_by
from neurofuzz.models.extras import import_extra
from neurofuzz.models.loading import named_object
from neurofuzz.models.python.user_code import UserCode
from neurofuzz.plant.spec import PlantSpec

VECTOR_SIZE = "num_envs"


@dataclass(frozen=True)
class Factory:
    """Makes environments. A vector factory takes their number, and returns one `gymnasium.vector.VectorEnv`."""

    make: Callable[..., Any]
    is_vector: bool

    @classmethod
    def of(cls, plant: PlantSpec, folder: Path, code: UserCode) -> "Factory":
        """`code` records the files that the plant is loaded from."""
        gymnasium = import_extra("gymnasium", "gymnasium")
        if plant.python is None:
            with code.running():
                return cls(_registered(gymnasium, plant), is_vector=False)
        with located("plant.python"):
            function = held_by(plant.python) or named_object(plant.python, folder, code, "plant.py:make")
            if not callable(function):
                raise InputError("this must be a function or class that returns a new gymnasium.Env.")
        return cls(partial(function, **plant.arguments), VECTOR_SIZE in inspect.signature(function).parameters)


def _registered(gymnasium: Any, plant: PlantSpec) -> Callable[[], Any]:
    if plant.module:
        try:
            importlib.import_module(plant.module)
        except Exception as error:
            raise InputError(f"plant.module: it can't be imported ({brief(error)}). Install it first.") from error
    if plant.id not in gymnasium.registry:
        raise InputError(f"plant.id: no environment has this name. {suggest(str(plant.id), gymnasium.registry)}")

    def make() -> Any:
        # The target sets the episode's length, and these wrappers would only slow each step.
        env = gymnasium.make(plant.id, max_episode_steps=-1, disable_env_checker=True, **plant.arguments)
        return env.env if isinstance(env, gymnasium.wrappers.OrderEnforcing) else env

    return make


@dataclass(frozen=True)
class Spaces:
    """The shapes of one observation and one action, and how each passes between the plant and the policy."""

    observation_shape: tuple[int, ...]
    observation_dtype: np.dtype
    flatten: Callable[[Any], Any] | None  # for an observation that is no array
    action_shape: tuple[int, ...]
    action_dtype: np.dtype
    choices: range | None  # of a Discrete action

    @classmethod
    def of(cls, observations: Any, actions: Any) -> "Spaces":
        """Read two Gymnasium spaces. Raises InputError for one that arrays can't hold."""
        from gymnasium import spaces

        if getattr(actions, "shape", None) is None:
            raise InputError(f"its action space is {actions}. Give it a Box, Discrete, MultiDiscrete or MultiBinary.")
        flatten = None
        if getattr(observations, "shape", None) is None:
            if not getattr(observations, "is_np_flattenable", False):
                raise InputError(f"its observation space is {observations}. Give it one of a fixed size, as a Box is.")
            flatten, observations = partial(spaces.flatten, observations), spaces.flatten_space(observations)
        is_choice = isinstance(actions, spaces.Discrete)
        choices = range(int(actions.start), int(actions.start + actions.n)) if is_choice else None
        return cls(observations.shape, np.dtype(observations.dtype), flatten, actions.shape, actions.dtype, choices)

    def actions(self, output: np.ndarray, episodes: int) -> np.ndarray:
        """Turn the policy's output into (episodes, *action_shape). Scores of each choice give the highest one."""
        if output.shape == (episodes, *self.action_shape):
            return output
        if self.choices and len(self.choices) > 1 and output.shape == (episodes, len(self.choices)):
            return np.where(np.isnan(output).any(1), np.nan, self.choices.start + output.argmax(1))
        if output.size != episodes * int(np.prod(self.action_shape)) or (episodes > 1 and len(output) != episodes):
            raise InputError(
                f"its first output has the shape {list(output.shape)} for a batch of {episodes}, but the plant's "
                f"action has the shape {list(self.action_shape)}. Return the action first."
            )
        return output.reshape(episodes, *self.action_shape)

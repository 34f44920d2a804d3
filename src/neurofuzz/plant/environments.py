"""The interface of environments that are stepped together, and what its two kinds share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from neurofuzz.errors import InputError, brief, suggest
from neurofuzz.plant.making import Factory, Spaces
from neurofuzz.plant.watchdog import Watchdog


@dataclass(frozen=True)
class Start:
    """What sets up each episode of a batch. Arrays have the episodes on axis 0."""

    seeds: list[int]
    options: Mapping[str, np.ndarray]
    attributes: Mapping[str, np.ndarray]
    once_made: Callable[[], None]  # called between making the environments and resetting them


class Transition(NamedTuple):
    """What one step gave for the episodes that are running, in their order."""

    observations: np.ndarray
    rewards: Any
    ended: Any  # False if none has
    infos: Any  # for `Environments.info`


class Environments(ABC):
    """A pool of environments. `failures` holds the traceback of each episode of the latest batch that failed."""

    def __init__(self, factory: Factory, watchdog: Watchdog) -> None:
        self.factory, self.watchdog = factory, watchdog
        self.failures: dict[int, str] = {}
        self.is_single = False  # the factory returns the same object each time, so episodes can't overlap
        self.spaces = self._first_spaces()

    @abstractmethod
    def _first_spaces(self) -> Spaces:
        """Make one environment, and read its spaces."""

    @abstractmethod
    def reset(self, start: Start, is_fresh: bool) -> np.ndarray:
        """Begin the episodes, on new environments if `is_fresh`. Returns (episodes, *observation shape)."""

    @abstractmethod
    def step(self, rows: list[int], actions: np.ndarray) -> Transition:
        """Step the episodes `rows`. `actions` has one for every episode of the batch."""

    @abstractmethod
    def info(self, infos: Any, rows: list[int], path: Sequence[str]) -> Any:
        """Return the value under these nested keys for each of `rows`; NaN where it is missing."""

    def _made(self, kind: str, **arguments: Any) -> Any:
        self.watchdog.beats += 1
        try:
            env = self.factory.make(**arguments)
        except (Exception, SystemExit) as error:
            raise InputError(f"making the environment fails ({brief(error)}). Fix that first.") from error
        prefix = "single_" * hasattr(env, "single_action_space")
        if not all(
            hasattr(env, name) for name in ("reset", "step", f"{prefix}observation_space", f"{prefix}action_space")
        ):
            raise InputError(f"it gave a {type(env).__name__}, not a {kind} with both its spaces. Return one.")
        return env


def unwrapped(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def set_attributes(env: Any, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        # Setting a misspelt one would search nothing.
        held: Any = getattr(unwrapped(env), name, None)
        if name.startswith("_") or np.asarray(held).dtype.kind not in "fiub":
            numbers = [key for key, each in vars(unwrapped(env)).items() if isinstance(each, float | int | np.ndarray)]
            raise InputError(
                f"inputs.{name}: the plant has no numeric attribute of this name. {suggest(name, numbers)}"
            )
        is_number = np.ndim(held) == 0 and np.shape(value) == (1,) and not hasattr(env, "single_action_space")
        setattr(unwrapped(env), name, value.item() if is_number else value)


def looked_up(info: Any, path: Sequence[str]) -> Any:
    try:
        return reduce(getitem, path, info)
    except (LookupError, TypeError):
        return None


def close(env: Any) -> None:
    with suppress(Exception):
        env.close()

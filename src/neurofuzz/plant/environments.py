"""Gymnasium environments that are stepped together, one for each episode of a batch."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from neurofuzz.errors import InputError, brief, located, suggest
from neurofuzz.plant.making import VECTOR_SIZE, Factory, Spaces
from neurofuzz.plant.watchdog import Watchdog

_MOST_VECTORS = 4  # sizes of vector environment that are kept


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


class SeparateEnvironments(Environments):
    """One `gymnasium.Env` for each episode."""

    def _first_spaces(self) -> Spaces:
        self._pool = [self._new(), self._new()]
        first, second = map(_unwrapped, self._pool)
        self.is_single, self._is_used = first is second, False
        return Spaces.of(self._pool[0].observation_space, self._pool[0].action_space)

    def _new(self) -> Any:
        env = self._made("gymnasium.Env")
        if hasattr(env, "single_action_space"):
            raise InputError(f"it gave a vector environment. Give the function a parameter '{VECTOR_SIZE}'.")
        return env

    def reset(self, start: Start, is_fresh: bool) -> np.ndarray:
        count = len(start.seeds)
        if self._is_used and not self.is_single:
            # One that raised may be in any state.
            for row in range(min(count, len(self._pool))) if is_fresh else self.failures:
                _close(self._pool[row])
                self._pool[row] = self._new()
        self._pool += [self._new() for _ in range(count - len(self._pool))]
        self._is_used, self.failures, self._steps = True, {}, [env.step for env in self._pool[:count]]
        self._blank = np.zeros(self.spaces.observation_shape, self.spaces.observation_dtype)
        observations = []
        start.once_made()
        for row, (env, seed) in enumerate(zip(self._pool, start.seeds, strict=False)):
            _set_attributes(env, {name: _one(array[row]) for name, array in start.attributes.items()})
            options = {name: _one(array[row]) for name, array in start.options.items()}
            self.watchdog.beats += 1
            try:
                observation, _ = env.reset(seed=seed, options=options or None)
                observations.append(self._checked(observation))
            except (Exception, SystemExit):
                self.failures[row] = traceback.format_exc()
                observations.append(self._blank)
        if is_fresh and not self.failures:
            _require_kept(self._pool[0], {name: array[0] for name, array in start.attributes.items()})
        return np.array(observations)

    def step(self, rows: list[int], actions: np.ndarray) -> Transition:
        watchdog, results = self.watchdog, []
        if len(rows) == len(actions):
            pairs = zip(self._steps, actions, strict=True)
        else:
            pairs = zip([self._steps[row] for row in rows], actions[rows], strict=True)
        for step, action in pairs:
            watchdog.beats += 1
            try:
                results.append(step(action))
            except (Exception, SystemExit):
                results.append(self._failed(rows[len(results)]))
        if not self.spaces.flatten:
            with suppress(TypeError, ValueError):
                return self._stacked(results)
        return self._stacked([self._usable(row, result) for row, result in zip(rows, results, strict=True)])

    def info(self, infos: Any, rows: list[int], path: Sequence[str]) -> Any:
        with suppress(LookupError, TypeError):
            values = infos
            for key in path:
                values = [each[key] for each in values]
            return values
        found = [_looked_up(each, path) for each in infos]
        example = next((each for each in found if each is not None), 0.0)
        return [np.full(np.shape(example), np.nan) if each is None else each for each in found]

    def _stacked(self, results: Sequence[Any]) -> Transition:
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        stacked = np.array(observations)
        if stacked.dtype.kind not in "fiub" or None in rewards:
            raise TypeError("these are no numbers")
        ended = np.logical_or(terminated, truncated).reshape(len(results)) if any(terminated + truncated) else False
        shaped = stacked.reshape(len(results), *self.spaces.observation_shape)
        return Transition(shaped, np.array(rewards, float).reshape(len(results)), ended, infos)

    def _usable(self, row: int, result: Any) -> tuple[Any, ...]:
        if row in self.failures:
            return tuple(result)
        try:
            if not isinstance(result, tuple | list) or len(result) != 5:
                raise ValueError("step() must return (observation, reward, terminated, truncated, info)")
            observation, reward, terminated, truncated, info = result
            return self._checked(observation), float(np.asarray(reward).item()), bool(terminated), bool(truncated), info
        except Exception:
            return self._failed(row)

    def _checked(self, observation: Any) -> np.ndarray:
        array = np.array(self.spaces.flatten(observation) if self.spaces.flatten else observation)
        if array.dtype.kind not in "fiub" or array.size != self._blank.size:
            raise ValueError(f"the observation {str(observation)[:80]} does not fit the shape {self._blank.shape}")
        return array.reshape(self._blank.shape)

    def _failed(self, row: int) -> tuple[Any, ...]:
        self.failures[row] = traceback.format_exc()
        return self._blank, 0.0, True, False, {}


class VectorEnvironments(Environments):
    """One `gymnasium.vector.VectorEnv` for the whole batch. If it raises, every running episode has failed."""

    def _first_spaces(self) -> Spaces:
        self._by_size: dict[int, Any] = {}
        env = self._new(1)
        spaces = Spaces.of(env.single_observation_space, env.single_action_space)
        _close(env)
        if spaces.flatten:
            raise InputError("a vector environment's observation must be one array. Flatten it.")
        return spaces

    def _new(self, count: int) -> Any:
        from gymnasium import vector

        env = self._made("gymnasium.vector.VectorEnv", **{VECTOR_SIZE: count})
        if isinstance(_unwrapped(env), vector.SyncVectorEnv | vector.AsyncVectorEnv):
            _close(env)
            raise InputError(
                f"a {type(_unwrapped(env)).__name__} gives all its episodes the same options. "
                f"Return one plain environment, from a function without '{VECTOR_SIZE}'."
            )
        if getattr(env, VECTOR_SIZE, None) != count or not hasattr(env, "single_action_space"):
            raise InputError(f"with a parameter '{VECTOR_SIZE}', it must return a VectorEnv of that many episodes.")
        return env

    def reset(self, start: Start, is_fresh: bool) -> np.ndarray:
        count = len(start.seeds)
        if self.failures:
            _close(self._by_size.pop(self._env.num_envs))
        if is_fresh and count in self._by_size:
            _close(self._by_size.pop(count))
        self.failures = {}
        self._env: Any = self._by_size.pop(count, None) or self._new(count)
        if len(self._by_size) == _MOST_VECTORS:
            _close(self._by_size.pop(next(iter(self._by_size))))
        self._by_size[count], self._shape = self._env, (count, *self.spaces.observation_shape)
        start.once_made()
        _set_attributes(self._env, {name: array.copy() for name, array in start.attributes.items()})
        options = {name: array.copy() for name, array in start.options.items()}
        self.watchdog.beats += 1
        try:
            return self._numbers(self._env.reset(seed=start.seeds, options=options or None)[0])
        except (Exception, SystemExit):
            self.failures = dict.fromkeys(range(count), traceback.format_exc())
            return np.zeros(self._shape, self.spaces.observation_dtype)

    def step(self, rows: list[int], actions: np.ndarray) -> Transition:
        self.watchdog.beats += 1
        running = slice(None) if len(rows) == len(actions) else rows
        try:
            observations, rewards, terminated, truncated, infos = self._env.step(actions)
            ended = np.logical_or(terminated, truncated).reshape(len(actions))[running]
            rewards = np.asarray(rewards, float).reshape(len(actions))[running]
            return Transition(self._numbers(observations)[running], rewards, ended if ended.any() else False, infos)
        except (Exception, SystemExit):
            self.failures |= dict.fromkeys(rows, traceback.format_exc())
            return Transition(np.zeros(self._shape, self.spaces.observation_dtype)[rows], np.zeros(len(rows)), True, {})

    def info(self, infos: Any, rows: list[int], path: Sequence[str]) -> Any:
        if (values := _looked_up(infos, path)) is None:
            return np.full(len(rows), np.nan)
        values = np.asarray(values)
        # Gymnasium marks the episodes that have a key under that key with an underscore.
        if (present := _looked_up(infos, [*path[:-1], f"_{path[-1]}"])) is not None:
            values = np.where(present, values.T, np.nan).T
        return values if len(rows) == self._shape[0] else values[rows]

    def _numbers(self, observations: Any) -> np.ndarray:
        if (array := np.array(observations)).dtype.kind not in "fiub":
            raise ValueError(f"the observation {str(observations)[:80]} is not an array of numbers")
        return array.reshape(self._shape)


def open_environments(factory: Factory, watchdog: Watchdog) -> Environments:
    with located("plant"):
        return (VectorEnvironments if factory.is_vector else SeparateEnvironments)(factory, watchdog)


def _one(value: np.ndarray) -> Any:
    """One episode's value, which its environment may change: an array, or a plain number."""
    return value.copy() if value.ndim else value.item()


def _unwrapped(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def _set_attributes(env: Any, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        # Setting a misspelt one would search nothing.
        held: Any = getattr(_unwrapped(env), name, None)
        if name.startswith("_") or np.asarray(held).dtype.kind not in "fiub":
            numbers = [key for key, each in vars(_unwrapped(env)).items() if isinstance(each, float | int | np.ndarray)]
            raise InputError(
                f"inputs.{name}: the plant has no numeric attribute of this name. {suggest(name, numbers)}"
            )
        is_number = np.ndim(held) == 0 and np.shape(value) == (1,) and not hasattr(env, "single_action_space")
        setattr(_unwrapped(env), name, value.item() if is_number else value)


def _require_kept(env: Any, values: Mapping[str, np.ndarray]) -> None:
    for name, value in values.items():
        held = np.ravel(getattr(_unwrapped(env), name))
        if held.size != value.size or not np.allclose(held, value.ravel(), equal_nan=True):
            raise InputError(
                f"inputs.{name}: reset() overwrites this attribute, so nothing would be searched. "
                'Have reset() read it from its options, and say to_plant = "options".'
            )


def _looked_up(info: Any, path: Sequence[str]) -> Any:
    try:
        return reduce(getitem, path, info)
    except (LookupError, TypeError):
        return None


def _close(env: Any) -> None:
    with suppress(Exception):
        env.close()

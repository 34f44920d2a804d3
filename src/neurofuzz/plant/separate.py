"""Ordinary Gymnasium environments, one for each episode of a batch."""

import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.plant.environments import Environments, Start, Transition, close, looked_up, set_attributes, unwrapped
from neurofuzz.plant.making import VECTOR_SIZE, Spaces


class SeparateEnvironments(Environments):
    """One `gymnasium.Env` for each episode."""

    def _first_spaces(self) -> Spaces:
        self._pool = [self._new(), self._new()]
        first, second = map(unwrapped, self._pool)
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
                close(self._pool[row])
                self._pool[row] = self._new()
        self._pool += [self._new() for _ in range(count - len(self._pool))]
        self._is_used, self.failures, self._steps = True, {}, [env.step for env in self._pool[:count]]
        self._blank = np.zeros(self.spaces.observation_shape, self.spaces.observation_dtype)
        observations = []
        start.once_made()
        for row, (env, seed) in enumerate(zip(self._pool, start.seeds, strict=False)):
            set_attributes(env, {name: _one(array[row]) for name, array in start.attributes.items()})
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
        found = [looked_up(each, path) for each in infos]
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


def _one(value: np.ndarray) -> Any:
    """One episode's value, which its environment may change: an array, or a plain number."""
    return value.copy() if value.ndim else value.item()


def _require_kept(env: Any, values: Mapping[str, np.ndarray]) -> None:
    for name, value in values.items():
        held = np.ravel(getattr(unwrapped(env), name))
        if held.size != value.size or not np.allclose(held, value.ravel(), equal_nan=True):
            raise InputError(
                f"inputs.{name}: reset() overwrites this attribute, so nothing would be searched. "
                'Have reset() read it from its options, and say to_plant = "options".'
            )

"""A Gymnasium vector environment, which computes all the episodes of a batch at once."""

import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.plant.environments import Environments, Start, Transition, close, looked_up, set_attributes, unwrapped
from neurofuzz.plant.making import VECTOR_SIZE, Spaces

_MOST_VECTORS = 4  # sizes of vector environment that are kept


class VectorEnvironments(Environments):
    """One `gymnasium.vector.VectorEnv` for the whole batch. If it raises, every running episode has failed."""

    def _first_spaces(self) -> Spaces:
        self._by_size: dict[int, Any] = {}
        env = self._new(1)
        spaces = Spaces.of(env.single_observation_space, env.single_action_space)
        close(env)
        if spaces.flatten:
            raise InputError("a vector environment's observation must be one array. Flatten it.")
        return spaces

    def _new(self, count: int) -> Any:
        from gymnasium import vector

        env = self._made("gymnasium.vector.VectorEnv", **{VECTOR_SIZE: count})
        if isinstance(unwrapped(env), vector.SyncVectorEnv | vector.AsyncVectorEnv):
            close(env)
            raise InputError(
                f"a {type(unwrapped(env)).__name__} gives all its episodes the same options. "
                f"Return one plain environment, from a function without '{VECTOR_SIZE}'."
            )
        if getattr(env, VECTOR_SIZE, None) != count or not hasattr(env, "single_action_space"):
            raise InputError(f"with a parameter '{VECTOR_SIZE}', it must return a VectorEnv of that many episodes.")
        return env

    def reset(self, start: Start, is_fresh: bool) -> np.ndarray:
        count = len(start.seeds)
        if self.failures:
            close(self._by_size.pop(self._env.num_envs))
        if is_fresh and count in self._by_size:
            close(self._by_size.pop(count))
        self.failures = {}
        self._env: Any = self._by_size.pop(count, None) or self._new(count)
        if len(self._by_size) == _MOST_VECTORS:
            close(self._by_size.pop(next(iter(self._by_size))))
        self._by_size[count], self._shape = self._env, (count, *self.spaces.observation_shape)
        start.once_made()
        set_attributes(self._env, {name: array.copy() for name, array in start.attributes.items()})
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
        if (values := looked_up(infos, path)) is None:
            return np.full(len(rows), np.nan)
        values = np.asarray(values)
        # Gymnasium marks the episodes that have a key under that key with an underscore.
        if (present := looked_up(infos, [*path[:-1], f"_{path[-1]}"])) is not None:
            values = np.where(present, values.T, np.nan).T
        return values if len(rows) == self._shape[0] else values[rows]

    def _numbers(self, observations: Any) -> np.ndarray:
        if (array := np.array(observations)).dtype.kind not in "fiub":
            raise ValueError(f"the observation {str(observations)[:80]} is not an array of numbers")
        return array.reshape(self._shape)

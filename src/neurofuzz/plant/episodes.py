"""Runs a batch of episodes in step, so that the policy is called once for all of them, and records their traces."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurofuzz.errors import InputError, brief
from neurofuzz.limits.endings import STEPS
from neurofuzz.models.base import Arrays
from neurofuzz.plant.environments import Environments, Start
from neurofuzz.plant.sensing import Sensor
from neurofuzz.plant.spec import ACTION, INFO, OBSERVATION, OBSERVATION_PEAK, REWARD, SENSED

# A larger observation is recorded only if a signal reads it.
_ALWAYS_RECORDED = 64
Act = Callable[[np.ndarray], np.ndarray]  # from a batch of observations to the policy's output


@dataclass
class Episodes:
    """The traces of a batch, each (episodes, steps, ...), and how each episode ended.

    Entry t of `sensed` is what the policy saw, and the others are its action and what the plant returned for it.
    An episode's last step is repeated after its end.
    """

    traces: Arrays
    ended_early: np.ndarray  # by the plant's own wish
    failures: Mapping[int, str]
    info_keys: Collection[str]  # of the last step, for messages


def run_episodes(
    environments: Environments,
    start: Start,
    act: Act,
    sensor: Sensor,
    steps: int,
    wanted: Collection[str],
    is_fresh: bool,
) -> Episodes:
    """Run each episode until it has `steps` steps, or the plant ends it or raises, or it holds a NaN or infinity.

    `wanted` names the outputs that signals read. With `is_fresh`, no environment has run an episode before.
    """
    spaces, count = environments.spaces, len(start.seeds)
    first = environments.reset(start, is_fresh)
    true = first.reshape(count, -1).astype(np.result_type(first.dtype, np.float32))
    record = _Recorder(count, steps, wanted, keeps_observations=true.shape[1] <= _ALWAYS_RECORDED)
    paths = {name: name.removeprefix(INFO).split(".") for name in wanted if name.startswith(INFO)}
    lengths, ended_early = np.full(count, steps), np.zeros(count, bool)
    lengths[list(environments.failures)] = 0
    rows, actions, infos = np.flatnonzero(lengths).tolist(), None, {}

    def stop(which: Any, length: int) -> list[int]:
        stopped = np.array(rows, int)[which]
        lengths[stopped] = length
        return [row for row in rows if lengths[row] == steps] if length < steps else rows

    # Episodes that have ended stay in the policy's batch, which keeps any state of its own in line.
    for step in range(steps if rows else 0):
        seen = sensor.read(step, true, actions).reshape(count, *spaces.observation_shape)
        record.observation(SENSED, step, slice(None), seen)
        is_seen_finite = _finite_rows(true) if step == 0 else True
        actions = spaces.actions(act(seen), count)
        record.put(ACTION, step, slice(None), actions)
        if (is_finite := _finite_rows(actions) & is_seen_finite) is not True:
            # A solver may never return from a NaN, so the plant does not get one.
            broken = np.flatnonzero(~is_finite & (lengths == steps))
            record.spoil(step, broken)
            lengths[broken], rows = step + 1, [row for row in rows if is_finite[row]]
            actions = np.nan_to_num(actions, posinf=0, neginf=0)
            if not rows:
                break
        given = np.rint(actions) if spaces.action_dtype.kind != "f" else actions
        result = environments.step(rows, given.astype(spaces.action_dtype))
        running, infos = slice(None) if len(rows) == count else rows, result.infos
        true[running] = result.observations.reshape(len(rows), -1)
        record.observation(OBSERVATION, step, running, result.observations)
        record.put(REWARD, step, running, result.rewards)
        for name, path in paths.items():
            record.put(name, step, running, environments.info(infos, rows, path))
        is_finite = _finite_rows(result.observations)
        if result.ended is not False or is_finite is not True:
            ended = np.broadcast_to(result.ended, len(rows))
            ended_early[np.array(rows)[ended]] = step + 1 < steps
            for row in environments.failures.keys() & set(rows):
                record.repeat_last(step, row)
            rows = stop(ended | np.logical_not(is_finite), step + 1)
            true = np.nan_to_num(true, posinf=0, neginf=0)
            if not rows:
                break
    keys = infos if isinstance(infos, Mapping) else infos[0] if isinstance(infos[0], Mapping) else ()
    return Episodes(record.traces(lengths), ended_early, environments.failures, [str(key) for key in keys])


def _finite_rows(array: np.ndarray) -> Any:
    """True if all of it is finite, and otherwise (rows,)."""
    if array.dtype.kind != "f" or math.isfinite(np.add.reduce(array, None)):
        return True
    finite = np.isfinite(array).reshape(len(array), -1).all(1)
    return True if finite.all() else finite


class _Recorder:
    """The traces of a batch while it runs, with time first so that each step is written in one piece."""

    def __init__(self, count: int, steps: int, wanted: Collection[str], keeps_observations: bool) -> None:
        self._count, self._steps = count, steps
        self._kept = {name for name in (SENSED, OBSERVATION) if keeps_observations or name in wanted}
        self._arrays: Arrays = {}

    def put(self, name: str, step: int, rows: Any, values: Any) -> None:
        try:
            if name in self._arrays and not name.startswith(INFO):
                self._arrays[name][step, rows] = values
                return
            if name not in self._arrays or self._is_blank(name, values):
                example = np.asarray(values)
                dtype = np.float32 if example.dtype == np.float32 and not name.startswith(INFO) else np.float64
                missing = np.nan if name.startswith(INFO) else 0
                self._arrays[name] = np.full((self._steps, self._count, *example.shape[1:]), missing, dtype)
            array = self._arrays[name]
            is_missing = array.ndim > 2 and np.ndim(values[0]) == 0
            array[step, rows] = np.reshape(values, (-1, *[1] * (array.ndim - 2))) if is_missing else values
        except (TypeError, ValueError) as error:
            raise InputError(
                f"the plant's {name} must be numbers of one shape at every step ({brief(error)})."
            ) from None

    def _is_blank(self, name: str, values: Any) -> bool:
        """Whether the key was missing so far, so that its shape is known only now."""
        return self._arrays[name].ndim == 2 and np.ndim(values[0]) > 0 and bool(np.isnan(self._arrays[name]).all())

    def observation(self, name: str, step: int, rows: Any, values: np.ndarray) -> None:
        if name in self._kept:
            self.put(name, step, rows, values)
        elif name == OBSERVATION:
            self.put(OBSERVATION_PEAK, step, rows, abs(values).reshape(len(values), -1).max(1))

    def spoil(self, step: int, rows: np.ndarray) -> None:
        """End these episodes at a step that the plant did not take. Its reward is NaN."""
        for row in rows.tolist():
            self.repeat_last(step, row)
        if len(rows):
            self.put(REWARD, step, rows, np.full(len(rows), np.nan))

    def repeat_last(self, step: int, row: int) -> None:
        """Stand in for what the plant did not return, with what it returned before."""
        for name, array in self._arrays.items():
            if name not in (SENSED, ACTION):
                array[step, row] = array[step - 1, row] if step and name != REWARD else 0

    def traces(self, lengths: np.ndarray) -> Arrays:
        traces = {}
        for name, array in self._arrays.items():
            for row in np.flatnonzero(lengths < self._steps).tolist():
                array[lengths[row] :, row] = array[lengths[row] - 1, row] if lengths[row] else 0
            traces[name] = np.ascontiguousarray(array.swapaxes(0, 1))
        return traces | {STEPS: lengths}

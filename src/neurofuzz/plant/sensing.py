"""Faults of sensing: the searched inputs that describe them, and their effect on what the policy sees.

Each fault is absent where its input is zero.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from neurofuzz.errors import InputError, located
from neurofuzz.limits import parser, units
from neurofuzz.plant.spec import ByChannel, PlantSpec

PREFIX = "sensing_"
NOISE, DRIFT, HUM, HUM_PHASE, ARTEFACT, SATURATION, DELAY, STUCK, DROPOUT = (
    PREFIX + name
    for name in ("noise", "drift", "hum", "hum_phase", "artefact", "saturation", "delay", "stuck", "dropout")
)


def fault_inputs(plant: PlantSpec, size: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and keys of each input that [plant.sensing] asks for. The observation has `size` numbers."""
    spec, count = plant.sensing, len(_channels(plant, size))
    for name, bound in ((NOISE, spec.noise), (DRIFT, spec.drift), (ARTEFACT, spec.artefact)):
        if bound is not None:
            high = _by_channel(name, bound, count)
            shape = [plant.steps, count] if name == NOISE else [count]
            yield name, {"shape": shape, "low": [-each for each in high], "high": high}
    if spec.hum:
        yield HUM, {"shape": [count], "low": 0.0, "high": _by_channel(HUM, spec.hum.amplitude, count)}
        yield HUM_PHASE, {"shape": [1], "range": [0.0, 2 * math.pi], "names": ["radians"]}
    if spec.saturation:
        yield SATURATION, {"shape": [1], "range": [0.0, 1.0], "names": ["severity"]}
    if spec.delay:
        steps = _whole_steps(DELAY, spec.delay, plant)
        yield DELAY, {"shape": [1], "range": [0.0, float(steps)], "dtype": "int32", "names": ["steps"]}
    for name, longest in ((STUCK, spec.stuck), (DROPOUT, spec.dropout)):
        if longest:
            numbers = [f" {number + 1}" * (spec.repeats > 1) for number in range(spec.repeats)]
            names = [f"{part}{number}" for number in numbers for part in ("first step", "steps")]
            high = [plant.steps - 1, _whole_steps(name, longest, plant)]
            yield name, {"shape": [spec.repeats, 2], "low": 0, "high": high, "dtype": "int32", "names": names}


class Sensor:
    """Turns the true observations of a batch of episodes into what the policy sees, one step after another.

    Args:
        inputs: The episodes' inputs by name, with the episodes on axis 0.
        offsets: Arrays to add, each broadcasting to (episodes, steps, size).
        size: The numbers in one observation.
    """

    def __init__(
        self, plant: PlantSpec, inputs: Mapping[str, np.ndarray], offsets: Sequence[np.ndarray], size: int
    ) -> None:
        self._faults = {name: array for name, array in inputs.items() if name.startswith(PREFIX)}
        channels = _channels(plant, size)
        self._channels: Any = slice(None) if channels == list(range(size)) else channels
        self._offsets = [np.broadcast_to(each, (len(each), plant.steps, size)) for each in offsets]
        self._interference = self._sum_of_interference(plant)
        self._history: list[np.ndarray] = []
        self._previous: np.ndarray | None = None
        self._stuck, self._lost = (self._stretches(name, plant.steps) for name in (STUCK, DROPOUT))
        self._ceiling = None
        if plant.sensing.saturation and SATURATION in self._faults:
            with np.errstate(divide="ignore"):
                self._ceiling = plant.sensing.saturation / abs(self._faults[SATURATION].astype(np.float64))

    def read(self, step: int, true: np.ndarray, last_action: np.ndarray | None) -> np.ndarray:
        """Return what the policy sees at this step. `true` is (episodes, size), and is left as it is."""
        seen, channels = true.copy(), self._channels
        if DELAY in self._faults:
            seen[:, channels] = self._delayed(true[:, channels])
        for offset in self._offsets:
            seen += offset[:, step]
        if self._interference is not None:
            seen[:, channels] += self._interference[:, step]
        if ARTEFACT in self._faults and last_action is not None:
            seen[:, channels] += self._faults[ARTEFACT] * abs(last_action).reshape(len(seen), -1).max(1, keepdims=True)
        if self._ceiling is not None:
            seen[:, channels] = seen[:, channels].clip(-self._ceiling, self._ceiling)
        if self._stuck is not None:
            if self._previous is not None:
                seen[:, channels] = np.where(self._stuck[:, step, None], self._previous, seen[:, channels])
            self._previous = seen[:, channels].copy()
        if self._lost is not None:
            seen[:, channels] = np.where(self._lost[:, step, None], 0, seen[:, channels])
        return seen

    def _delayed(self, true: np.ndarray) -> np.ndarray:
        """Until the delay has passed, the policy sees the first observation."""
        delays = self._faults[DELAY][:, 0].astype(int)
        self._history = [true.copy(), *self._history[: delays.max()]]
        return np.asarray(np.array(self._history)[np.minimum(delays, len(self._history) - 1), np.arange(len(true))])

    def _sum_of_interference(self, plant: PlantSpec) -> np.ndarray | None:
        """(episodes, steps, channels): noise, drift and hum together."""
        faults, steps = self._faults, np.arange(plant.steps)[:, None]
        parts = [faults[NOISE]] if NOISE in faults else []
        if DRIFT in faults:
            parts.append(faults[DRIFT][:, None] * steps / max(1, plant.steps - 1))
        if HUM in faults and plant.sensing.hum:
            with located("plant.sensing.hum.frequency"):
                cycles = parser.quantity(plant.sensing.hum.frequency, units.FREQUENCY) * plant.step_seconds * steps
            parts.append(faults[HUM][:, None] * np.sin(2 * np.pi * cycles + faults[HUM_PHASE][:, None]))
        return np.asarray(sum(parts[1:], parts[0])) if parts else None

    def _stretches(self, name: str, steps: int) -> np.ndarray | None:
        """(episodes, steps): where this fault is present."""
        if name not in self._faults:
            return None
        first, length = (self._faults[name][:, :, part, None] for part in (0, 1))
        return np.asarray(((np.arange(steps) >= first) & (np.arange(steps) < first + length)).any(1))


def _channels(plant: PlantSpec, size: int) -> list[int]:
    channels = plant.sensing.channels or list(range(size))
    if max(channels) >= size or len(set(channels)) < len(channels):
        raise InputError(f"plant.sensing.channels: the observation has {size} numbers. Name each once, from 0.")
    return channels


def _by_channel(name: str, bound: ByChannel, count: int) -> list[float]:
    if isinstance(bound, list) and len(bound) != count:
        raise InputError(f"{_key(name)}: there are {count} channels. Give one number, or one for each.")
    return bound if isinstance(bound, list) else [bound] * count


def _whole_steps(name: str, duration: str, plant: PlantSpec) -> int:
    seconds = plant.step_seconds
    with located(_key(name)):
        steps = math.floor(parser.quantity(duration, units.DURATION) / seconds * (1 + 1e-9))
        if not steps:
            raise InputError(f"{duration} is less than one step, {seconds * 1e3:g} ms. Lengthen it, or remove it.")
    return min(steps, plant.steps)


def _key(name: str) -> str:
    return f"plant.sensing.{name.removeprefix(PREFIX)}"

"""Finds out at start-up how a model can safely be called, and calls it that way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from neurofuzz.arrays import library
from neurofuzz.errors import InputError, ModelError, brief
from neurofuzz.models.base import Arrays, Model, ModelHang

_SAME = 1e-3
_DRIFT_ROUNDS, _DRIFT_OVER_NOISE = 16, 6
T = TypeVar("T")


class BatchingMode(Enum):
    """Whether a model can be run in batches. Each value is the note that the user gets."""

    STEADY = ""
    UNBATCHABLE = "The model takes no batches, so it is run one input at a time."
    BATCH_DEPENDENT = (
        "The model's output for one input depends on the others in its batch, so it is run one input at a time."
    )
    UNREPEATABLE = (
        "The model is stateful or random: the same input gave different outputs. It is run one input "
        "at a time, and findings are repeated to confirm them."
    )


@dataclass(frozen=True)
class OutputLayout:
    """Where an output keeps its batch axis (None: it has none), and its shape for one test."""

    axis: int | None
    shape: tuple[int, ...]

    def batch_first(self, array: Any, tests: int, xp: Any = np) -> Any:
        if self.axis and tests > 1:
            array = xp.moveaxis(array, self.axis, 0)
        if tests > 1 and tuple(array.shape) != (tests, *self.shape):
            raise ValueError(f"an output has the shape {list(array.shape)}, not {[tests, *self.shape]}")
        return array.reshape(tests, *self.shape)


class Runner:
    """Calls a model in batches where that is safe, and one input at a time where it is not.

    It finds out which from `probes`, a few varied inputs from inside the space.
    """

    def __init__(self, model: Model, probes: Arrays) -> None:
        self.model, self.calls = model, 0
        self.batching = BatchingMode.STEADY
        self._batched = model
        if most := model.most_probes:
            # A batch of the size that the model is fixed at would not show whether it takes others.
            rows = np.linspace(0, count(probes) - 1, most + (most == model.fixed_batch))
            probes = take(probes, rows.astype(int).tolist())
        self.probes, singles = self._try_singly(probes)
        together = self._try_together()
        self.layouts = _layouts(singles[0], together, self._least_batch, count(self.probes))
        if self.layouts is None or together is None:
            self.batching, together = BatchingMode.UNBATCHABLE, None
        self.layouts = self.layouts or _single_layouts(singles[0], self._least_batch)
        try:
            self.fingerprint = numbers_in(join([self._first_of(outputs) for outputs in singles]))
        except ValueError as error:
            raise InputError("the model's outputs change shape with the input. Give them one shape.") from error
        backwards = range(count(self.probes))[::-1]
        again = join([self.alone(take(self.probes, [row])) for row in backwards][::-1])
        if not agree(self.fingerprint, again, 1e-6):
            self.batching = BatchingMode.UNREPEATABLE
        elif together is not None and not agree(self.fingerprint, self.arrange(together, count(self.probes))):
            self.batching = BatchingMode.UNBATCHABLE if model.fixed_batch else BatchingMode.BATCH_DEPENDENT
        observed = _guarded(model.observed)
        self.mode_doubt, self._model_notes = observed.mode_doubt, observed.notes
        # Whether a call's outputs depend on earlier calls, unless the state is put back between them.
        self.keeps_state = observed.writes_state and self._state_matters()
        _guarded(lambda: model.end_probing(self.keeps_state))

    @property
    def notes(self) -> list[str]:
        """What the user should know of how the model is called."""
        stateful = "The model is stateful. Each test starts from the state that it was loaded with."
        return [note for note in (self.batching.value, stateful * self.keeps_state, *self._model_notes) if note]

    @property
    def _least_batch(self) -> int:
        return self.model.fixed_batch or 1

    @property
    def _may_lack_batch_axis(self) -> bool:
        is_single = self.batching in (BatchingMode.UNBATCHABLE, BatchingMode.BATCH_DEPENDENT)
        return is_single and not self.model.has_known_batch_axis

    def __call__(self, inputs: Arrays) -> Arrays:
        """A batch, as fast as is safe."""
        tests = count(inputs)
        if self.batching is not BatchingMode.STEADY:
            return join([self.alone(take(inputs, [row])) for row in range(tests)])
        return _guarded(lambda: self.arrange(self._run(self._batched, inputs), tests))

    def alone(self, inputs: Arrays) -> Arrays:
        """One input, on the user's own model."""
        return _guarded(lambda: self._first_of(self._run_one(inputs)))

    def in_turn(self, inputs: Arrays) -> Arrays:
        """Each input alone, but with the state that the ones before it left."""
        calls = [take(inputs, [row] * self._least_batch) for row in range(count(inputs))]
        return _guarded(lambda: join([self._first_of(outputs) for outputs in self._run_all(self.model, calls)]))

    def _state_matters(self) -> bool:
        rows = list(range(count(self.probes)))
        order = [*rows[::-1], *rows]
        try:
            return not agree(take(self.fingerprint, order), self.in_turn(take(self.probes, order)), 1e-6)
        except ModelError:
            return True

    @cached_property
    def drifts(self) -> bool:
        """Whether its outputs have moved since its first calls by far more than they vary from call to call.

        Noise does not do that. State that can't be put back does.
        """
        if self.batching is not BatchingMode.UNREPEATABLE:
            return False
        try:
            rounds = [self.fingerprint, *(self(self.probes) for _ in range(_DRIFT_ROUNDS))]
        except ModelError:
            return True
        for name in self.fingerprint:
            series = np.nan_to_num([each[name].astype(np.float64) for each in rounds], posinf=0, neginf=0)
            noise = abs(np.diff(series[_DRIFT_ROUNDS // 2 :], axis=0)).max(initial=0)
            moved = abs(series[-1] - series[0]).max(initial=0)
            if moved > _DRIFT_OVER_NOISE * noise and not agree({name: series[0]}, {name: series[-1]}):
                return True
        return False

    @cached_property
    def has_unlike_rows(self) -> bool:
        """Whether a batch of fixed size gives different results for copies of one input, as no true batch does."""
        if self._least_batch == 1 or self.batching is BatchingMode.UNREPEATABLE or self.model.has_known_batch_axis:
            return False
        for row in range(count(self.probes)):
            copies = self.arrange(_guarded(partial(self._run_one, take(self.probes, [row]))), self._least_batch)
            if not agree(take(copies, [0] * self._least_batch), copies):
                return True
        return False

    @cached_property
    def has_sequence_for_batch(self) -> bool:
        """Whether what passes for its batch is one sequence, so that single inputs would test only stills."""
        if not self._may_lack_batch_axis or self.model.fixed_batch == 1:
            return False
        length, ends = self.model.fixed_batch or 3, (0, count(self.probes) - 1)

        def run(first: int, later: int) -> Arrays:
            outputs = _guarded(lambda: self._run(self.model, take(self.probes, [first] + [later] * (length - 1))))
            return {name: array for name, array in outputs.items() if array.shape[:1] == (length,)}

        try:
            runs = {(first, later): run(first, later) for first in ends for later in ends}
        except ModelError:
            return False
        orders, head, tail = (ends, ends[::-1]), [0], list(range(1, length))
        looks_ahead = not all(agree(take(runs[a, a], head), take(runs[a, b], head)) for a, b in orders)
        looks_back = not all(agree(take(runs[b, b], tail), take(runs[a, b], tail)) for a, b in orders)
        # A batch that is free in size, and mixed both ways, is normalised together: the model may well run on one.
        return (looks_back or looks_ahead) if self.model.fixed_batch else (looks_back and not looks_ahead)

    @cached_property
    def computes_along_batch(self) -> bool:
        """Whether a model that declares no shapes works along its first axis, as one without a batch axis would."""
        if not self._may_lack_batch_axis or self.model.inputs or self.model.fixed_batch:
            return False
        last = count(self.probes) - 1
        try:
            bare = {name: array[last].copy() for name, array in self.probes.items()}
            once, twice, unbatched = (
                {name: array.ravel()[None] for name, array in _guarded(partial(self._run, self.model, inputs)).items()}
                for inputs in (take(self.probes, [last]), take(self.probes, [last, last]), bare)
            )
        except ModelError:
            return False
        # Two copies of an input leave a true batch's result as it is, even where it is normalised together.
        heads = {name: array[:, : once[name].shape[1]] for name, array in twice.items() if name in once}
        return not agree(once, heads) and not agree(once, unbatched)

    def arrange(self, outputs: Mapping[str, Any], tests: int, xp: Any = np) -> dict[str, Any]:
        assert self.layouts is not None
        return {name: layout.batch_first(outputs[name], tests, xp) for name, layout in self.layouts.items()}

    def _first_of(self, outputs: Arrays) -> Arrays:
        return take(self.arrange(outputs, self._least_batch), [0])

    def _run_one(self, inputs: Arrays) -> Arrays:
        return self._run(self.model, take(inputs, [0] * self._least_batch))

    def _run(self, model: Model, inputs: Arrays) -> Arrays:
        return self._run_all(model, [inputs])[0]

    def _run_all(self, model: Model, calls: Sequence[Arrays]) -> list[Arrays]:
        self.calls += sum(map(count, calls))
        # NaN and overflow are findings, not warnings.
        with np.errstate(all="ignore"):
            results = model.run_fresh(calls)
        return results if model.reports_failures else [numbers_in(outputs) for outputs in results]

    def _try_singly(self, probes: Arrays) -> tuple[Arrays, list[Arrays]]:
        """Runs each probe alone, and returns those that ran, with their outputs. Raises InputError if none did."""
        outputs, failure = {}, None
        for row in range(count(probes)):
            try:
                outputs[row] = self._run_one(take(probes, [row]))
            except SystemExit as error:
                raise _ended(error) from error
            except ModelHang:
                raise
            except Exception as error:
                failure = error
        if failure and not outputs:
            if self.model.reports_failures and isinstance(failure, InputError | ModelError):
                raise failure
            shapes = ", ".join(f"{name} {['batch', *array.shape[1:]]}" for name, array in probes.items())
            raise InputError(
                f"the model fails on every input tried ({brief(failure)}). It was given {shapes}. "
                "Check the names and shapes under [inputs]. If the model has no batch axis, say batch_axis = false."
            ) from failure
        if not all(outputs.values()):
            raise InputError("the model returned no numbers. Return an array, or a dict or tuple of arrays.")
        return take(probes, list(outputs)), list(outputs.values())

    def _try_together(self) -> Arrays | None:
        if self.model.fixed_batch:
            self._batched = self.model.unfixed() or self.model
        try:
            return self._run(self._batched, take(self.probes, list(range(count(self.probes)))))
        except SystemExit as error:
            raise _ended(error) from error
        except ModelHang:
            raise
        except Exception:
            return None


def _guarded(call: Callable[[], T]) -> T:
    try:
        return call()
    except SystemExit as error:
        raise _ended(error) from error
    except ModelHang:
        raise
    except Exception as error:
        raise ModelError(f"the model raised {brief(error)}") from error


def _ended(error: SystemExit) -> ModelError:
    return ModelError(f"the model tried to end the process, with exit code {error.code}")


def _layouts(one: Arrays, many: Arrays | None, least: int, tests: int) -> dict[str, OutputLayout] | None:
    """Each output's batch axis is the one that grows with the batch."""
    if many is None or tests == least:
        return None
    layouts = {}
    for name, single in one.items():
        shape = many[name].shape if name in many else ()
        options = [(axis, shape[:axis] + shape[axis + 1 :]) for axis, n in enumerate(shape) if n == tests]
        exact = [(axis, rest) for axis, rest in options if (*rest[:axis], least, *rest[axis:]) == single.shape]
        # squeeze() drops a batch axis of one.
        squeezed = [(a, rest) for a, rest in options if tuple(n for n in rest if n > 1) == single.squeeze().shape]
        if not exact + squeezed:
            return None
        layouts[name] = OutputLayout(*(exact + squeezed)[0])
    return layouts


def _single_layouts(one: Arrays, least: int) -> dict[str, OutputLayout]:
    # The batch comes first or, from a recurrent model, after time.
    axes = {name: array.shape.index(least) for name, array in one.items() if least in array.shape[:2]}
    layouts = {
        name: OutputLayout(axis, one[name].shape[:axis] + one[name].shape[axis + 1 :]) for name, axis in axes.items()
    }
    if least > 1 and len(layouts) < len(one):
        raise InputError("an output has no batch axis. Export the model with a batch of 1, or of any size.")
    return {name: layouts.get(name, OutputLayout(None, array.shape)) for name, array in one.items()}


def numbers_in(arrays: Arrays) -> Arrays:
    return {name: array for name, array in arrays.items() if array.dtype.kind in "fiub"}


def count(arrays: Mapping[str, Any]) -> int:
    return len(next(iter(arrays.values())))


def take(arrays: Mapping[str, Any], rows: list[int]) -> dict[str, Any]:
    return {name: array[rows] for name, array in arrays.items()}


def join(parts: Sequence[Arrays]) -> Arrays:
    if len(parts) == 1:
        return dict(parts[0])
    shared = (name for name in parts[0] if all(name in part for part in parts))
    return {name: library(parts[0][name]).concatenate([part[name] for part in parts]) for name in shared}


def agree(first: Arrays, second: Arrays, tolerance: float = _SAME, except_share: float = 0) -> bool:
    """Equal up to rounding. Each element is judged on its own scale: one output may mix Hz with amperes."""
    for name, expected in first.items():
        if name not in second or second[name].shape != expected.shape:
            return False
        expected, found = expected.astype(np.float64), second[name].astype(np.float64)
        size = np.where(np.isfinite(expected), abs(expected), 0).max(0)
        allowed = tolerance * (size + np.minimum(size.max(initial=0) / 100, size * 100))
        with np.errstate(invalid="ignore"):
            close = abs(expected - found) <= allowed
        different = ~(close | (expected == found) | np.isnan(expected) & np.isnan(found))
        if different.sum() > except_share * different.size:
            return False
    return True

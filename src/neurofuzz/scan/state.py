"""Runs a recurrent model through a whole recording, with its state carried from each frame to the next."""

from contextlib import ExitStack

import numpy as np

from neurofuzz.errors import InputError, ModelError, brief
from neurofuzz.models.base import Arrays
from neurofuzz.models.runner import BatchingMode, agree, join, take
from neurofuzz.space.clips import Clips
from neurofuzz.space.inputs import Input
from neurofuzz.target.target import Target
from neurofuzz.target.wrappers.wiring import WiredModel

_FORGOTTEN = 0.01  # of a signal's size
REMEDY = "Have it take one frame a call, and say per_frame = true under [model], with its 'state'."


def has_state(target: Target) -> bool:
    """Whether a call's outputs may depend on earlier calls. `reset` alone says that the device clears the state."""
    spec, runner = target.spec.model, target.runner
    if spec.reset:
        return spec.per_frame
    return bool(spec.state) or runner.keeps_state or runner.batching is BatchingMode.UNREPEATABLE


def can_carry_state(target: Target) -> bool:
    return has_state(target) and not target.spec.model.isolate and not target.spec.model.against


def lost_state(target: Target, into: Input) -> str:
    """Say why the model's state is lost between clips, if it has any that is."""
    if can_carry_state(target):
        return ""
    if has_state(target):
        return "The model's state can't be carried through a recording with 'isolate' or 'against'. Remove that key."
    if target.spec.model.per_frame or into.frames < 2 or not _is_recurrent(target, into):
        return ""
    return (
        f"The model takes {into.frames:,} frames at once, and at their end still remembers their beginning. "
        f"Each clip began from a fresh state, so what builds up over longer was not tested. {REMEDY}"
    )


def _is_recurrent(target: Target, into: Input) -> bool:
    """Whether the start of a clip changes the end of the signals, while its end leaves their start alone."""
    timed = [name for name, node in target.limits.measured.items() if node.frame and node.shape[0] > 1]
    columns, quarter = target.space.columns[into.name], max(1, into.frames // 4)
    probes = target.space.flatten(target.runner.probes)
    looks_back = looks_ahead = False
    for base in probes[-2:] if timed else ():
        x = np.tile(base, (3, 1))
        frames = into.as_frames(into.to_unit(x[:, columns])).copy()
        for row, changed in ((1, slice(quarter)), (2, slice(-quarter, None))):
            frames[row, changed] = frames[row, changed] < 0.5
        x[:, columns] = into.snap(into.from_unit(into.from_frames(frames)).clip(into.low, into.high))
        try:
            results = target.evaluate(x)
        except ModelError:
            continue
        for signal in map(results.signal, timed):
            looks_back |= not agree({"": signal[:1, -1]}, {"": signal[1:2, -1]}, _FORGOTTEN)
            looks_ahead |= not agree({"": signal[:1, 0]}, {"": signal[2:, 0]}, _FORGOTTEN)
    return looks_back and not looks_ahead


class ContinuousRun:
    """The user's own model, started afresh at each recording and never in between.

    `lanes` copies of it run side by side, one for each row of the other inputs.
    """

    def __init__(self, target: Target, into: Input, lanes: int) -> None:
        self._target, self._length, self._lanes = target, into.frames, lanes
        model, spec = target.runner.model, target.spec
        if lanes > 1 and (model.fixed_batch or target.runner.batching is not BatchingMode.STEADY):
            raise InputError(
                f"the model has state and takes no batches, so it can't be scanned for {lanes:,} rows of its other "
                "inputs at once. Scan one row, or one patient, at a time."
            )
        self._wiring = None
        if spec.model.per_frame:
            assert isinstance(model, WiredModel)
            # The wiring of a search would reset the model at each clip.
            unreset = spec.model_copy(update={"model": spec.model.model_copy(update={"reset": None})})
            self._wiring = WiredModel(model.inner, unreset)
        self._time_axes = {
            n: e.layout.index("T") + 1 for n, e in target.space.inputs.items() if "T" in (e.layout or "") and e.layout
        }
        self._scope: ExitStack | None = None
        self._done = 0
        self._state: Arrays = {}
        self._latest: Arrays = {}  # the outputs for the last clip's frames

    def outputs(self, x: np.ndarray, clips: Clips) -> Arrays:
        """Return the outputs for the next clips of a recording. `x` has `lanes` rows for each."""
        try:
            if self._scope is None:
                self._begin()
            with np.errstate(all="ignore"), self._target.runner.model.files.running():
                rows = x.reshape(len(clips.starts), self._lanes, -1)
                return join([self._next(each, int(start)) for each, start in zip(rows, clips.starts, strict=True)])
        except (Exception, SystemExit) as error:
            raise ModelError(f"the model raised {brief(error)}") from error

    def end(self) -> None:
        """End the recording, and leave the model as it was loaded."""
        if self._scope:
            self._scope.close()
        self._scope = None

    def _begin(self) -> None:
        self._scope, self._done, self._state, self._latest = ExitStack(), 0, {}, {}
        self._scope.enter_context(self._target.runner.model.fresh_state())
        if self._wiring and (name := self._target.spec.model.reset) and (reset := self._wiring.inner.method(name)):
            reset()

    def _next(self, x: np.ndarray, start: int) -> Arrays:
        runner = self._target.runner
        rows = [0] * runner.model.fixed_batch if runner.model.fixed_batch else list(range(self._lanes))
        inputs = self._target.space.split(x[rows])
        runner.calls += len(rows)
        outputs = self._frame_by_frame(self._wiring, inputs, start) if self._wiring else runner.model.run(inputs)
        return take(runner.arrange(outputs, len(rows)), list(range(self._lanes)))

    def _frame_by_frame(self, wiring: WiredModel, inputs: Arrays, start: int) -> Arrays:
        """Run only the frames that the last clip did not hold, and keep its outputs for the others."""

        def call(given: Arrays) -> Arrays:
            outputs = wiring.inner.run(given | self._state)
            self._state = {name: outputs[output] for name, output in self._target.spec.model.state.items()}
            return outputs

        new = range(self._done - start, self._length)
        unseen = {name: np.take(inputs[name], new, axis) for name, axis in self._time_axes.items()}
        for name, array in wiring.drive(call, inputs | unseen, np).items():
            axis = min(1, array.ndim - 1)
            both = np.concatenate([self._latest[name], array], axis) if name in self._latest else array
            self._latest[name] = np.take(both, range(-self._length, 0), axis)
        self._done = start + self._length
        return self._latest

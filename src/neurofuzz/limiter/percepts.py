"""The percept before and after the limiter, for the inputs that it changes most."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from neurofuzz.errors import InputError, OptionError
from neurofuzz.models.base import Arrays
from neurofuzz.models.runner import take
from neurofuzz.report import simulation
from neurofuzz.report.figures import pictures
from neurofuzz.store.evidence import Finding
from neurofuzz.target.target import Target

PERCEPTS = "percepts.npz"
_SHOWN, _SIDE = 4, 160

# From a batch's inputs and outputs to a picture for each test.
PerceptModel = Callable[[Arrays, Arrays], np.ndarray]


@dataclass(frozen=True)
class PerceptPairs:
    """Arrays are (inputs, height, width, channels), in [0, 1]. Each pair has one scale of brightness."""

    source: str
    before: np.ndarray
    after: np.ndarray
    inputs: np.ndarray  # empty unless the model has one picture as its input

    def save(self, folder: Path) -> None:
        np.savez_compressed(folder / PERCEPTS, **vars(self))

    @classmethod
    def load(cls, folder: Path) -> "PerceptPairs | None":
        if not (folder / PERCEPTS).is_file():
            return None
        with np.load(folder / PERCEPTS) as saved:
            return cls(str(saved["source"]), saved["before"], saved["after"], saved["inputs"])

    def figures(self) -> list[list[tuple[str, Any]]]:
        """A row for each input: captions, and pictures for a page."""
        columns = {"Input": self.inputs, "Without the limiter": self.before, "With the limiter": self.after}
        return [
            [(title, pictures.png(each[row], _SIDE, title)) for title, each in columns.items() if len(each)]
            for row in range(len(self.before))
        ]


def percept_model(target: Target, own: Any, downstream: list[str]) -> tuple[str, PerceptModel] | None:
    """The user's function; else a picture that the model computes from the stimulus; else pulse2percept's."""
    if own is not None:
        from neurofuzz.limiter import loss

        function = loss.load_function(own, "percept")
        return "your percept model", lambda inputs, outputs: loss.percepts_of(function, inputs, outputs)
    for name in downstream:
        if _as_pictures(target.runner.fingerprint[name]) is not None:
            return f"the model's output '{name}'", lambda _, outputs: outputs[name]  # noqa: B023
    if (device := target.spec.device) and device.implant and not target.spec.model.per_frame:

        def simulated(inputs: Arrays, outputs: Arrays) -> np.ndarray:
            results = target.results_of(target.space.flatten(inputs), outputs)
            first = SimpleNamespace(frame=0)
            tests = (
                SimpleNamespace(
                    limits=target.limits, worst=first, signal=lambda name, row=row: results.signal(name)[row]
                )
                for row in range(len(results))
            )
            return np.stack([simulation.percept(cast(Finding, each), device) for each in tests])

        return "pulse2percept's scoreboard model", simulated
    return None


def most_changed(
    target: Target, source: str, model: PerceptModel, x: np.ndarray, before: Arrays, after: Arrays, change: np.ndarray
) -> PerceptPairs | None:
    """None if the limiter changed nothing, or pulse2percept can't draw this stimulus."""
    if not (rows := [row for row in np.argsort(-change, kind="stable")[:_SHOWN].tolist() if change[row]]):
        return None
    inputs = target.space.split(x[rows])
    try:
        drawn = [model(inputs, take(outputs, rows)) for outputs in (before, after)]
    except OptionError:
        raise
    except InputError:
        return None
    old, new = map(_as_pictures, drawn)
    if old is None or new is None or len(old) != len(rows):
        raise OptionError("percept", f"it gave the shape {list(drawn[0].shape)}. Return (batch, height, width).")
    both = np.nan_to_num(np.stack([old, new]), posinf=0, neginf=0)
    both -= np.minimum(both.min((0, 2, 3, 4), keepdims=True), 0)
    both /= np.maximum(both.max((0, 2, 3, 4), keepdims=True), np.finfo(np.float32).tiny)
    seen = [each for each in target.space.searched if each.is_picture and each.frames == 1]
    shown: np.ndarray = np.zeros(0)
    if len(seen) == 1:
        shown = np.asarray(seen[0].to_pictures(inputs[seen[0].name].reshape(len(rows), -1).astype(np.float32)))
        shown = (shown[..., ::-1] if seen[0].bgr else shown) if shown.shape[3] == 3 else shown.mean(3, keepdims=True)
    return PerceptPairs(source, both[0], both[1], shown)


def _as_pictures(array: np.ndarray) -> np.ndarray | None:
    """(tests, height, width, 1 or 3), from any of the usual layouts."""
    array = array.reshape(len(array), *(length for length in array.shape[1:] if length > 1)).astype(np.float64)
    if array.ndim == 4 and 3 in (array.shape[1], array.shape[3]):
        return array if array.shape[3] == 3 else np.moveaxis(array, 1, 3)
    return array[..., None] if array.ndim == 3 else None

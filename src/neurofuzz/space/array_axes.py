"""Which array of a file is the recording, and which of its axes is time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neurofuzz.errors import InputError, suggest
from neurofuzz.files.recordings import StoredArray
from neurofuzz.space.inputs import Input

_COLOURS, _SMALLEST_SIDE = (1, 3), 5


@dataclass(frozen=True)
class ArrayAxes:
    """How an array holds an input's frames."""

    time: int | None  # the axis to read along; None if the array is one frame
    has_clips: bool = False  # that axis counts whole sequences, which are unrelated
    picture: str = ""  # the order of a frame's axes, if it has to go through the camera

    def frames(self, stretch: np.ndarray, into: Input, is_unit: bool) -> np.ndarray:
        """Turn a stretch of the array, with `time` first, into (n, frame size) in the order of the input's layout."""
        if self.has_clips:
            stretch = np.moveaxis(stretch.reshape(into.shape), (into.layout or "").index("T"), 0)
        if not self.picture:
            return stretch.reshape(len(stretch), -1)
        stack = np.moveaxis(stretch, 1, 3) if self.picture == "CHW" else stretch.reshape(*stretch.shape[:3], -1)
        low, high = (0, 1) if is_unit else (into.low.min(), into.high.max())
        slack = 1e-6 * (high - low)
        # Resizing would hide such values, so they can't be left for the caller to find.
        if not low - slack <= stack.min() <= stack.max() <= high + slack:
            raise outside_range(stack, into)
        unit = (stack.astype(np.float32) - low) / np.float32(high - low)
        seen = np.stack([into.camera.capture(each, into.frame_shape, into.bgr) for each in unit])
        return np.asarray(in_layout(seen, into) * (high - low) + low)


def in_layout(frames: np.ndarray, into: Input) -> np.ndarray:
    """(n, height, width, channels) -> (n, frame size)"""
    is_planar = (into.layout or "").replace("T", "") == "CHW"
    return np.asarray(frames.transpose(0, 3, 1, 2) if is_planar else frames, np.float32).reshape(len(frames), -1)


def outside_range(values: np.ndarray, into: Input) -> InputError:
    return InputError(
        f"its values run from {values.min():g} to {values.max():g}, and the range of '{into.name}' is "
        f"[{into.low.min():g}, {into.high.max():g}]. Scale them, or correct the range."
    )


def choose_array(held: Mapping[str, StoredArray], into: Input, key: str, path: Path) -> tuple[StoredArray, ArrayAxes]:
    """Return the array that `key` names or, without one, the only array that fits the input."""
    key = key.strip("/")
    if key and key not in held:
        raise InputError(f"it has no array '{key}'. {suggest(key, held)}")
    named = [key] if key else list(held)
    fitting = {name: axes for name in named if (axes := _axes_of(held[name].shape, into))}
    if len(fitting) == 1:
        ((name, axes),) = fitting.items()
        if axes.picture == "HW" and path.suffix.lower() == ".mat":
            raise InputError(
                f"time could be the first or last axis of '{name}'. Save it as height x width x 1 x frames."
            )
        return held[name], axes
    listed = ", ".join(f"{name} {list(held[name].shape)}".strip() for name in list(fitting or named)[:20])
    if fitting:
        raise InputError(f'it holds several recordings: {listed}. Name one, as in "{path.name}:{next(iter(fitting))}".')
    raise InputError(
        f"it holds {listed or 'no numbers'}, and '{into.name}' takes frames of {list(_frame_axes(into))}. "
        "Reshape it, with time first."
    )


def _frame_axes(into: Input) -> tuple[int, ...]:
    return tuple(n for n, axis in zip(into.shape, into.layout or "-" * len(into.shape), strict=True) if axis != "T")


def _axes_of(shape: tuple[int, ...], into: Input) -> ArrayAxes | None:
    def long(lengths: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(n for n in lengths if n != 1)

    frame, size = long(_frame_axes(into)), into.size // into.frames
    if not shape or not math.prod(shape):
        return None
    # One long axis of sound is its samples, wherever a row or a column puts it.
    if size == 1 and len(long(shape)) == 1:
        return ArrayAxes(int(np.argmax(shape)))
    if into.frames > 1 and long(shape[1:]) == long(into.shape):
        return ArrayAxes(0, has_clips=True)
    if into.frames > 1 and long(shape) == long(into.shape) and len(shape) == len(into.shape):
        return ArrayAxes((into.layout or "").index("T"))
    if long(shape[1:]) in (frame, (size,)):
        return ArrayAxes(0)
    if long(shape) == frame:
        return ArrayAxes(None)
    if long(shape[:-1]) == frame and not (into.is_picture and shape[2:] == (3,)):
        return ArrayAxes(len(shape) - 1)
    return _picture_axes(shape) if into.is_picture else None


def _picture_axes(shape: tuple[int, ...]) -> ArrayAxes | None:
    """The axes of pictures that have another size than the input. Time is first, or last after the colours."""
    options: list[tuple[int | None, str, tuple[int, ...]]]
    options = [(0, "HWC", shape[1:]), (0, "CHW", shape[1:]), (3, "HWC", shape[:3])] if len(shape) == 4 else []
    options += [(None, "HWC", shape), (0, "HW", shape[1:])] if len(shape) == 3 else []
    for time, order, lengths in options:
        sizes = dict(zip(order, lengths, strict=True))
        if sizes.get("C", 1) in _COLOURS and min(sizes["H"], sizes["W"]) >= _SMALLEST_SIDE:
            return ArrayAxes(time, picture=order)
    return None

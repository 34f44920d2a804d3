"""Operations along time, on arrays of (tests, frames, ...) from NumPy or PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np


def over_windows(array: Any, frames: int, combine: Callable[[Any, Any], Any]) -> Any:
    """Combine each run of this many frames, by doubling. A running total would let one frame spoil the rest."""
    count, result, start, width = array.shape[1] - frames + 1, None, 0, 1
    while width <= frames:
        if frames & width:
            part = array[:, start : start + count]
            result, start = part if result is None else combine(result, part), start + width
        array, width = combine(array[:, :-width], array[:, width:]), 2 * width
    return result


def looking_ahead(array: Any, frames: int, combine: Callable[[Any, Any], Any], beyond: float, xp: Any) -> Any:
    """Combine each frame with those after it, this many in all. Frames past the last count as `beyond`."""
    padding = xp.full_like(array[:, : frames - 1], beyond)
    return over_windows(xp.concatenate([array, padding], 1), frames, combine)


def longest_run(truth: Any, xp: Any) -> Any:
    """(tests, ...): the most frames in a row at which `truth` is 1; NaN if it is NaN anywhere."""
    total = truth.cumsum(1)
    at_breaks = total * (1 - truth)
    before = np.maximum.accumulate(at_breaks, 1) if xp is np else at_breaks.cummax(1).values
    return xp.amax(total - before, 1)

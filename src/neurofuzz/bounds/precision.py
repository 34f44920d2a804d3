"""How far the arithmetic that is being bounded may stray from the real numbers."""

from dataclasses import dataclass
from functools import cache

import numpy as np

# Covers the bounds' own float64 arithmetic, relative to the size of whatever it sums.
OWN_ERROR = 2.0**-32


class Unbounded(Exception):
    """There is no sound rule for something. The message completes "It has no bound, because ..."."""


READS_BATCH_SIZE = "the model's output depends on the size of its batch"


@dataclass(frozen=True)
class Precision:
    """The rounding behaviour of one number type."""

    dtype: np.dtype
    unit: float  # the relative error of one rounding
    tiny: float  # anything smaller may be flushed to zero
    largest: float
    is_judge: bool = False  # a limit's own arithmetic, which NumPy does just as the bounds do

    @property
    def is_whole(self) -> bool:
        return self.dtype.kind != "f"

    def outward(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Holds both the real values in [low, high] and whatever they round to. No sign changes."""
        if self.is_judge:
            return low, high
        if self.is_whole:
            # Integers wrap around.
            least = -self.largest if self.dtype.kind == "i" else 0
            fits = (low >= least) & (high <= self.largest)
            return np.where(fits, low, np.nan), np.where(fits, high, np.nan)
        return -self._up(-low), self._up(high)

    def _up(self, values: np.ndarray) -> np.ndarray:
        nearest = values.astype(self.dtype)
        # In float64, the bound was itself rounded, perhaps inwards.
        is_short = (nearest < values) if self.dtype != np.float64 else (values != 0) & np.isfinite(values)
        above = np.where(is_short, np.nextafter(nearest, self.dtype.type(np.inf)), nearest).astype(np.float64)
        return np.where(abs(above) < self.tiny, self.tiny * (above > 0), above)


# The double precision in which limits are evaluated.
JUDGE = Precision(np.dtype(np.float64), 2.0**-53, 2.0**-1022, float(np.finfo(np.float64).max), is_judge=True)


@cache
def precision_of(dtype: np.dtype) -> Precision:
    if dtype.kind == "b":
        return Precision(dtype, 0, 0, 1)
    if dtype.kind in "iu":
        return Precision(dtype, 0, 0, min(np.iinfo(dtype).max, 2**52))
    if dtype not in (np.float16, np.float32, np.float64):
        raise Unbounded(f"the model computes in {dtype}")
    info = np.finfo(dtype)
    return Precision(dtype, float(info.eps) / 2, float(info.tiny), float(info.max))


def loosened(low: np.ndarray, high: np.ndarray, relative: float) -> tuple[np.ndarray, np.ndarray]:
    """An interval widened by a relative error at each end."""
    if not relative:
        return low, high
    shrink, grow = 1 - relative, 1 + relative
    return low * np.where(low > 0, shrink, grow), high * np.where(high > 0, grow, shrink)

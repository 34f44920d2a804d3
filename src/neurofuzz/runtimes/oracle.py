"""The test oracle: compares a runtime's outputs with the reference's, within each element's tolerance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np


class RunOutcome(StrEnum):
    """How one model fared on one runtime."""

    AGREES = "agrees"
    UNSUPPORTED = "unsupported"
    UNJUDGED = "unjudged"  # it ran, but no output is well enough defined to compare
    CRASH = "crash"
    HANG = "hang"
    MEMORY = "out of memory"
    ERROR = "internal error"
    SHAPE = "wrong shape"
    NAN = "NaN on one side"
    VALUES = "wrong values"

    @property
    def is_fault(self) -> bool:
        return self not in (RunOutcome.AGREES, RunOutcome.UNSUPPORTED, RunOutcome.UNJUDGED)

    @property
    def is_process_failure(self) -> bool:
        """Whether the process failed, in place of answering."""
        return self in (RunOutcome.CRASH, RunOutcome.HANG, RunOutcome.MEMORY)

    @property
    def family(self) -> "RunOutcome":
        """One fault may give a NaN on one input and a wrong number on the next."""
        return RunOutcome.VALUES if self is RunOutcome.NAN else self


@dataclass(frozen=True)
class Expected:
    """The reference value of one tensor, and how far from it a runtime may be."""

    value: np.ndarray  # floats are float64
    tolerance: np.ndarray  # for each element; infinite where it can't be judged

    @property
    def rounded(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            return self.value.astype(np.float32) if self.value.dtype.kind == "f" else self.value

    def wrong(self, found: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            value, found = self.value.astype(np.float64), found.astype(np.float64)
            close = (abs(found - value) <= self.tolerance) | (np.isnan(found) & np.isnan(value))
        return np.asarray(~close & np.isfinite(self.tolerance))


@dataclass(frozen=True)
class RunVerdict:
    """The outcome of one model on one runtime, with the outputs and what is wrong with them."""

    outcome: RunOutcome
    detail: str = ""
    output: str = ""  # the first that is wrong
    distance: float = 0.0  # between the softmax of its outputs and the reference's
    found: Sequence[np.ndarray] = ()
    kernels: Sequence[tuple[str, str]] = ()  # each that ran, and text that names the values which it stands for


def judge(expected: Mapping[str, Expected], found: Sequence[np.ndarray]) -> RunVerdict:
    """Compare a runtime's outputs with `expected`, which holds the model's outputs in order."""
    if len(found) != len(expected):
        return RunVerdict(RunOutcome.SHAPE, f"{len(found)} outputs in place of {len(expected)}", found=found)
    distance = 0.0
    for (name, wanted), array in zip(expected.items(), found, strict=True):
        if array.shape != wanted.value.shape:
            detail = f"the shape is {list(array.shape)} in place of {list(wanted.value.shape)}"
            return RunVerdict(RunOutcome.SHAPE, detail, name, 1.0, found)
        if (wrong := wanted.wrong(array)).any():
            return _mismatch(name, wanted, array, wrong, found)
        distance = max(distance, softmax_distance(wanted, array))
    is_judged = any(np.isfinite(wanted.tolerance).any() for wanted in expected.values())
    return RunVerdict(RunOutcome.AGREES if is_judged else RunOutcome.UNJUDGED, distance=distance, found=found)


def softmax_distance(wanted: Expected, found: np.ndarray) -> float:
    """Total variation, from 0 to 1, over the elements that can be judged."""
    judged = np.isfinite(wanted.tolerance) & np.isfinite(wanted.value)
    if not judged.any():
        return 0.0
    logits = np.stack([wanted.value[judged], found[judged]]).astype(np.float64)
    shares = np.exp(logits - logits.max(1, keepdims=True))
    shares /= shares.sum(1, keepdims=True)
    return float(abs(shares[0] - shares[1]).sum() / 2)


def _mismatch(
    name: str, wanted: Expected, array: np.ndarray, wrong: np.ndarray, found: Sequence[np.ndarray]
) -> RunVerdict:
    one_sided = wrong & (np.isfinite(array) != np.isfinite(wanted.value))
    with np.errstate(invalid="ignore"):
        gaps = np.where(wrong, abs(array.astype(np.float64) - wanted.value), -1)
    worst = np.unravel_index((one_sided if one_sided.any() else gaps).argmax(), array.shape)
    detail = (
        f"{wrong.sum():,} of {wrong.size:,} elements differ; at {[int(index) for index in worst]} "
        f"it gives {float(array[worst]):.6g} in place of {float(wanted.value[worst]):.6g}"
    )
    # Wrong values may be whatever lay in memory, which must not steer a hunt: their distance counts as full.
    return RunVerdict(RunOutcome.NAN if one_sided.any() else RunOutcome.VALUES, detail, name, 1.0, found)

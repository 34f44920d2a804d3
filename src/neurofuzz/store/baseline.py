"""baseline.npz: what a run keeps of the run that it is compared with, so that the old one may be deleted."""

import io
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz.errors import InputError, brief
from neurofuzz.limits.limit import Limits
from neurofuzz.models.base import Arrays
from neurofuzz.store.database import named_under, under
from neurofuzz.store.manifest import Manifest
from neurofuzz.store.summary import Summary

_ARRAYS = ("tests", "origins", "seeds", "scores", "site_worst", "seed_scores", "seed_levels")
_OPTIONAL = ("levels", "labels")


class FindingStatus(IntEnum):
    """What became of an old finding at one limit. The numbers are stored in run directories."""

    KEPT = 0  # it broke this limit neither then nor now
    FIXED = 1
    WAITING = 2
    OUTSIDE = 3
    LIMIT_GONE = 4
    LIMIT_CHANGED = 5
    REMAINING = 6
    UNREPEATABLE = 7
    SILENT = 8
    IN_DOUBT = 9

    @classmethod
    def overall(cls, by_limit: np.ndarray) -> "FindingStatus":
        """A finding remains if it does at any limit, and is fixed only if none leaves it unchecked."""
        return max(map(cls, by_limit.tolist()), key=lambda fate: fate.rank)

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """Higher is worse. A reason of the finding's own comes before one that applies to the whole model."""
        return self is FindingStatus.REMAINING, FindingStatus.FIXED < self < FindingStatus.REMAINING, self.value

    @property
    def status(self) -> str:
        return {FindingStatus.FIXED: "fixed", FindingStatus.REMAINING: "remaining", FindingStatus.KEPT: ""}.get(
            self, "unchecked"
        )

    @property
    def reason(self) -> str:
        return {
            FindingStatus.WAITING: "the replay was not completed",
            FindingStatus.OUTSIDE: "the input lies outside this target's inputs",
            FindingStatus.LIMIT_GONE: "a limit that was broken is gone from the target",
            FindingStatus.LIMIT_CHANGED: "the target was rewritten, and the model is not shown to keep the old limits",
            FindingStatus.UNREPEATABLE: "the model is random or stateful, so it may keep its limits by chance",
            FindingStatus.SILENT: "the encoder went silent on ordinary inputs",
            FindingStatus.IN_DOUBT: "the other checks of this model are unfinished or in doubt",
        }.get(self, "")

    @property
    def remedy(self) -> str:
        is_a_choice = self in (
            FindingStatus.OUTSIDE,
            FindingStatus.LIMIT_GONE,
            FindingStatus.LIMIT_CHANGED,
            FindingStatus.UNREPEATABLE,
        )
        return " If that is meant, search this target afresh, with no baseline." * is_a_choice


@dataclass(frozen=True)
class Baseline:
    """An earlier run's findings and results, kept to compare with. Findings are on axis 0, worst first."""

    path: str
    manifest: Manifest
    summary: Summary
    inputs: Arrays
    tests: np.ndarray
    origins: np.ndarray
    seeds: np.ndarray
    scores: np.ndarray  # (findings, limits)
    site_worst: np.ndarray
    seed_scores: np.ndarray
    seed_levels: np.ndarray
    levels: np.ndarray = field(default_factory=lambda: np.zeros(0))  # (findings, measured signals)
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0))  # (findings,), if the seeds have labels

    @cached_property
    def limits(self) -> Limits:
        return self.manifest.limits()

    def limit_names(self, now: Limits) -> list[str]:
        """The columns of a table of fates: the old limits, then those added since."""
        return list(self.limits.columns | now.columns)

    def to_bytes(self) -> bytes:
        texts = {"manifest": self.manifest.model_dump_json(), "summary": self.summary.model_dump_json()}
        arrays: dict[str, Any] = {name: getattr(self, name) for name in (*_ARRAYS, *_OPTIONAL)}
        arrays |= named_under("inputs", self.inputs)
        buffer = io.BytesIO()
        np.savez(buffer, **arrays, **texts)  # type: ignore[arg-type]
        return buffer.getvalue()

    @classmethod
    def read(cls, file: Path, path: str) -> "Baseline":
        try:
            with np.load(file) as stored:
                arrays = dict(stored)
            return cls(
                path,
                Manifest.model_validate_json(arrays["manifest"].item()),
                Summary.model_validate_json(arrays["summary"].item()),
                under("inputs", arrays),
                **{name: arrays[name] for name in _ARRAYS},
                **{name: arrays[name] for name in _OPTIONAL if name in arrays},
            )
        except Exception as error:
            raise InputError(f"{file} can't be read ({brief(error)}). Copy the whole run directory.") from error

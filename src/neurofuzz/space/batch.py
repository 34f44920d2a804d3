"""Inputs in bulk, each with a record of where it came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from neurofuzz.arrays import Array, beside, on_host, placed

NO_SEED = -1


class Origin(IntEnum):
    """How an input's pictures were made. The numbers are stored in run directories, so `rank` gives the order."""

    SEED = 0
    CAMERA = 1
    NATURAL = 2
    FREE = 3
    SCENE = 4
    RECORDED = 5
    ROBUST = 6

    @classmethod
    def by_plausibility(cls) -> list["Origin"]:
        """List the origins, the most plausible first."""
        return list(_WORDS)

    @property
    def rank(self) -> int:
        """0 for the most plausible."""
        return self.by_plausibility().index(self)

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def phrase(self) -> str:
        return _WORDS[self][0]

    @property
    def meaning(self) -> str:
        return _WORDS[self][1]


_WORDS = {
    Origin.RECORDED: ("a recording", "something that was really recorded, just as the model would get it"),
    Origin.SEED: ("a seed as it is", "one of the target's ordinary inputs; any input that is no picture may vary"),
    Origin.SCENE: ("a real scene", "a photograph, as the camera would see it from some place and in some light"),
    Origin.NATURAL: ("a natural transformation", "a seed shifted, turned, scaled, blurred or relit"),
    Origin.CAMERA: ("a camera fault", "a blank, saturated, striped or partly lost frame"),
    Origin.ROBUST: ("a robust pattern", "free values that were tuned to survive noise, blur and small shifts"),
    Origin.FREE: ("free values", "any values in the declared ranges, which no real scene need produce"),
}


@dataclass(frozen=True)
class Batch:
    """Some tests' inputs as flat rows, with the origin and the seed of each."""

    x: Array  # (tests, space.size) float32: every searched input, flattened side by side
    origin: np.ndarray  # (tests,) of Origin
    seed: np.ndarray  # (tests,) the seed that each descends from, or NO_SEED
    source: Callable[[int], str] | None = None  # names the frame or view that a row is, if its seed does not say

    @classmethod
    def of(cls, x: Array, origin: Any = Origin.FREE, seed: Any = NO_SEED) -> "Batch":
        tests = len(x)
        x = np.asarray(x, np.float32) if on_host(x) else x.float()
        return cls(x, np.full(tests, origin, np.int8), np.full(tests, seed, np.int32))

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        x, origin, seed = (np.concatenate([getattr(b, name) for b in batches]) for name in ("x", "origin", "seed"))
        return cls(x, origin, seed)

    def on(self, device: Any) -> "Batch":
        return Batch(placed(self.x, device), self.origin, self.seed, self.source)

    def put(self, rows: np.ndarray, other: "Batch") -> None:
        """Overwrites these rows' values and seeds."""
        self.x[rows], self.seed[rows] = beside(other.x, self.x), other.seed

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> "Batch":
        whole = self.source
        source = (lambda row: whole(int(np.arange(len(self))[rows][row]))) if whole else None
        return Batch(self.x[rows], self.origin[rows], self.seed[rows], source)


@dataclass(frozen=True)
class LazyBatch:
    """A batch whose rows are made on demand, so that the model can run the first while the rest are mutated.

    How it is sliced changes no row.
    """

    make: Callable[[slice], Array]
    origin: np.ndarray
    seed: np.ndarray

    def __len__(self) -> int:
        return len(self.origin)

    def __getitem__(self, rows: slice) -> Batch:
        return Batch(self.make(slice(*rows.indices(len(self)))), self.origin[rows], self.seed[rows])

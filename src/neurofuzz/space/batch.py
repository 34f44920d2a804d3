"""Inputs in bulk, each with a record of where it came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from neurofuzz.arrays import Array, beside, on_host, placed

NO_SEED = -1


class Origin(IntEnum):
    """How an input's pictures were made, most plausible first."""

    SEED = 0
    CAMERA = 1
    NATURAL = 2
    FREE = 3

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def phrase(self) -> str:
        return ("a seed as it is", "a camera fault", "a natural transformation", "free values")[self]


@dataclass(frozen=True)
class Batch:
    """Some tests' inputs as flat rows, with the origin and the seed of each."""

    x: Array  # (tests, space.size) float32: every searched input, flattened side by side
    origin: np.ndarray  # (tests,) of Origin
    seed: np.ndarray  # (tests,) the seed that each descends from, or NO_SEED

    @classmethod
    def of(cls, x: Array, origin: Any = Origin.FREE, seed: Any = NO_SEED) -> "Batch":
        tests = len(x)
        x = np.asarray(x, np.float32) if on_host(x) else x.float()
        return cls(x, np.full(tests, origin, np.int8), np.full(tests, seed, np.int32))

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        return cls(*(np.concatenate([getattr(b, name) for b in batches]) for name in ("x", "origin", "seed")))

    def on(self, device: Any) -> "Batch":
        return Batch(placed(self.x, device), self.origin, self.seed)

    def put(self, rows: np.ndarray, other: "Batch") -> None:
        """Overwrites these rows' values and seeds."""
        self.x[rows], self.seed[rows] = beside(other.x, self.x), other.seed

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> "Batch":
        return Batch(self.x[rows], self.origin[rows], self.seed[rows])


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

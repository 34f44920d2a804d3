"""A finding's minimised form, as the run directory holds it."""

import json
from dataclasses import dataclass, fields

import numpy as np

from neurofuzz.limits.limit import Limits
from neurofuzz.models.base import Arrays
from neurofuzz.store.database import named_under, under
from neurofuzz.target.results import Results

_SAMPLES = ("ordinary", "smallest", "passing")


@dataclass(frozen=True)
class Sample:
    """One input and what the user's own model made of it, run alone. Its arrays have no batch axis."""

    inputs: Arrays
    outputs: Arrays

    def results(self, limits: Limits) -> Results:
        inputs, outputs = ({name: a[None] for name, a in arrays.items()} for arrays in (self.inputs, self.outputs))
        return Results(limits, inputs, outputs)


@dataclass(frozen=True)
class Minimised:
    """A finding moved as near to an ordinary input as it can be while it still violates.

    Distances are Euclidean, from `ordinary`, with each element's range counted as 1.
    """

    test: int  # the finding's number
    limit: str
    ordinary: Sample
    ordinary_name: str
    smallest: Sample  # the nearest input found that still breaks the limit
    passing: Sample | None  # next to `smallest`, and keeps the limit
    distance_before: float
    distance: float
    # By input, or element of a short one: the limit's score with just that part put back. None is NaN.
    restored: dict[str, float | None]
    calls: int
    thorough: bool

    @property
    def share(self) -> float:
        """How much of the finding's distance is left."""
        return self.distance / self.distance_before if self.distance_before else 0.0

    def to_arrays(self) -> Arrays:
        facts = {each.name: getattr(self, each.name) for each in fields(self) if each.name not in _SAMPLES}
        arrays = {"facts": np.array(json.dumps(facts))}
        for name in _SAMPLES:
            if sample := getattr(self, name):
                arrays |= named_under(f"{name}.inputs", sample.inputs) | named_under(f"{name}.outputs", sample.outputs)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Minimised":
        samples = {name: Sample(under(f"{name}.inputs", arrays), under(f"{name}.outputs", arrays)) for name in _SAMPLES}
        return cls(**json.loads(arrays["facts"].item()) | {n: s if s.inputs else None for n, s in samples.items()})

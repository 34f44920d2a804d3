"""The former names of `guard.structure`."""

from neurofuzz.guard.structure import BatchedValue as Value
from neurofuzz.guard.structure import ModelStructure as Anatomy
from neurofuzz.guard.structure import WeightedLayer as Layer

__all__ = ["Anatomy", "Layer", "Value"]

"""The default detector: NetChopper's cheapest mutants and nearest-neighbour distances, weighed on held-out data."""

from neurofuzz.guard.detectors.combined.detector import Combined

__all__ = ["Combined"]

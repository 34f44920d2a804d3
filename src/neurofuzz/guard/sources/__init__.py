"""The ordinary inputs, and the source of each: the photograph, recording or patient that it came from."""

from neurofuzz.guard.sources.pool import SEEDS, DataPath, InputPool, gather

__all__ = ["SEEDS", "DataPath", "InputPool", "gather"]

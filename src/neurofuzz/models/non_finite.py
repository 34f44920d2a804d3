"""Traces NaNs and infinities through one run, to name the operation that first made them."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np


class _Blame(NamedTuple):
    """The operation that first made a NaN or an infinity."""

    step: int
    place: str
    is_nan: bool


class NonFiniteTracker:
    """Is told of each operation in order, and finds the one that made the outputs non-finite.

    An infinity that never reaches the outputs, such as an attention mask's, is not named.
    """

    def __init__(self) -> None:
        self._blames: dict[Hashable, _Blame] = {}
        self._steps = 0

    def __contains__(self, key: Hashable) -> bool:
        return key in self._blames

    def record(self, place: str, reads: Iterable[Hashable], writes: Iterable[tuple[Hashable, np.ndarray]]) -> None:
        self._steps += 1
        inherited = self._earliest(reads) or _Blame(self._steps, place, False)
        for key, array in writes:
            if is_non_finite(array):
                self._blames[key] = inherited._replace(is_nan=bool(np.isnan(array).any()))

    def record_input(self, name: str, key: Hashable, array: np.ndarray) -> None:
        self.record(f"the input {name}", (), [(key, array)])

    def origin(self, outputs: Iterable[Hashable]) -> str | None:
        blame = self._earliest(outputs)
        return blame.place if blame else None

    def _earliest(self, keys: Iterable[Hashable]) -> _Blame | None:
        """NaNs come first: where one meets a mask's infinity, the mask is not at fault."""
        blames = [self._blames[key] for key in keys if key in self._blames]
        return min(blames, key=lambda blame: (not blame.is_nan, blame.step), default=None)


def is_non_finite(array: np.ndarray) -> bool:
    return array.dtype.kind in "fc" and not np.isfinite(array).all()

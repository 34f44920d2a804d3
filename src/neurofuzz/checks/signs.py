"""Watches for the signs under which a limit on magnitudes could hide a hazard."""

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.limits import polarity
from neurofuzz.limits.limit import Limits
from neurofuzz.state import State, Stateful
from neurofuzz.target.results import Results

# A stray value this much smaller than the others is rounding, not a polarity.
_NEGLIGIBLE = 1e-3


class SignCheck(Stateful):
    """Finds the limits that compare two magnitudes although the model's values have signs."""

    saved = ("_peaks",)

    def __init__(self, limits: Limits) -> None:
        self._ambiguities = [
            (limit.name, witnesses)
            for limit in limits.stated
            if limit.tree
            for witnesses in polarity.ambiguities(limit.tree, limits.outputs)
        ]
        self._peaks = np.zeros((len(self._ambiguities), 2))

    def add(self, results: Results) -> None:
        for peaks, (_, witnesses) in zip(self._peaks, self._ambiguities, strict=True):
            for index, witness in enumerate(witnesses):
                peaks[index] = np.fmax.reduce(host(results.reading.value(witness)), None, initial=peaks[index])

    def restore(self, state: State) -> None:
        # A format 1 checkpoint may have been written without this check.
        if state:
            super().restore(state)

    @property
    def ambiguous_limits(self) -> list[str]:
        is_met = self._peaks.min(1) > _NEGLIGIBLE * self._peaks.max(1)
        return list(dict.fromkeys(name for (name, _), met in zip(self._ambiguities, is_met, strict=True) if met))

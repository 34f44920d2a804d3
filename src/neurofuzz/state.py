"""Checkpoints as named arrays, so that resuming never needs a pickle."""

from typing import ClassVar

import numpy as np

from neurofuzz.arrays import beside, host

State = dict[str, np.ndarray]


class Stateful:
    """An object that can save its state as named arrays, and restore it from them.

    `saved` names the attributes to store: arrays, numbers, Statefuls, or lists of them. `stored_as` gives an
    attribute's name in the stored format, where that differs.
    """

    saved: ClassVar[tuple[str, ...]] = ()
    stored_as: ClassVar[dict[str, str]] = {}

    def snapshot(self) -> State:
        state = {}
        for name in self.saved:
            value, stored = getattr(self, name), self.stored_as.get(name, name)
            if (parts := _parts(stored, value)) is None:
                state[stored] = np.asarray(value) if np.isscalar(value) else host(value)
                continue
            for prefix, part in parts.items():
                state |= {prefix + key: array for key, array in part.snapshot().items()}
        return state

    def restore(self, state: State) -> None:
        for name in self.saved:
            value, stored = getattr(self, name), self.stored_as.get(name, name)
            if (parts := _parts(stored, value)) is None:
                setattr(self, name, state[stored].item() if np.isscalar(value) else beside(state[stored].copy(), value))
                continue
            for prefix, part in parts.items():
                part.restore({key.removeprefix(prefix): a for key, a in state.items() if key.startswith(prefix)})


def _parts(name: str, value: object) -> dict[str, Stateful] | None:
    if isinstance(value, list):
        return {f"{name}.{position}.": part for position, part in enumerate(value)}
    return {f"{name}.": value} if isinstance(value, Stateful) else None

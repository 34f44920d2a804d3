"""Seeds the global random generators for an episode, so that code which draws from them can be replayed."""

import random
import sys
from typing import Any, Self

import numpy as np


class GlobalGenerators:
    """A scope in which the generators of Python, NumPy and PyTorch are seeded. They are restored afterwards."""

    def __init__(self, seed: int) -> None:
        self._seed, self._torch, self._were_used = seed, sys.modules.get("torch"), False

    def __enter__(self) -> Self:
        self._before = random.getstate(), np.random.get_state(), self._torch and self._torch.get_rng_state()  # noqa: NPY002
        self._seed_all()
        return self

    def __exit__(self, *_: object) -> None:
        random.setstate(self._before[0])
        np.random.set_state(self._before[1])  # noqa: NPY002
        if self._torch:
            self._torch.set_rng_state(self._before[2])

    def were_used(self) -> bool:
        return self._were_used or self._states() != self._seeded

    def reseed(self) -> None:
        """Undo any use so far. A constructor that sets a seed of its own would make every episode the same."""
        if self.were_used():
            self._were_used = True
            self._seed_all()

    def _seed_all(self) -> None:
        random.seed(self._seed)
        np.random.seed(self._seed % 2**32)  # noqa: NPY002
        if self._torch:
            self._torch.default_generator.manual_seed(self._seed)
        self._seeded = self._states()

    def _states(self) -> list[Any]:
        _, key, *position = np.random.get_state()  # noqa: NPY002
        of_torch = self._torch and self._torch.get_rng_state().numpy().tobytes()
        return [random.getstate(), np.asarray(key).tobytes(), position, of_torch]

"""Seeds the global random generators for an episode, so that code which draws from them can be replayed."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


@contextmanager
def seeded_globals(seed: int) -> Iterator[Callable[[], bool]]:
    """Seed those of Python, NumPy and PyTorch, and restore them afterwards. Yields a test of whether one was used."""
    torch = sys.modules.get("torch")
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    torch_state = torch.get_rng_state() if torch else None

    def states() -> list[Any]:
        _, key, *position = np.random.get_state()  # noqa: NPY002
        of_torch = torch and torch.get_rng_state().numpy().tobytes()
        return [random.getstate(), np.asarray(key).tobytes(), position, of_torch]

    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    if torch:
        torch.default_generator.manual_seed(seed)
    seeded = states()
    try:
        yield lambda: states() != seeded
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
        if torch:
            torch.set_rng_state(torch_state)

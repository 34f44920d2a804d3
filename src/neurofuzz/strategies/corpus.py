"""The fuzzing corpus: the inputs that get mutated, within a memory cap."""

import numpy as np

from neurofuzz.arrays import HOST, beside, host, placed
from neurofuzz.files import MEGABYTE
from neurofuzz.space.batch import Batch
from neurofuzz.state import State, Stateful

FRESH, USED = 0.8, 0.3
_MOST_ENTRIES = 50_000


class Corpus(Stateful):
    """The seeds, which stay, and the admitted inputs. When it is full, a new entry replaces the oldest."""

    saved = ("admitted", "_origin", "_seed", "_history", "weight")

    def __init__(self, seeds: Batch, megabytes: float, device: str = HOST) -> None:
        self.seeds, self.admitted = seeds, 0
        self.capacity = int(np.clip(megabytes * MEGABYTE // seeds.x[0].nbytes, 1, _MOST_ENTRIES))
        entries = len(seeds) + self.capacity
        # Rows take up memory only once they are written.
        self._x = placed(np.zeros((entries, seeds.x.shape[1]), np.float32), device)
        self._origin, self._seed = np.zeros(entries, np.int8), np.zeros(entries, np.int32)
        self._history, self.weight = np.zeros(entries, np.int64), np.full(entries, FRESH)
        self._put(np.arange(len(seeds)), seeds)

    def __len__(self) -> int:
        return len(self.seeds) + min(self.admitted, self.capacity)

    def add(self, batch: Batch, history: np.ndarray) -> None:
        entries = len(self.seeds) + (self.admitted + np.arange(len(batch))) % self.capacity
        self.admitted += len(batch)
        last = slice(-self.capacity, None)
        self._put(entries[last], batch[last])
        self._history[entries], self.weight[entries] = history, FRESH

    @property
    def entries(self) -> Batch:
        """A view, which `add` may overwrite."""
        return Batch(self._x, self._origin, self._seed)[: len(self)]

    def history_of(self, entries: np.ndarray) -> np.ndarray:
        return np.asarray(self._history[entries])

    def snapshot(self) -> State:
        return super().snapshot() | {"x": host(self._x[len(self.seeds) : len(self)])}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._x[len(self.seeds) : len(self)] = beside(state["x"], self._x)

    def _put(self, entries: np.ndarray, batch: Batch) -> None:
        self._x[entries] = beside(batch.x, self._x)
        self._origin[entries], self._seed[entries] = batch.origin, batch.seed

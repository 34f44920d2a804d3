"""The inputs that an archive holds."""

from dataclasses import dataclass, field

import numpy as np

from neurofuzz.models.base import Arrays
from neurofuzz.state import State, Stateful
from neurofuzz.store.database import RecordKind

NOBODY = 0  # tests are numbered from 1


@dataclass(frozen=True)
class Entry:
    """An input in the archive, with its scores and, once it has been run alone, its outputs."""

    x: np.ndarray
    origin: int
    seed: int
    screened: np.ndarray  # (limits,): its scores when screened
    by_own_runtime: bool
    kind: int = RecordKind.NEAR_MISS
    outputs: Arrays = field(default_factory=dict)  # of the run alone, as a batch of one
    source: str = ""  # see `Batch.source`


class Entries(dict[int, Entry], Stateful):
    """Entries by test number, in a form that a checkpoint can hold."""

    _COLUMNS = ("x", "origin", "seed", "screened", "by_own_runtime", "kind")

    def snapshot(self) -> State:
        state = {name: np.array([getattr(entry, name) for entry in self.values()]) for name in self._COLUMNS}
        for name in next(iter(self.values())).outputs if self else ():
            state[f"outputs.{name}"] = np.array([entry.outputs[name] for entry in self.values()])
        if any(entry.source for entry in self.values()):
            state["source"] = np.array([entry.source for entry in self.values()])
        return state | {"tests": np.array(list(self), np.int64)}

    def restore(self, state: State) -> None:
        outputs = {key.removeprefix("outputs."): array for key, array in state.items() if key.startswith("outputs.")}
        self.clear()
        for row, test in enumerate(state["tests"].tolist()):
            columns = {name: state[name][row].copy() for name in self._COLUMNS}
            columns["source"] = str(state["source"][row]) if "source" in state else ""
            self[test] = Entry(**columns, outputs={name: array[row].copy() for name, array in outputs.items()})

    def keep_only(self, *tests: np.ndarray) -> None:
        held, wanted = np.fromiter(self, np.int64, len(self)), np.concatenate([each.ravel() for each in tests])
        for test in held[np.isin(held, wanted[wanted != NOBODY], invert=True)].tolist():
            del self[test]

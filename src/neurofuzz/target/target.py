"""A model, the inputs that it may meet, and the limits that it must keep."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz.arrays import Array, beside, host
from neurofuzz.errors import ReadingDoubt, ReadingNote
from neurofuzz.limits.limit import Limits
from neurofuzz.models.base import Arrays
from neurofuzz.models.runner import BatchingMode, Runner
from neurofuzz.space.batch import Batch, LazyBatch
from neurofuzz.space.cohort import PATIENTS
from neurofuzz.space.space import Space
from neurofuzz.target.batch_splitter import BatchSplitter
from neurofuzz.target.results import Results
from neurofuzz.target.schema import TargetSpec

# Runs rows through a network in place of the model's own runtime: (outputs, whatever else it saw).
Forward = Callable[[Array], tuple[Arrays, Arrays]]

_REPEATS = 8


@dataclass(eq=False)
class Target:
    """A model, the space of inputs that it may meet, and the limits that its outputs must keep. `load` makes one."""

    spec: TargetSpec
    runner: Runner
    space: Space
    limits: Limits
    folder: Path
    path: Path | None = None
    live: Any = None  # the model, if it was handed over as an object, so that no file says what it is
    reading_notes: list[ReadingNote] = field(default_factory=list)
    spread: BatchSplitter = field(default_factory=BatchSplitter, repr=False)
    surrogates: dict[str, Any] = field(default_factory=dict, repr=False)  # by device; see `surrogate_of`

    @property
    def name(self) -> str:
        """The `name` that the target states, or else its file's."""
        return self.spec.name or (self.path.stem if self.path else "target")

    @property
    def is_live(self) -> bool:
        """Whether the model was given as a Python object, so that a run can't load it again."""
        return self.live is not None

    @property
    def notes(self) -> list[str]:
        """What the user should know of how the files were read and how the model is called."""
        return [*self.runner.notes, *(str(note) for note in self.reading_notes if not isinstance(note, ReadingDoubt))]

    @property
    def doubts(self) -> list[str]:
        """Why what is tested may not be what the user meant."""
        on_files = (str(note) for note in self.reading_notes if isinstance(note, ReadingDoubt))
        return [*filter(None, [self.runner.mode_doubt]), *on_files]

    def for_patient(self, patient: int) -> "Target":
        """Return this target for one patient of its cohort, by index. The model and the layout of rows are shared."""
        return replace(self, space=self.space.for_patient(patient))

    def evaluate(self, x: Array, forward: Forward | None = None, seed: np.ndarray | None = None) -> Results:
        """Runs a batch and scores it. Every verdict comes from here.

        Args:
            x: (tests, space.size), already projected into the space.
            forward: Runs the rows in place of the model's own runtime.
            seed: (tests,): the seed that each row descends from. By default, the nearest.
        """
        outputs, extras = forward(x) if forward else self.spread.map(self, _on_own_runtime, x)
        return self.results_of(x, outputs | self._of_seeds(x, seed), extras)

    def evaluate_lazily(self, lazy_batch: LazyBatch, batch: Batch) -> Results:
        """`evaluate`, on the model's own runtime. The rows are projected into `batch` as they are made."""

        def fill(rows: slice) -> None:
            part = self.space.project(lazy_batch[rows], batch.x[rows])
            batch.origin[rows], batch.seed[rows] = part.origin, part.seed

        outputs, _ = self.spread.stream(self, _on_own_runtime, batch.x, fill)
        return self.results_of(batch.x, outputs | self._of_seeds(batch.x, batch.seed))

    def judge(self, x: np.ndarray, outputs: Arrays) -> Results:
        """The results of outputs that the model has already given for `x`."""
        return self.results_of(x, outputs | self._of_seeds(x, None))

    def evaluate_alone(self, row: np.ndarray, seed: int | None = None) -> Results:
        """Runs one input by itself, on the user's own model."""
        outputs = self.runner.alone(self.space.split(row[None]))
        return self.results_of(
            row[None], outputs | self._of_seeds(row[None], None if seed is None else np.array([seed]))
        )

    def _of_seeds(self, x: Array, seed: np.ndarray | None) -> Arrays:
        if not self.limits.seed_tables:
            return {}
        tables = self.limits.of_seeds(self.space.nearest_seed(host(x)) if seed is None else seed)
        return {name: beside(table, x) for name, table in tables.items()}

    def confirm(self, row: np.ndarray, seed: int | None = None) -> tuple[Results, int]:
        """`evaluate_alone` and the calls that it took: an unrepeatable model gets several chances to violate."""
        calls, results = 1, self.evaluate_alone(row, seed)
        while self.runner.batching is BatchingMode.UNREPEATABLE and not results.violating[0] and calls < _REPEATS:
            calls, results = calls + 1, self.evaluate_alone(row, seed)
        return results, calls

    def hashes(self) -> dict[str, dict[str, str]]:
        """Return the SHA-256 hashes of the model's files, under "model", and of the inputs' seeds, under "seeds"."""
        seeded = [each for each in self.space.searched if each.seeds is not None]
        seeds = {e.name: hashlib.sha256(np.ascontiguousarray(e.seeds).data).hexdigest() for e in seeded}
        if cohort := self.space.cohort:
            # One hash for all, since a hash of a few ids or thresholds alone could be matched by guessing.
            seeds = {name: digest for name, digest in seeds.items() if self.space.inputs[name] not in cohort.inputs}
            seeds[PATIENTS] = hashlib.sha256(repr(cohort.ids).encode() + cohort.table.tobytes()).hexdigest()
        return {"model": self.runner.model.hashes(), "seeds": seeds}

    def results_of(self, x: Array, outputs: Arrays, extras: Arrays | None = None) -> Results:
        """Score the `outputs` that the rows `x` gave. Both have the tests on axis 0."""
        # Split afresh: the model may have overwritten the arrays that it was given.
        results = Results(self.limits, self.space.split(x) if self._reads_inputs else {}, outputs, extras or {})
        # Kept beside the outputs, so that a stored run can be read without the functions.
        results.outputs = outputs | {node.detail.key: results.reading.value(node) for node in self.limits.calls}
        return results

    @cached_property
    def _reads_inputs(self) -> bool:
        return any(node.sources.intersection(self.space.inputs) for node in self.limits.signals.values())


def _on_own_runtime(target: Target, x: np.ndarray) -> tuple[Arrays, Arrays]:
    return target.runner(target.space.split(x, copy=not target.runner.model.is_pure)), {}

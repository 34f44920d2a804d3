"""The patients of a target. Each test is for one of them, and takes all its patient inputs from that one's row."""

from collections.abc import Mapping, Sequence

import numpy as np

from neurofuzz.arrays import Array, beside, cast, host
from neurofuzz.space.batch import Batch
from neurofuzz.space.inputs import Input

PATIENT_INDEX = "patient_index"  # the input that says whose test a row is
PATIENTS = "[patients]"  # the `table` of their inputs
_MOST_COMPARED = 1000


class Cohort:
    """Patients by index, sorted by id. `aliases` stand for the `ids` in what is shared.

    Attributes:
        inputs: Those that come from a patient's row, `patient_index` among them.
        column: Where a test's flat row has the index of its patient.
        columns: Where it has all of `inputs`.
        table: (patients, columns): their values.
    """

    def __init__(self, inputs: Sequence[Input], columns: Mapping[str, slice]) -> None:
        self.inputs, self.column = inputs, columns[PATIENT_INDEX].start
        self.ids, self.aliases = zip(*next(each.patients for each in inputs if each.patients), strict=True)
        self.columns = np.concatenate([np.r_[columns[each.name]] for each in inputs])
        self.table = np.hstack([each.seeds for each in inputs if each.seeds is not None])

    def __len__(self) -> int:
        return len(self.ids)

    def of(self, x: Array) -> np.ndarray:
        """(tests,): the patient of each row."""
        return np.asarray(np.nan_to_num(host(x[:, self.column])).round().clip(0, len(self) - 1), np.int64)

    def assigned(self, batch: Batch, patient: int | np.ndarray) -> Batch:
        """Return a copy of these tests, for this patient or for one patient each."""
        x = cast(batch.x, np.float32)
        self.fill(x, np.broadcast_to(patient, len(x)))
        return Batch(x, batch.origin, batch.seed, batch.source)

    def fill(self, x: Array, patients: np.ndarray) -> None:
        """Overwrite each row's patient inputs with those of one patient."""
        x[:, self.columns] = beside(self.table[patients], x)

    def nearest(self, patient: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """The patients whose values are most like this one's, among a sample of bounded size."""
        others = rng.choice(len(self), min(len(self), _MOST_COMPARED), replace=False)
        others = others[others != patient]
        return np.asarray(others[np.argsort(self.distance(np.array(patient), others), kind="stable")[:count]])

    def distance(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """How unlike the values of these patients are, pair by pair. Each input has the same weight."""
        tables = [(each, each.seeds) for each in self.inputs if each.seeds is not None and not each.patients]
        return np.asarray(sum(((e.to_unit(rows[one]) - e.to_unit(rows[other])) ** 2).mean(-1) for e, rows in tables))

    @staticmethod
    def raise_to(highest: np.ndarray, patients: np.ndarray, scores: np.ndarray) -> None:
        """Raise each patient's row of `highest`, in place, to the highest `scores` of their tests."""
        order = np.argsort(patients, kind="stable")
        present, starts = np.unique(patients[order], return_index=True)
        own = scores.max(0) if len(present) == 1 else np.maximum.reduceat(scores[order], starts)
        highest[present] = np.maximum(highest[present], own)

"""Tightens the bounds of a target, or of each patient of a cohort, one step at a time."""

from collections.abc import Sequence

import numpy as np

from neurofuzz.bounds import Proofs
from neurofuzz.engine.patient_bounds import PatientBounds
from neurofuzz.files import MEGABYTE
from neurofuzz.prove.activation_splitting import ActivationSplitting
from neurofuzz.prove.branching import BranchAndBound
from neurofuzz.prove.root_bounds import FEW_INPUTS, RootBounds, WorkMeter
from neurofuzz.space.batch import Batch
from neurofuzz.store.patients import PatientArchive
from neurofuzz.target.target import Target

_MEMORY = 512 * MEGABYTE
_HANDFUL, _HOPEFUL_SHARE, _HOPELESS_SHARE = 8, 6.0, 0.5
_HEAD_START, _FIRST_TURN, _TURN_GROWTH = 2e8, 2e7, 4  # in the units of `Node.cost`


class Prover:
    """Bounds the whole input space first, and then splits inputs or activations, as the number of inputs suggests."""

    def __init__(self, target: Target, proofs: Proofs, budget: float) -> None:
        self.target, self.proofs, self.root_bounds = target, proofs, RootBounds(target, proofs, budget)
        self._branchings: dict[int, BranchAndBound] = {}
        self._activations = ActivationSplitting(self.root_bounds, target.space.size, _MEMORY)
        self._is_hopeful = True

    @property
    def work(self) -> float:
        return sum(meter.work for meter in self._meters)

    @property
    def boxes(self) -> int:
        return sum(meter.boxes for meter in self._meters)

    @property
    def is_branching(self) -> bool:
        return self.root_bounds.is_over

    @property
    def share(self) -> float:
        """The work that the bounds deserve for each unit of the search's."""
        return _HOPEFUL_SHARE if self._is_hopeful or self.root_bounds.inputs <= FEW_INPUTS else _HOPELESS_SHARE

    def can_tighten(self, index: int) -> bool:
        """Whether more work could prove this limit."""
        is_exhausted = index in self._branchings and self._branchings[index].is_over
        is_open = index in self.proofs.goals and not self.proofs.is_kept(index)
        return is_open and (not is_exhausted or self._activations.can_tighten(index))

    def step(self, unsettled: Sequence[int]) -> Batch | None:
        """Work on one of these limits. Returns inputs that are likely to violate it, if the step met any."""
        if not (wanted := [index for index in unsettled if self.can_tighten(index)]):
            return None
        if not self.is_branching:
            self.root_bounds.step(wanted)
            return None
        by_activations = list(filter(self._activations.can_tighten, wanted))
        self._is_hopeful = bool(by_activations) and self._activations.is_promising
        if self.root_bounds.inputs > FEW_INPUTS:
            wanted = [index for index in wanted if index not in by_activations]
        wanted = [index for index in wanted if index not in self._branchings or not self._branchings[index].is_over]
        if by_activations and (not wanted or self._activations.pace.work < self._due_to_activations):
            return self._activations.step(by_activations)
        return self._split_inputs(wanted)

    @property
    def _due_to_activations(self) -> float:
        """Halving a handful of inputs soon makes every activation stable. With more, it is the other way about."""
        done, inputs = sum(each.pace.work for each in self._branchings.values()), self.root_bounds.inputs
        return 0 if inputs <= _HANDFUL else done - _HEAD_START if inputs <= FEW_INPUTS else 1 + _HOPEFUL_SHARE * done

    def _split_inputs(self, wanted: Sequence[int]) -> Batch | None:
        for index in wanted:
            if index not in self._branchings:
                memory = _MEMORY / len(wanted)
                self._branchings[index] = BranchAndBound(self.target.space, self.root_bounds, index, memory)
        running = [self._branchings[index] for index in wanted if not self._branchings[index].is_over]
        return min(running, key=lambda each: each.pace.work).step() if running else None

    @property
    def _meters(self) -> list[WorkMeter]:
        return [self.root_bounds.pace, self._activations.pace, *(each.pace for each in self._branchings.values())]


class CohortProver(Prover):
    """Bounds all patients at once, and then each one who is still open, in turns that grow longer.

    Only one patient's open boxes are held at a time, so each turn starts again from their root.
    """

    def __init__(self, bounds: PatientBounds, proofs: Proofs, archive: PatientArchive, budget: float) -> None:
        super().__init__(bounds.target, proofs, budget)
        self._bounds, self._archive, self._budget = bounds, archive, budget
        self._patient, self._turn, self._earlier = -1, _FIRST_TURN, WorkMeter()
        self._own: Prover | None = None
        self._is_exhausted = np.zeros(archive.best.shape, bool)

    def unsettled(self) -> list[int]:
        """The limits that are neither proved nor seen to be violated for some patient."""
        return np.flatnonzero(self._is_open(slice(None)).any(0)).tolist()

    def step(self, unsettled: Sequence[int]) -> Batch | None:
        if not self.is_branching:
            super().step(unsettled)
            self._bounds.reconcile()
            if any(map(self.can_tighten, unsettled)):
                return None
        if not (self._own and self._own.work < self._turn and self._wanted()):
            self._next_turn()
        suspects = self._own.step(self._wanted()) if self._own else None
        self._is_hopeful = bool(self._own and self._own._is_hopeful)
        return suspects

    def _is_open(self, patients: slice) -> np.ndarray:
        return np.asarray(~self._bounds.proved(patients) & (self._archive.bar[patients] <= 1))

    def _wanted(self) -> list[int]:
        own = np.flatnonzero(self._is_open(slice(self._patient, self._patient + 1))[0]).tolist()
        return [index for index in own if self._own and self._own.can_tighten(index)]

    def _next_turn(self) -> None:
        if self._own:
            self._earlier.work += self._own.work
            self._earlier.boxes += self._own.boxes
            self._is_exhausted[self._patient] |= [not self._own.can_tighten(i) for i in range(len(self.proofs.method))]
        self._own, count = None, len(self._is_exhausted)
        for _ in range(count):
            self._turn *= _TURN_GROWTH if self._patient == count - 1 and self._turn < 1e30 else 1
            self._patient = (self._patient + 1) % count
            if (self._is_open(slice(self._patient, self._patient + 1)) & ~self._is_exhausted[self._patient]).any():
                own = self.target.for_patient(self._patient)
                self._own = Prover(own, self._bounds.of_patient(self._patient), self._budget)
                return

    @property
    def _meters(self) -> list[WorkMeter]:
        return [*super()._meters, self._earlier, *(self._own._meters if self._own else ())]

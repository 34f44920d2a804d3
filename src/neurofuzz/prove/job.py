"""The `prove` job: a search with branch and bound alongside, which ends once every limit is proved or violated."""

import time
from dataclasses import replace
from typing import Any, cast

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.checks import inconclusive
from neurofuzz.engine import proof_verdicts
from neurofuzz.engine.events import Message, Tested
from neurofuzz.engine.search import Search
from neurofuzz.errors import InputError, ReadingNote
from neurofuzz.jobs import life
from neurofuzz.jobs.options import Location
from neurofuzz.jobs.search.base import SearchJob
from neurofuzz.models.base import Arrays
from neurofuzz.prove.options import ProveOptions
from neurofuzz.prove.prover import CohortProver, Prover
from neurofuzz.prove.radius.balls import Balls
from neurofuzz.prove.radius.radii import Radii
from neurofuzz.prove.root_bounds import FEW_INPUTS
from neurofuzz.prove.run import NEAREST_PREFIX, ProofRun
from neurofuzz.prove.summary import ProofSummary
from neurofuzz.relational import CombinedProofs
from neurofuzz.remedy_files import writing
from neurofuzz.space.batch import Batch
from neurofuzz.state import State
from neurofuzz.store.archive import NOBODY, FindingArchive
from neurofuzz.store.baseline import Baseline
from neurofuzz.store.manifest import Settings
from neurofuzz.store.summary import Status, Summary
from neurofuzz.strategies.auto.strategy import METHODS
from neurofuzz.strategies.base import Proposal
from neurofuzz.target.loading import load
from neurofuzz.target.target import Target

CONVERTED = "converted"
_HEAD_START, _TESTS_TO_DISPEL_DOUBT, _RADII_SHARE = 1_000, 20_000, 10
# In the units of `Node.cost`.
_WORK_OF_A_BATCH, _WORK_OF_A_TEST, _STEP_WORK_A_SECOND, _MOST_STEP_WORK = 1e6, 2e3, 4e8, 6e10


def prove(target: Target | Location, out: Location | None = None, **options: Any) -> ProofRun:
    """Prove or refute each limit over the whole input space.

    It ends when every limit is settled, or after `time`, which is 60 seconds by default. It takes `tests`, `seed`,
    `data`, `property`, `listener` and `report` as `neurofuzz.fuzz` does. The run has passed only if all are proved.
    With `radius=True`, `summary.radius` has the proved and the violating radius around each seed.

    Raises:
        InputError: An argument, the target or a file is wrong.
    """
    return cast(ProofRun, life.start("prove", target=target, out=out, **options))


class ProofSearch(Search):
    """Alternates between searching and bounding. Turns follow the work that each has done, never the clock."""

    job = "prove"
    summary_type = ProofSummary
    saved = (*Search.saved, "proofs", "_bounding_seconds", "_radii")

    def __init__(self, target: Target, settings: Settings, baseline: Baseline | None = None) -> None:
        super().__init__(target, settings, baseline)
        budget = min(_STEP_WORK_A_SECOND * (settings.seconds or np.inf), _MOST_STEP_WORK)
        if (patients := self.archive.patients) and len(patients.cohort) > 1:
            self._prover: Prover = CohortProver(self.patient_bounds[0], self.proofs, patients, budget)
        else:
            self._prover = Prover(target, self.proofs, budget)
        self._suspects: Batch | None = None
        self._bounding_seconds = self._search_work = 0.0
        cost = max((sum(node.cost for node in goal.nodes) for goal in self.proofs.goals.values()), default=0)
        self._test_work = _WORK_OF_A_TEST + cost / (4 if has_few_inputs(target) else 1)
        is_asked = settings.options.get("radius")
        self._radii = [Radii(target, self.proofs, budget, self._test_work)] if is_asked else []
        self._violation: np.ndarray | None = None

    @property
    def activity(self) -> str:
        return f"Proving {self.target.name}"

    @property
    def is_spent(self) -> bool:
        return super().is_spent or (self._is_settled and all(each.is_over for each in self._radii))

    def advance(self) -> Tested:
        began, is_for_radii = time.perf_counter(), self._is_turn_of_radii
        if is_for_radii:
            rng = np.random.default_rng([self.settings.seed, self.step, 1])
            self._suspects = self._radii[0].step(self._violation, rng) or self.target.space.seeds[:1]
        else:
            self._bound()
        spent = time.perf_counter() - began
        self.seconds, self._bounding_seconds = self.seconds + spent, self._bounding_seconds + spent * (not is_for_radii)
        is_searching = not self._suspects
        tested = super().advance()
        self._search_work += is_searching * (_WORK_OF_A_BATCH + self._test_work * len(tested.batch))
        if self._radii and tested.results.violating.any():
            self._violation = host(tested.batch.x)[tested.results.violating.argmax()].copy()
        names = ", ".join(self.target.limits.all[index].name for index in self._unsettled)
        return replace(tested, remark=f"{self._prover.boxes:,} boxes bounded; open: {names or 'none'}")

    def summary(self, archive: FindingArchive, status: Status, problem: str = "") -> Summary:
        summary = super().summary(archive, status, problem)
        added: dict[str, Any] = {"needs_proof": True}
        for radii in self._radii:
            if radii.is_contradicted:
                summary.doubts.append(proof_verdicts.contradiction(["a seed's radius"]).text)
                for limit in summary.limits.values():
                    limit.verdict, limit.proof = "violated" if limit.verdict == "violated" else "not_checked", None
            added["radius"] = radii.summary("the run is unfinished or in doubt" if summary.doubts else "")
        return summary.model_copy(update=added)

    def measurements(self, archive: FindingArchive) -> Arrays:
        stored = super().measurements(archive)
        for radii in self._radii:
            nearest = self.target.space.split(radii.violating.x[np.isfinite(radii.violating.radius)])
            stored |= {NEAREST_PREFIX + name: rows for name, rows in nearest.items()}
        return stored

    def restore(self, state: State) -> None:
        """The open boxes are not saved, so their time is given back. What they proved stands."""
        super().restore(state)
        self.seconds, self._bounding_seconds = self.seconds - self._bounding_seconds, 0.0

    @property
    def _unsettled(self) -> list[int]:
        if isinstance(self._prover, CohortProver):
            return self._prover.unsettled()
        unviolated = np.flatnonzero(self.archive.first == NOBODY).tolist()
        return [index for index in unviolated if not self.proofs.is_proved(index)]

    @property
    def _is_settled(self) -> bool:
        return not self._unsettled and self._is_checked

    @property
    def _is_turn_of_radii(self) -> bool:
        if not self._radii or self._radii[0].is_over or self._suspects or self.stats.tests < self.opening + _HEAD_START:
            return False
        return self._is_settled or self._radii[0].work < _RADII_SHARE * (self._prover.work + self._search_work)

    @property
    def _is_checked(self) -> bool:
        """A proof counts only once the tests have shown that the model is alive and its units plausible."""
        tests = self.stats.tests - self.opening
        if tests < _HEAD_START:
            return False
        return tests >= _TESTS_TO_DISPEL_DOUBT or not inconclusive.doubts(
            self.target, self.stats, self.archive, self.opening
        )

    def _bound(self) -> None:
        """If it is the turn of the bounds, refine those of an open limit."""
        is_ahead = self._prover.work > self._prover.share * self._search_work
        if not is_ahead and not self._suspects and self.stats.tests >= self.opening + _HEAD_START // 4:
            suspects = self._prover.step(self._unsettled)
            self._suspects = None if self.target.space.natural_only else suspects

    def _first_proofs(self) -> CombinedProofs:
        return CombinedProofs(self.target, is_quick=False)

    def _propose(self, done: int, most: int, rng: np.random.Generator) -> Proposal:
        suspects, self._suspects = self._suspects, None
        if suspects:
            self._suspects = suspects[most:] if self._radii else None
            return Proposal(suspects[:most], self.strategy.opening_forward)
        return super()._propose(done, most, rng)


class ProveJob(SearchJob[ProveOptions]):
    """The `prove` job: runs a ProofSearch."""

    search_type, run_type = ProofSearch, ProofRun

    def start(self) -> Summary:
        """A Keras, TensorFlow or TFLite model is converted first, and the run is of the converted file."""
        self.directory.require_free()
        if self.options.radius:
            Balls(self.target)
        if note := writing.conversion_note(self.target):
            try:
                self.target = self._converted(note)
            except InputError as refusal:
                self.listener(Message(f"It is searched, but can't be proved: {refusal}", is_warning=True))
        return super().start()

    def _converted(self, note: str) -> Target:
        original = writing.with_stated_batch_axes(self.target)
        converted = load(writing.write_remedy(original, writing.onnx_of(original), self.path / CONVERTED, "converted"))
        converted.reading_notes.append(ReadingNote(f"{note} It is {CONVERTED}/{writing.MODEL} in the run's directory."))
        return converted

    def settings(self) -> dict[str, Any]:
        search = self.target.spec.search
        quick = [name for name in METHODS if name != "gradient"] if has_few_inputs(self.target) else None
        search = search.updated({"strategy": "auto", "methods": search.methods or quick})
        return {"search": search, "options": {"radius": True} if self.options.radius else {}}


def has_few_inputs(target: Target) -> bool:
    return int(np.count_nonzero(target.space.span)) <= FEW_INPUTS

"""The `assess` job: runs the other jobs in turn, on a copy of the target, within one budget of time."""

import os
import shutil
import time
import traceback
from functools import cached_property
from typing import Any, cast

from neurofuzz.assess import planning, seal, snapshot, steps
from neurofuzz.assess.folder import AssessmentFolder
from neurofuzz.assess.options import DEFAULT_SECONDS, AssessOptions
from neurofuzz.assess.run import AssessmentRun
from neurofuzz.assess.steps import LIMITER, ORIGINAL, SEARCH, FirstCheck, Journal, Step, StepRecord
from neurofuzz.assess.summary import AssessmentSummary
from neurofuzz.checks.dry_run import dry_run
from neurofuzz.engine.events import Event, Found, Listener, Message, Progressed, Tested, ignore
from neurofuzz.errors import InputError, ModelError, NeurofuzzError, OptionError, StorageError, brief
from neurofuzz.execution.gpu import chosen_device, require_device
from neurofuzz.jobs import life, registry
from neurofuzz.jobs.options import Location
from neurofuzz.jobs.run import Run
from neurofuzz.jobs.search.base import SearchJob
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.jobs.stepped import SteppedJob
from neurofuzz.models.base import Arrays
from neurofuzz.remedy_files.writing import TARGET
from neurofuzz.scan.run import ScanRun
from neurofuzz.store.directory import MANIFEST
from neurofuzz.store.summary import JobSummary
from neurofuzz.target import loading
from neurofuzz.target.target import Target


def assess(target: Target | Location, out: Location | None = None, **options: Any) -> AssessmentRun:
    """Prove, search and estimate within one budget of time, and write one document: `out`/report.html.

    Args:
        target: A target from `load`, or the path of a target file.
        out: A new folder for the assessment. It gets a copy of the model, the target and the seeds.
        **options: `time`, for all steps together; `data`, recordings to scan; `fix`, to add a limiter, whose verdict
            is then the assessment's; and `tests`, `seed`, `patient`, `anonymise` and `listener`.

    Raises:
        InputError: An argument, the target or a file is wrong.
    """
    return cast(AssessmentRun, life.start("assess", target=target, out=out, **options))


class AssessJob(SteppedJob[AssessOptions, AssessmentSummary]):
    """Its first step copies the target and checks it. Each later one is a job of the registry."""

    run_type = AssessmentRun

    def start(self) -> JobSummary:
        self.directory.require_free()
        if taken := [name for name in (*seal.PARTS, seal.SUMS) if os.path.lexists(self.path / name)]:
            raise OptionError("out", f"{self.path} already holds {taken[0]}, which is never overwritten. Name another.")
        self._check_options()
        return super().start()

    def restore(self, summary: AssessmentSummary | None, state: Arrays) -> None:
        self._folder, self._told = AssessmentFolder(self.path.absolute()), set[tuple[bool, str]]()
        self.summary = self._folder.summary("running")

    @property
    def is_done(self) -> bool:
        return self._folder.journal.check is not None and self._next_step is None

    @property
    def is_due(self) -> bool:
        return True

    def advance(self) -> Event:
        journal, step = self._folder.journal, self._next_step
        if journal.check and step:
            journal.steps[step.name] = self._take(step)
            journal.steps[step.name].seconds += self._lap()
        else:
            self._prepare(journal)
        try:
            journal.write(self.path)
        except OSError as error:
            raise StorageError(f"{self.path} can't be written; the disk may be full ({error})") from error
        self._folder = AssessmentFolder(self._folder.path)
        self.summary = self._folder.summary("running")
        return self._progress(f"{step.title} is done" if step and step.name in journal.steps else "checked")

    def finish(self) -> None:
        seal.write(self.path)
        self.summary = self._folder.summary("finished")

    @property
    def _next_step(self) -> Step | None:
        return next((step for step in self._folder.planned if step.name not in self._folder.journal.steps), None)

    @cached_property
    def _original(self) -> Target:
        """The copy in the folder or, if there is none, the target as it was given."""
        return self.target if self._folder.journal.not_copied else loading.load(self._folder.path / ORIGINAL / TARGET)

    @cached_property
    def _fixed(self) -> Target | None:
        """Read from its files, as anyone would read it."""
        return loading.load(self._folder.path / LIMITER.name / TARGET) if self._folder.fixed else None

    def _check_options(self) -> None:
        """Refuse what a later step would refuse, before any time is spent."""
        options = self.options
        require_device(self.target, chosen_device(self.target, options.device, False))
        jobs = {"estimate": {"rate": options.rate}} if options.rate else {}
        jobs |= {"scan": planning.recording_options(options)} if options.data else {}
        if options.channels and not options.data:
            raise OptionError("channels", "these are of recordings, and none is given. Add some, or leave this out.")
        for name, own in jobs.items():
            parsed = registry.options_type(name).parse(own | {"target": self.target})
            job = cast(SearchJob[Any], registry.job_type(name)(name, parsed, self.path / steps.SCAN.name, ignore))
            job.settings()

    def _prepare(self, journal: Journal) -> None:
        journal.target, home = self.target.name, self._folder.path / ORIGINAL
        self.listener(Message(f"Assessing {journal.target}"))
        shutil.rmtree(home, ignore_errors=True)
        try:
            self._original = snapshot.copy_target(self.target, home)
        except (InputError, OSError) as error:
            journal.not_copied = self._without_paths(str(error))
            self.listener(Message(f"The folder will hold no copy of the model: {error}", is_warning=True))
        journal.check = _first_check(self._original, self.listener)
        journal.check.seconds = self._lap()

    def _take(self, step: Step) -> StepRecord:
        """Run one step. If it fails, the others still run, and the document says what is missing."""
        try:
            target = self._fixed if step.is_of_fixed and step is not LIMITER else self._original
            if record := planning.reason_to_leave_out(step, self._folder, target):
                return record
            self.listener(Message(step.title.removeprefix("the ").capitalize()))
            run = self._run(step, target)
            if run.summary.status == "interrupted":
                raise KeyboardInterrupt
            if step is SEARCH and isinstance(run, SearchRun):
                run.minimise_briefly()
            if isinstance(run, ScanRun):
                seal.keep_recordings(run)
        except StorageError:
            raise
        except Exception as error:
            if self.stop.is_set():
                raise KeyboardInterrupt from error
            if os.environ.get("NEUROFUZZ_DEBUG"):
                traceback.print_exc()
            reason = self._without_paths(str(error) if isinstance(error, NeurofuzzError) else brief(error))
            self.listener(Message(f"{step.title.capitalize()} failed: {reason}", is_warning=True))
            return StepRecord(outcome="failed", reason=f"It failed: {reason}")
        finally:
            seal.make_portable(self._folder.path, step.name)
        if run.summary.status != "finished":
            return StepRecord(outcome="failed", reason=self._without_paths(" ".join(run.summary.doubts)))
        return StepRecord(outcome="done", seconds=self._seconds_before)

    def _run(self, step: Step, target: Target | None) -> Run:
        def listen(event: Event) -> None:
            if isinstance(event, Tested):
                self.listener(self._progress(f"{step.title}: {event.tests:,} tests, {event.sites:,} sites violated"))
            elif isinstance(event, Found) and (step.is_of_fixed, event.worst.limit) not in self._told:
                self._told.add((step.is_of_fixed, event.worst.limit))
                self.listener(event)
            elif isinstance(event, Message) and (event.is_warning or event.is_violation):
                self.listener(event)

        folder, options = self._folder, self.options
        self._seconds_before = folder.results[step].seconds if step in folder.results else 0.0
        common: dict[str, Any] = {"target": target, "out": folder.path / step.name, "listener": listen, "report": False}
        common |= {"seed": options.seed, "anonymise": folder.is_anonymised or None}
        common |= {"time": planning.seconds_for(step, folder, self._budget - self._spent)}
        *attempts, last = planning.options_for(step, folder, options)
        for own in attempts:
            try:
                return life.start_or_resume(step.job, **common | own)
            except InputError:
                if (folder.path / step.name / MANIFEST).exists():
                    raise
        return life.start_or_resume(step.job, **common | last)

    @property
    def _budget(self) -> float:
        return self.options.time or DEFAULT_SECONDS

    @property
    def _spent(self) -> float:
        return self._folder.journal.seconds + time.monotonic() - self.began

    def _lap(self) -> float:
        """Return the seconds since the last step ended, which the journal is to hold from now on."""
        before, self.began = self.began, time.monotonic()
        return round(self.began - before, 2)

    def _progress(self, status: str) -> Progressed:
        done = len(self._folder.journal.steps) / len(self._folder.planned)
        return Progressed(max(done, self._spent / self._budget), status)

    def _without_paths(self, text: str) -> str:
        """The document is for others, to whom the folder's place on this machine means nothing."""
        return text.replace(f"{self._folder.path}{os.sep}", "")


def _first_check(target: Target, listener: Listener) -> FirstCheck:
    """A doubt about a unit is shown now, before any time is spent. The steps state it again in their summaries."""
    try:
        result = dry_run(target)
    except ModelError:
        return FirstCheck()
    for warning in result.warnings if not any(each.violating for each in result.limits) else ():
        listener(Message(warning, is_warning=True))
    private = {name for name, each in target.spec.inputs.items() if each.columns}
    shown = [each for each in result.signals if not target.limits.signals[each.name].sources & private]
    return FirstCheck(inputs=result.description, signals={each.name: each.in_words() for each in shown})

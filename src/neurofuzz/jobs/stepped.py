"""A job that works in steps, with checkpoints between them."""

import threading
from abc import abstractmethod
from typing import Generic, TypeVar, cast

from neurofuzz.engine.loop import INTERRUPTED, Steps, run_steps
from neurofuzz.jobs.job import Job, Options
from neurofuzz.models.base import Arrays
from neurofuzz.processes.interrupts import polite_interrupts
from neurofuzz.store.database import CHECKPOINT
from neurofuzz.store.summary import JobSummary

Result = TypeVar("Result", bound=JobSummary)


class SteppedJob(Job[Options], Steps, Generic[Options, Result]):
    """Gives a job its lock, checkpoints, Ctrl-C and `resume`.

    A subclass writes `restore`, `is_done` and `advance`, and keeps `summary` up to date.
    """

    summary: Result
    stop: threading.Event  # set once the user has asked it to stop

    @abstractmethod
    def restore(self, summary: Result | None, state: Arrays) -> None:
        """Set `summary` and all other state from the last checkpoint or, given None, for a new job."""

    def snapshot(self) -> Arrays:
        """Return any state that is not in the summary, for `restore`."""
        return {}

    def finish(self) -> None:
        """Complete the summary once the last step is done."""

    def start(self) -> JobSummary:
        self.directory.require_free()
        with self.directory.creating(self.manifest()):
            return self.carry_on()

    def resume(self) -> JobSummary:
        with self.directory.locked():
            stored = self.directory.summary(self.run_type.summary_type)
            if not stored or stored.status != "finished":
                return self.carry_on()
            self.directory.write_summary(stored)
            return stored

    def carry_on(self) -> JobSummary:
        """Run the remaining steps. The caller holds the directory's lock."""
        self._restore_checkpoint()
        self.checkpoint()
        self.stop = threading.Event()
        with polite_interrupts(self.stop):
            try:
                status, problem = run_steps(self, self.listener, self.stop)
            except KeyboardInterrupt:
                status, problem = INTERRUPTED
                # A step may be half recorded, so only the last checkpoint is trusted.
                self._restore_checkpoint()
        if status == "failed":
            self._restore_checkpoint()
        self.summary.status = status
        if problem:
            self.summary.doubts = [problem]
        else:
            self.finish()
        self.checkpoint()
        return self.summary

    def checkpoint(self) -> None:
        with self.directory.writing() as database:
            database.set_summary(self.summary.model_dump_json())
            database.set_arrays(CHECKPOINT, 0, self.snapshot())
        self.directory.write_summary(self.summary)

    def _restore_checkpoint(self) -> None:
        with self.directory.reading() as database:
            state = database.arrays(CHECKPOINT)
        self.restore(cast(Result | None, self.directory.summary(self.run_type.summary_type)), state)
        self.summary.job, self.summary.status, self.summary.doubts = self.name, "running", []

"""A job that writes a new model and its target file, and checks them by a search."""

import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

from pydantic import ValidationError

from neurofuzz.engine.events import Ended, Event, Listener, ignore
from neurofuzz.errors import InputError, OptionError, brief
from neurofuzz.jobs import registry
from neurofuzz.jobs.job import Job, Options
from neurofuzz.jobs.run import Run, stored_manifest
from neurofuzz.jobs.search.job import fuzz
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.remedy_files.staging import Staging, is_unfinished, staged
from neurofuzz.remedy_files.writing import CONVERTED, MODEL, TARGET, conversion_note, require_writable_limits
from neurofuzz.report import page, sections
from neurofuzz.report.blocks import Block, Line, command
from neurofuzz.store.directory import MANIFEST, REPORT, SUMMARY, RunDirectory
from neurofuzz.store.summary import JobSummary
from neurofuzz.target.target import Target


class RemedyRun(Run):
    """The directory of a remedy. Its findings are those of the search that checked the new model."""

    searches: ClassVar[tuple[str, ...]]  # the folders of its searches, with that of the new model last

    def _open(self) -> None:
        self.manifest = stored_manifest(self.path)
        name = SUMMARY if (self.path / MANIFEST).exists() else registry.OWN_FILES[self.manifest.job]
        try:
            self.summary = self.summary_type.model_validate_json((self.path / name).read_bytes())
        except (FileNotFoundError, ValidationError) as error:
            raise InputError(f"{self.path / name} can't be read ({brief(error)}). Restore it from a copy.") from error

    @cached_property
    def evidence(self) -> SearchRun:
        search = SearchRun(self.path / self.searches[-1])
        search.shown_as = self.shown_as / self.searches[-1]
        return search

    def describe_files(self) -> Iterator[Block]:
        yield from (Line(note) for note in self.summary.notes if note.endswith(CONVERTED))
        yield Line(f"Model: {self.shown_as / MODEL}")
        yield Line("Search it further with: ", command("run", self.shown_as / TARGET))

    def sections(self) -> list[page.ReportSection]:
        return [*super().sections(), *sections.of_search(self.evidence.report_data, ["patients", "problems", "scope"])]


class RemedyJob(Job[Options]):
    """Works in a hidden folder, so that no file has its final name until the new model is checked.

    It keeps no checkpoint: after a kill, `resume` starts it again.
    """

    run_type: ClassVar[type[RemedyRun]]
    fails_on_violation = False

    @property
    def model_files(self) -> Sequence[str]:
        """The files that make up the new model. They get their names last, in this order."""
        return TARGET, MODEL

    @property
    def conversion_note(self) -> str:
        return conversion_note(self.target)

    @abstractmethod
    def apply(self, staging: Staging) -> JobSummary:
        """Write the new model with `staging.write`, check it with `search`, and return the summary."""

    def start(self) -> JobSummary:
        result_files = [name for name in (registry.OWN_FILES.get(self.name), SUMMARY) if name]
        with staged(self.path, (*self.run_type.searches, *result_files, MANIFEST, *self.model_files)) as staging:
            if (self.path / REPORT).exists():
                raise OptionError("out", f"{self.path} already holds {REPORT}. Name another folder.")
            require_writable_limits(self.target)
            RunDirectory(staging.folder).write_manifest(self.manifest())
            summary = self.apply(staging)
            summary.notes += filter(None, [self.conversion_note])
            summary.job, summary.seconds = self.name, round(time.monotonic() - self.began, 1)
            for name in result_files:
                RunDirectory(staging.folder).write_summary(summary, name)
        return summary

    def resume(self) -> JobSummary:
        return self.start() if is_unfinished(self.path) else self.run_type(self.path).summary

    def search(self, target: Target, staging: Staging, name: str, also: Listener = ignore, **options: Any) -> SearchRun:
        """Search a model, in the staged folder `name`. `also` hears the events, beside the job's listener."""

        def pass_on(event: Event) -> None:
            also(event)
            if not isinstance(event, Ended):
                self.listener(event)

        options |= {"anonymise": True} if self.options.anonymise else {}
        return fuzz(target, out=staging.folder / name, report=False, listener=pass_on, **options)

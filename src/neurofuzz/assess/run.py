"""The folder of an assessment, as a run."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from neurofuzz import files
from neurofuzz.assess import claims, scope, seal
from neurofuzz.assess.document import Document
from neurofuzz.assess.folder import AssessmentFolder
from neurofuzz.assess.merging import ModelVerdicts
from neurofuzz.assess.summary import AssessmentSummary
from neurofuzz.errors import InputError
from neurofuzz.jobs.options import Location
from neurofuzz.jobs.run import Run
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.report import overview, patients, wording
from neurofuzz.report.blocks import Block, Caution, Cell, Grid, Line, command
from neurofuzz.report.page import ReportSection, render
from neurofuzz.store.directory import PATIENTS_TABLE, REPORT, RunDirectory
from neurofuzz.store.evidence import require_writable
from neurofuzz.target.target import Target

_VERDICTS: dict[claims.Kind, Cell] = {
    "finding": ("VIOLATED", "bold red"),
    "proof": ("proved", "green"),
    "absence of findings": "not found",
    "unknown": ("not known", "yellow"),
}


class AssessmentRun(Run):
    """An assessment. `neurofuzz.Run(run.path / "search")` opens one of its steps."""

    summary_type: ClassVar[type[AssessmentSummary]] = AssessmentSummary
    summary: AssessmentSummary

    @cached_property
    def folder(self) -> AssessmentFolder:
        """The steps' results."""
        return AssessmentFolder(self.path.absolute())

    @cached_property
    def evidence(self) -> SearchRun:
        """The step with findings, a search by preference: of the fixed model if it has any, or else the original."""
        results = self.folder.results
        if not results:
            raise InputError(f"{self.path} has no findings yet. Carry on with: neurofuzz resume {self.path}")
        step = max(results, key=lambda s: (results[s].violated, s.is_of_fixed == results[s].violated, s.job == "run"))
        run = SearchRun(self.folder.run(step).path, None if step.is_of_fixed else self._target_without_copy)
        run.shown_as = self.shown_as / self.folder.run(step).shown_as
        return run

    def describe(self) -> Iterator[Block]:
        folder, summary = self.folder, self.summary
        models = [model for model in (folder.original, folder.fixed) if model]
        if folder.original.limits:
            yield _table(folder)
        yield from patients.blocks(summary)
        *earlier, last = claims.headlines(folder, summary)
        yield from (Line((each.title, "bold"), each.rest) for each in earlier)
        yield last
        for claim in (
            *(each for model in models for each in claims.likelihood(folder, model)),
            *claims.control(folder),
        ):
            yield Line(" ".join(filter(None, (claim.lead, claim.text))))
        yield from map(Caution, scope.unknowns(folder, summary))
        if folder.fixed:
            yield Line(f"Fixed model: {self.shown_as / claims.FIXED_MODEL}")
        if summary.status == "finished":
            yield Line("Anyone can check this folder with: ", command("verify", self.shown_as))
        else:
            yield from (each for each in overview.closing_remarks(summary, self.shown_as) if isinstance(each, Line))

    def sections(self) -> list[ReportSection]:
        return Document(self.folder, self.summary).sections()

    def page(self) -> str:
        """Return the document. If it is anonymised, it leaves out whatever would show a patient's values."""
        return render(self.summary, self.manifest, self.describe(), self.sections())

    def report(self, path: Location | None = None) -> Path:
        file = self.path / REPORT if path is None else Path(path)
        require_writable(file, ".html")
        if path is None and self.summary.patients:
            files.write_text(self.path / PATIENTS_TABLE, patients.spreadsheet(self.summary))
        files.write_text(file, self.page())
        return file

    def anonymise(self) -> Run:
        """As for any run. The steps' summaries change, so the assessment gets new hashes and a new fingerprint."""
        if self.summary.status != "finished":
            raise InputError(f"{self.path} has not finished. Carry on with: neurofuzz resume {self.path}")
        if changed := seal.differences(self.path):
            raise InputError(f"{self.path} is not as it was written: {changed[0]} Restore it first.")
        for step in self.folder.results:
            Run(self.path / step.name).anonymise()
        directory = RunDirectory(self.path)
        with directory.locked():
            directory.mark_anonymised()
            seal.write(self.path)
            summary = AssessmentFolder(self.path.absolute()).summary("finished")
            with directory.writing() as database:
                database.set_summary(summary.model_dump_json())
            directory.write_summary(summary)
        run = AssessmentRun(self.path)
        run.shown_as = self.shown_as
        run.report()
        return run

    @property
    def _target_without_copy(self) -> Target | None:
        return self._target if self.folder.journal.not_copied else None


def _table(folder: AssessmentFolder) -> Grid:
    """Each limit of the original, with its verdict on the fixed model beside it."""
    rows: list[list[Cell]] = []
    for name, limit in folder.original.limits.items():
        row = [name, _verdict(folder, folder.original, name), wording.amount(limit), wording.ratio(limit)]
        row += [wording.affected(limit), wording.most_plausible(limit)]
        rows.append(row + ([_verdict(folder, folder.fixed, name)] if folder.fixed else []))
    first, last = ("As supplied", ["Fixed"]) if folder.fixed else ("Verdict", [])
    return Grid(["Limit", first, ">Worst", ">Ratio", "Affected", "Most ordinary cause", *last], rows)


def _verdict(folder: AssessmentFolder, model: ModelVerdicts, name: str) -> Cell:
    return _VERDICTS[claims.of_limit(folder, model, name).kind]

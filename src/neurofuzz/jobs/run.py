"""A run directory of any job, read back."""

import os
import shlex
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from neurofuzz import files
from neurofuzz.errors import InputError, brief
from neurofuzz.jobs import registry
from neurofuzz.jobs.options import Location
from neurofuzz.remedy_files import staging
from neurofuzz.report import overview, page, patients, sharing, spreadsheet
from neurofuzz.report.blocks import Block, Output
from neurofuzz.store.anonymity import anonymised
from neurofuzz.store.directory import MANIFEST, PATIENTS_TABLE, REPORT, SUMMARY, RunDirectory
from neurofuzz.store.evidence import Finding, require_writable
from neurofuzz.store.manifest import JobManifest
from neurofuzz.store.summary import JobSummary
from neurofuzz.target.target import Target

if TYPE_CHECKING:
    import pandas as pd

    from neurofuzz.jobs.search.run import SearchRun


def stored_manifest(path: Path) -> JobManifest:
    """Read which job made a directory, and with what options. Raises InputError if it holds none."""
    if not (path / MANIFEST).exists():
        if staging.is_unfinished(path):
            raise InputError(f"{path} holds a job that was stopped before it wrote anything. Give its command again.")
        for name, file in registry.OWN_FILES.items():
            if (path / file).is_file():
                return JobManifest(job=name, started="", versions={})
    return RunDirectory(path).job_manifest()


class Run:
    """What a job left in its directory. `Run("runs/retina")` opens one, as the subclass that suits its job.

    Attributes:
        path: The directory.
        shown_as: The name that commands in the report give the directory. By default, its path.
        summary: The keys of summary.json, as attributes. Each is also an attribute of the run.
        warnings: What went wrong after the verdict was stored, such as writing the report.

    Raises:
        InputError: The directory holds no run, or is damaged.
    """

    summary_type: ClassVar[type[JobSummary]] = JobSummary
    columns: ClassVar[tuple[str, ...] | None] = spreadsheet.OF_FINDING  # of `to_dataframe`; None for all in its rows

    def __new__(cls, path: Location, *_: Any, **__: Any) -> Self:
        name = stored_manifest(Path(path)).job
        own = registry.job_type(name).run_type
        if not issubclass(own, cls):
            raise InputError(f"{path} holds a `neurofuzz {name}` run. Open it with neurofuzz.Run.")
        return object.__new__(own)

    def __init__(self, path: Location, target: Target | None = None, summary: JobSummary | None = None) -> None:
        self.path, self._target = Path(path), target
        self.shown_as = self.path
        self.warnings: list[str] = []
        self._open()
        # After a full disk, the summary in hand is later than the one stored.
        self.summary: JobSummary = summary or self.summary
        self.is_anonymised = RunDirectory(self.path).is_anonymised
        self.summary = anonymised(self.summary) if self.is_anonymised else self.summary

    def _open(self) -> None:
        """Read the manifest and the summary."""
        self.manifest = stored_manifest(self.path)
        stored = RunDirectory(self.path).summary(self.summary_type)
        self.summary = stored or self.summary_type(job=self.manifest.job)

    def __getattr__(self, name: str) -> Any:
        if name != "summary" and not name.startswith("_") and hasattr(self.summary, name):
            return getattr(self.summary, name)
        return object.__getattribute__(self, name)

    @property
    def passed(self) -> bool:
        """Whether the job finished, could have found a violation, and found none. Only a proof shows safety.

        An estimate that met a violation has not passed, nor has a remedy that left one, although both exit 0.
        """
        return self.summary.passed

    @property
    def evidence(self) -> "SearchRun":
        """The search that holds this run's findings. For a remedy, it is the one that checked the new model."""
        raise InputError(f"{self.path} holds a `neurofuzz {self.summary.job}` run, which has no findings of a search.")

    @property
    def findings(self) -> list[Finding]:
        """The confirmed violations, worst first."""
        return self.evidence.findings

    def to_dataframe(self) -> "pd.DataFrame":
        """Return the findings as a pandas table, worst first, with a row for each problem that one belongs to.

        The columns are finding, problem, limit, place, value, bound, unit, ratio, origin and seed. For a comparison
        the rows are its runs, and for a test of runtimes its disagreements.
        """
        import pandas as pd

        columns = self.columns and (*self.columns, *["patient"] * bool(self.summary.patients))
        return pd.DataFrame(self.rows(), columns=columns)

    def rows(self) -> list[dict[str, Any]]:
        """Return the rows of `to_dataframe`."""
        return list(spreadsheet.finding_rows(self.evidence.report_data))

    def report(self, path: Location | None = None) -> Path:
        """Write the report into the run directory or, given a .html path, only the page. Returns the page's path."""
        file = self.path / REPORT if path is None else Path(path)
        require_writable(file, ".html")
        if path is None and self.summary.patients:
            files.write_text(self.path / PATIENTS_TABLE, patients.spreadsheet(self.summary))
        sections = self.sections()
        if self.is_anonymised and self.summary.patients:
            sections = sharing.shareable(sections)
        files.write_text(file, page.render(self.summary, self.manifest, self.describe(), sections))
        return file

    def anonymise(self) -> "Run":
        """Rewrite the files for sharing, here and in the runs inside this one, without patients' ids and values.

        Returns the run, opened anew. It stays anonymised.
        """
        RunDirectory(self.path).mark_anonymised()
        inner = sorted(manifest.parent for manifest in self.path.glob(f"*/**/{MANIFEST}"))
        for folder in (*inner, self.path):
            run, directory = Run(folder), RunDirectory(folder)
            run.shown_as = self.shown_as / folder.relative_to(self.path)
            with directory.locked():
                directory.mark_anonymised()
                for name in filter(None, (SUMMARY, registry.OWN_FILES.get(run.manifest.job))):
                    directory.write_summary(run.summary, name)
            if any((folder / name).exists() for name in (REPORT, PATIENTS_TABLE)):
                run.report()
        return run

    def describe(self) -> Iterator[Block]:
        """Yield the result in words and tables, for the terminal, a notebook and the report. A job overrides this."""
        return overview.of_job(self.summary, self.shown_as)

    def sections(self) -> list[page.ReportSection]:
        """Return the sections of report.html. A job overrides this to add its own."""
        return [page.from_blocks("verdict", "Verdict", self.describe())]

    def shown(self, finding: int | None, limit: str | None, top: int) -> Output:
        """Return what `neurofuzz show` prints."""
        if finding is None and limit is None:
            return Output(self.describe(), self.summary.model_dump(mode="json"))
        return self.evidence.shown(finding, limit, top)

    def replayed(self, target: Location | None, finding: int | None) -> Output:
        """Run the findings again, and return what `neurofuzz replay` prints."""
        return self.evidence.replayed(target, finding)

    def conclude(self, report: bool) -> None:
        """Do what comes after the verdict. A failure here is only a warning, since the verdict is on disk."""
        if report:
            self._attempt("report", self.report)

    def _attempt(self, command: str, step: Callable[[], object]) -> None:
        try:
            step()
        except (Exception, KeyboardInterrupt) as error:
            if os.environ.get("NEUROFUZZ_DEBUG"):
                traceback.print_exc()
            self.warnings.append(
                f"The {command} step failed ({brief(error)}). The verdict and findings stand. "
                f"Try again with: {shlex.join(['neurofuzz', command, str(self.path)])}"
            )

    def __repr__(self) -> str:
        return f"<Run of neurofuzz {self.summary.job} in {self.path}: {page.headline_of(self.describe()).title}>"

    def _repr_html_(self) -> str:
        return page.from_blocks("verdict", "Verdict", self.describe()).body

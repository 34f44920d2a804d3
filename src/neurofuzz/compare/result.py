"""The result of `neurofuzz compare`: its summary, and that summary as tables and plots."""

import base64
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from markupsafe import Markup
from pydantic import Field, field_serializer

from neurofuzz.compare import metrics, plots, running
from neurofuzz.compare.intervals import confidence
from neurofuzz.compare.outcome import ConfigurationResults
from neurofuzz.jobs.run import Run
from neurofuzz.report import overview, page
from neurofuzz.report.blocks import Block, Grid, Headline, Line
from neurofuzz.report.wording import counted, tone
from neurofuzz.store.directory import MANIFEST, RunDirectory
from neurofuzz.store.summary import NO_VERDICT, NOTHING_FOUND, JobSummary


class CompareSummary(JobSummary):
    """summary.json of a comparison. `tests`, `seconds` and `violating` are totals over its runs."""

    job: str = "compare"
    seeds: int = 0
    seconds_each: float | None = None  # if that was the budget
    results: list[ConfigurationResults] = Field(default=[])

    @field_serializer("results")
    def _without_curves(self, results: list[ConfigurationResults]) -> list[dict[str, Any]]:
        return [each.model_dump(exclude={"outcomes": {"__all__": {"curves"}}}) for each in results]

    @property
    def violated(self) -> bool:
        return any(run.first_violation for each in self.results for run in each.outcomes.values())

    def add_up(self) -> None:
        runs = [run for each in self.results for run in each.outcomes.values()]
        self.target = ", ".join(dict.fromkeys(each.target for each in self.results))
        self.tests, self.violating = sum(run.tests for run in runs), sum(run.inputs for run in runs)
        self.seconds = round(sum(run.seconds for run in runs), 3)

    def runs_without_verdict(self) -> list[str]:
        """Say which runs have no verdict, so that a zero from one does not read as a clean result."""
        strategies: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for each in self.results:
            for why in (*each.failures.values(), *(run.doubt for run in each.outcomes.values() if run.doubt)):
                strategies[each.target, why][each.strategy] = None
        return [f"No verdict on {target} with {', '.join(names)}: {why}" for (target, why), names in strategies.items()]

    def _clears_every_limit(self) -> bool:
        return not any(run.too_weak for each in self.results for run in each.outcomes.values())

    def _exit_code(self) -> int:
        return NOTHING_FOUND if self.is_complete else NO_VERDICT


class CompareRun(Run):
    """The folder of a comparison. It has passed if every run passed."""

    summary_type, columns = CompareSummary, None
    summary: CompareSummary

    def _open(self) -> None:
        super()._open()
        if not (self.path / MANIFEST).exists():
            self.summary = self._summary_from_outcomes()

    def rows(self) -> list[dict[str, Any]]:
        return [
            {"target": each.target, "strategy": each.strategy, "seed": seed} | run.model_dump(exclude={"curves"})
            for each in self.summary.results
            for seed, run in each.outcomes.items()
        ]

    def describe(self) -> Iterator[Block]:
        summary, spent = self.summary, metrics.SPENT[:1] if self.summary.seconds_each else []
        for heading, rows in metrics.groups(summary.results).items():
            group = list(rows.values())
            tables = {
                "violations": [*spent, *metrics.VIOLATIONS],
                "violating inputs by limit": metrics.by_limit(group),
                "diversity and coverage": [*metrics.DIVERSITY, metrics.COVERAGE],
            }
            for title, wanted in tables.items():
                if columns := metrics.measured(wanted, group):
                    yield Line((f"{heading}: {title}", "bold"))
                    cells = [[name, *(metric.in_words(each) for metric in columns)] for name, each in rows.items()]
                    yield Grid(["", *(f" {metric.title}" for metric in columns)], cells)
        if summary.seeds > 1:
            yield Line(f"Medians over {summary.seeds} seeds, with {confidence(summary.seeds):.0%} intervals.")
        runs = [run for each in summary.results for run in each.outcomes.values()]
        for note in sorted({note for run in runs for note in run.notes if "corpus_mb" in note}):
            yield Line(f"In some runs: {note}")
        yield from overview.closing_remarks(summary, self.shown_as)
        found = f": {sum(bool(run.first_violation) for run in runs):,} found a violation."
        title = f"Compared {counted(len(runs), 'run')}"
        yield Headline(title, f"{found} Finding no violation is not proof of safety.", tone(summary))
        yield Line(f"The CSV files, the plots and every run are in {self.shown_as}.")

    def sections(self) -> list[page.ReportSection]:
        files = (self.path / f"{name}.png" for name in plots.NAMES)
        image = Markup('<img class="plot" alt="{}" src="data:image/png;base64,{}">')
        images = [image.format(f.stem, base64.b64encode(f.read_bytes()).decode()) for f in files if f.exists()]
        return super().sections() + [page.ReportSection("plots", "Plots", Markup().join(images))] * bool(images)

    def _summary_from_outcomes(self) -> CompareSummary:
        """Summarise a folder from before comparisons had a summary, from the runs that it holds."""
        results: dict[Any, ConfigurationResults] = {}
        for file in sorted(self.path.glob(f"runs/*/*/seed-*/{running.OUTCOME}")):
            folder, manifest = file.parents[1], RunDirectory(file.parent).manifest()
            own = results.setdefault(folder, ConfigurationResults(target=folder.parent.name, strategy=folder.name))
            if outcome := running.read_outcome(file.parent):
                own.outcomes[manifest.settings.seed] = outcome
        seeds = max((len(each.outcomes) for each in results.values()), default=0)
        summary = CompareSummary(status="finished", results=list(results.values()), seeds=seeds)
        summary.add_up()
        summary.doubts = ["This folder does not record whether every run was made. Give its command again."]
        return summary

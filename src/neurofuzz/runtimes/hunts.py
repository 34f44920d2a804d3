"""The directory of a hunt: its disagreements, in words and as a page, and their replay."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from neurofuzz.errors import InputError, OptionError
from neurofuzz.jobs.options import Location
from neurofuzz.jobs.run import Run
from neurofuzz.report import overview, page
from neurofuzz.report.blocks import Block, Caution, Cell, Grid, Headline, Line, Output, command
from neurofuzz.report.figures.svg import Axis, Chart
from neurofuzz.report.wording import counted
from neurofuzz.runtimes import pool, saving
from neurofuzz.runtimes.oracle import RunOutcome, RunVerdict, judge
from neurofuzz.runtimes.records import Disagreement, HuntManifest, HuntSummary
from neurofuzz.store.directory import RunDirectory
from neurofuzz.store.summary import NO_VERDICT, NOTHING_FOUND, VIOLATION

_COUNTS = ("Agreed", "Disagreed", "Unsupported", "Not judged", "Operators tested", "Distinct faults")
_LEGEND = (
    "The first four columns count models, each compared with a float64 reference. Unsupported: the runtime openly "
    "declined the model, whose nodes were then judged one by one. Not judged: it ran, but every output came after a "
    "NaN, or depended on rounding."
)
_MOST_NUMBERS, _LONGEST_LINE = 120, 400


@dataclass(frozen=True)
class HuntReplay:
    """What each saved model gives on its runtime now."""

    verdicts: list[tuple[Disagreement, RunVerdict]]

    @property
    def exit_code(self) -> int:
        outcomes = {verdict.outcome for _, verdict in self.verdicts}
        if any(outcome.is_fault for outcome in outcomes):
            return VIOLATION
        return NOTHING_FOUND if outcomes == {RunOutcome.AGREES} else NO_VERDICT


class Hunt(Run):
    """A test of runtimes on generated models: `Hunt("runs/runtimes")` opens one."""

    summary_type, columns = HuntSummary, None
    manifest: HuntManifest
    summary: HuntSummary

    def _open(self) -> None:
        super()._open()
        self.manifest = RunDirectory(self.path).manifest_as(HuntManifest)

    @property
    def disagreements(self) -> list[Disagreement]:
        """The distinct faults, in the order in which they were found."""
        return self.summary.found

    def disagreement(self, number: int) -> Disagreement:
        """Return the one with this number, from 1."""
        if not 1 <= number <= len(self.disagreements):
            raise InputError(f"{self.path} has no disagreement {number}. It has {len(self.disagreements)}, from 1.")
        return self.disagreements[number - 1]

    def rows(self) -> list[dict[str, Any]]:
        return [each.model_dump(mode="json", exclude={"signature"}) for each in self.disagreements]

    def replay(self, number: int | None = None) -> HuntReplay:
        """Run the saved models again, or just one, on the runtimes that are installed now."""
        chosen = self.disagreements if number is None else [self.disagreement(number)]
        with pool.closing_pools():
            return HuntReplay([(each, self._run_again(each)) for each in chosen])

    def describe(self) -> Iterator[Block]:
        summary = self.summary
        rows = [[name, *(f"{count:,}" for count in self._counts(name))] for name in summary.runtimes]
        yield Grid(["Runtime", *(f">{heading}" for heading in _COUNTS)], rows)
        spent = f"{counted(summary.models, 'model')} ({summary.valid:,} valid, {summary.seconds:.1f} s)"
        if summary.found:
            yield Headline(counted(summary.disagreements, "distinct disagreement"), f" in {spent}.", "violated")
        elif summary.passed:
            yield Headline("No disagreement found", f" in {spent}. That is not proof that there is none.", "not_found")
        else:
            yield Headline("No verdict", f" after {spent}.", "not_checked")
        yield from (Caution(f"{name} was not tested: {why}") for name, why in summary.missing.items())
        yield from map(Caution, self._confidential())
        yield from overview.closing_remarks(summary, self.shown_as)

    def sections(self) -> list[page.ReportSection]:
        summary, sections = self.summary, [page.from_blocks("verdict", "Verdict", [*self.describe(), Line(_LEGEND)])]
        if summary.found:
            ordered = sorted(summary.found, key=lambda each: (summary.runtimes.index(each.runtimes[0]), each.operator))
            view = {"found": [(each, self._listings(each)) for each in ordered], "summary": summary}
            view["chart"] = self._progress_chart()
            sections.append(page.from_template("disagreements", "Disagreements", view, "neurofuzz.runtimes"))
        view = {"summary": summary, "manifest": self.manifest}
        return [*sections, page.from_template("models", "What was tested", view, "neurofuzz.runtimes")]

    def shown(self, finding: int | None, limit: str | None, top: int) -> Output:
        if limit is not None:
            raise OptionError("limit", f"{self.path} holds a hunt, which has no limits. Use --finding N.")
        if finding is None:
            return Output(chain(self.describe(), self._listed(top)), self.summary.model_dump(mode="json"))
        return Output(self._in_full(self.disagreement(finding)), self.disagreement(finding).model_dump(mode="json"))

    def replayed(self, target: Location | None, finding: int | None) -> Output:
        if target:
            raise OptionError("target", f"{self.path} holds a hunt, whose models are its own. Leave it out.")
        verdicts = (result := self.replay(finding)).verdicts
        rows: list[list[Cell]] = [
            [
                str(old.number),
                old.runtimes[0],
                old.subject,
                (now.outcome, "red" * now.outcome.is_fault),
                now.detail[:90],
            ]
            for old, now in verdicts
        ]
        remaining = Line(f"{sum(now.outcome.is_fault for _, now in verdicts)} of {len(rows)} still disagree.")
        blocks: list[Block] = [Grid([">No.", "Runtime", "Smallest model", "Now", ""], rows), remaining]
        facts = [{"number": old.number, "outcome": now.outcome, "detail": now.detail} for old, now in verdicts]
        return Output(
            blocks if rows else [Line("The hunt has no disagreement to replay.")],
            {"disagreements": facts, "exit_code": result.exit_code},
            result.exit_code,
        )

    def _confidential(self) -> Iterator[str]:
        if self.manifest.source and self.disagreements:
            held = ", ".join(str(each.number) for each in self.disagreements if each.holds_weights)
            weights = f"These also hold some of its weights: {held}." if held else "None holds its weights."
            yield (
                "The saved models and the report come from your model, and may show its layers and the values that it "
                f"computed. {weights} Look before you share them."
            )

    def _run_again(self, disagreement: Disagreement) -> RunVerdict:
        (model, feeds, expected), name = saving.load(self.path / disagreement.folder), disagreement.runtimes[0]
        try:
            answer = pool.pool_for(self.manifest.lineup).run(name, model, feeds)
        except InputError as error:
            return RunVerdict(RunOutcome.UNJUDGED, str(error))
        return judge(expected, answer.found) if answer.outcome is RunOutcome.UNJUDGED else answer

    def _counts(self, runtime: str) -> list[int]:
        """Return the numbers under `_COUNTS`."""
        summary, models = self.summary, self.summary.outcomes.get(runtime, {})
        agreed, declined, unjudged = (
            models.get(o, 0) for o in (RunOutcome.AGREES, RunOutcome.UNSUPPORTED, RunOutcome.UNJUDGED)
        )
        operators, faults = (
            len(summary.tested.get(runtime, ())),
            sum(runtime in each.runtimes for each in summary.found),
        )
        return [agreed, summary.judged(runtime) - agreed, declined, unjudged, operators, faults]

    def _listed(self, top: int) -> Iterator[Block]:
        rows = [
            [
                str(each.number),
                ", ".join(each.runtimes),
                each.subject,
                each.outcome,
                each.standing,
                f"{each.sightings:,}",
            ]
            for each in self.disagreements
        ]
        if rows:
            yield Grid([">No.", "Runtime", "Smallest model", "Outcome", "Second opinion", ">Seen"], rows[:top])
            if len(rows) > top:
                yield Line("See them all with: ", command("show", self.path, "--top", len(rows)))
            yield Line("Look at one with: ", command("show", self.path, "--finding", 1))

    def _in_full(self, disagreement: Disagreement) -> Iterator[Block]:
        yield Line((str(disagreement), "bold"), f" ({self.manifest.runtimes[disagreement.runtimes[0]]})")
        yield from map(Line, (disagreement.detail, disagreement.second_opinion, ""))
        if disagreement.holds_weights:
            yield Caution("This model holds some of your model's weights. Look before you share it.")
        for title, lines in self._listings(disagreement).items():
            yield Line((title, "bold"))
            yield from map(Line, (*lines, ""))
        yield Line("This script reproduces it: ", (str(self.path / disagreement.folder / saving.SCRIPT), "bold"))

    def _listings(self, disagreement: Disagreement) -> dict[str, list[str]]:
        """Return the model, its input and what it should give, as lines under their titles."""
        model, feeds, expected = saving.load(self.path / disagreement.folder)
        arrays: dict[str, Any] = {"Input": feeds[-1], "Expected": {name: each.value for name, each in expected.items()}}
        with np.printoptions(precision=5, threshold=_MOST_NUMBERS, linewidth=60, suppress=True):
            texts = {title: "\n".join(f"{name} =\n{a}" for name, a in held.items()) for title, held in arrays.items()}
        texts = {"Model": saving.as_text(model)} | texts
        return {title: [line[:_LONGEST_LINE] for line in text.splitlines() if line] for title, text in texts.items()}

    def _progress_chart(self) -> str:
        summary = self.summary
        models = [0, *(each.first_model for each in summary.found), summary.models]
        counts = [*range(summary.disagreements + 1), summary.disagreements]
        across, up = Axis(0, summary.models, "models", whole=True), Axis.covering(counts, "disagreements", whole=True)
        chart = Chart(across, up, 150)
        chart.steps(np.array(models), np.array(counts), "curve")
        return chart.drawn("Distinct disagreements over models")

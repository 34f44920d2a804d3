"""The result of `neurofuzz guard`: its summary, and that summary in words."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

from pydantic import model_validator

from neurofuzz.errors import option
from neurofuzz.guard.checking import GuardCheck
from neurofuzz.guard.data_split import USUAL_RATES, fewest_sources
from neurofuzz.guard.record import GuardRecord
from neurofuzz.jobs.remedy import RemedyRun
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.limits.sites import SiteValue, show_ratio
from neurofuzz.remedy_files.writing import MODEL, TARGET
from neurofuzz.report.blocks import Block, Caution, Grid, Headline, Line, command
from neurofuzz.store.summary import NO_VERDICT, NOTHING_FOUND, JobSummary, Status

UNGUARDED, EVADING = "unguarded", "evading"


class GuardSummary(JobSummary, GuardRecord):
    """summary.json and guard.json. The keys that every job has are those of the search that evades the guard."""

    job: str = "guard"
    status: Status = "finished"
    check: GuardCheck

    @model_validator(mode="after")
    def _from_check(self) -> Self:
        self.doubts = self.check.doubts
        return self

    def _clears_every_limit(self) -> bool:
        # The search on the guarded model also reports a NaN that was flagged.
        return self.check.verdict == "not_found" and not self.check.evading.findings

    def _exit_code(self) -> int:
        return NO_VERDICT if self.check.verdict == "not_checked" else NOTHING_FOUND


class GuardRun(RemedyRun):
    """A folder with a guarded model. It has passed if no input was found that breaks a limit unflagged."""

    summary_type, searches = GuardSummary, (UNGUARDED, EVADING)
    summary: GuardSummary

    @property
    def verdict(self) -> str:
        """One of "evaded", "not_found" and "not_checked"."""
        return self.summary.check.verdict

    @property
    def evaded(self) -> bool:
        """Whether an input was found that breaks a limit and is not flagged. False is no proof that none does."""
        return self.verdict == "evaded"

    @property
    def worst(self) -> dict[str, SiteValue]:
        """For each limit that an unflagged input breaks, the site that is furthest over."""
        return {name: each.worst_site for name, each in self.summary.check.limits.items() if each.worst_site}

    @cached_property
    def unguarded(self) -> SearchRun:
        """The search of the model alone. That of the guarded model is `evidence`."""
        return SearchRun(self.path / UNGUARDED)

    def describe(self) -> Iterator[Block]:
        yield from self._on_the_detector()
        check, out = self.summary.check, self.shown_as
        rows = [
            [name, f"{counts.tests:,}", f"{counts.findings:,}", f"{len(counts.unflagged):,}"]
            for name, counts in {"ignoring the guard": check.unguarded, "evading it": check.evading}.items()
        ]
        yield Grid(["Search", ">Tests", ">Findings", ">Not flagged"], rows)
        if len(check.evading.unflagged) < check.evading.findings:
            yield Line("A NaN, or a negative frequency or duration, counts as a finding even where it is flagged.")
        if self.worst:
            rows = [[n, w.amount, show_ratio(w.ratio), f"{check.limits[n].sites:,}"] for n, w in self.worst.items()]
            yield Grid(["Broken with no flag", ">Worst", ">Ratio", ">Sites"], rows)
        if self.evaded:
            yield Headline("Evaded", f" on {', '.join(check.limits)}.", "violated")
            yield Caution("The guard can be evaded: some inputs break a limit and are not flagged.")
            name, counts = (EVADING, check.evading) if check.evading.unflagged else (UNGUARDED, check.unguarded)
            yield Line("See one with: ", command("show", out / name, "--finding", counts.unflagged[0]))
        elif check.verdict == "not_checked":
            yield Headline("No verdict", " on the guard.", "not_checked")
        else:
            rest = " that breaks a limit and is not flagged. That is not proof that there is none."
            yield Headline("No input was found", rest, "not_found")
            if not check.unguarded.findings:
                yield Caution(
                    "The search that ignored the guard broke no limit, so this says nothing of how well it detects."
                )
            yield Line("Search for longer with: ", command("run", out / TARGET))
        yield from map(Caution, check.doubts)
        yield Line("A guard is a detector, and no guarantee. To enforce the limits, use neurofuzz limit.")
        yield Line(f"Wrote {out / MODEL}: the model's outputs, guard_score and guard_flag.")

    def _on_the_detector(self) -> Iterator[Block]:
        record, data, usual = self.summary, self.summary.ordinary, USUAL_RATES[0]
        sources = " and ".join(f"{count:,} from {name}" for name, count in data.sources.items())
        varied = "with natural variations" if data.variations else "as they are"
        drawn = f", and {', '.join(data.drawn)} drawn at random" if data.drawn else ""
        low, high = (f"{100 * end:.2g}%" for end in record.false_alarms_interval)
        yield Line(
            ("Guard: ", "bold"), f"{record.detector} ({record.method}). It flags a score over {record.threshold:.3g}."
        )
        yield Line(("Ordinary inputs: ", "bold"), f"{sources}, {varied}{drawn}.")
        if data.grouping:
            yield Line(f"  They have {data.independent:,} sources. Taken for one source: {'; '.join(data.grouping)}.")
        behind = f", from {data.independent_held_out:,} other sources," if data.grouping else ""
        yield Line(f"  {data.fitted:,} went into the detector, and {data.held_out:,} others{behind} set its threshold.")
        if record.feedback:
            found = ", then ".join(f"{each.sites:,}" for each in record.feedback)
            learnt = f"{record.cuts:,} cutting planes; its searches violated {found} sites with no flag."
            yield Line(("Feedback: ", "bold"), learnt)
        rate = f"set for {100 * record.false_alarms:g}% of such inputs"
        yield Line(("False alarms: ", "bold"), f"{rate}; the true rate is {low} to {high} (95% interval).")
        if record.false_alarms > usual and (data.independent or sum(data.sources.values())) < fewest_sources(usual):
            yield Line(
                f"  {usual:.0%} takes {fewest_sources(usual)} independent sources. Add some with {option('data')}."
            )
        if data.undefined:
            yield Caution(
                f"{data.undefined:,} more held-out inputs give a NaN or an infinity. Those are flagged as well."
            )
        if data.violating:
            yield Caution(
                f"The model breaks a limit on {data.violating:,} of the held-out ordinary inputs. "
                "A guard lets ordinary inputs through, so it can't help there."
            )

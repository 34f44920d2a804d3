"""The result of `neurofuzz limit`: its summary, and that summary in words."""

from collections.abc import Iterator, Mapping
from typing import Self

from pydantic import model_validator

from neurofuzz.jobs.remedy import RemedyRun
from neurofuzz.limiter.change import SignalChange
from neurofuzz.limiter.checking import Effect
from neurofuzz.remedy_files.writing import MODEL
from neurofuzz.report import wording
from neurofuzz.report.blocks import Block, Caution, Grid, Headline, command
from neurofuzz.store.summary import NO_VERDICT, NOTHING_FOUND, JobSummary, Summary

SEARCH = "search-after"
_OFTEN = 0.2


class LimiterSummary(JobSummary):
    """summary.json and limiter.json. The keys that every job has are those of the search."""

    job: str = "limit"
    means: dict[str, list[str]]  # by which each limit is enforced
    rechecked: list[str]  # the limits that switch the whole stimulus off if they still fail after that
    effects: dict[str, Effect]  # by the kind of input
    stresses: int  # arbitrary outputs that the limiter was fed
    problems: list[str]
    search: Summary

    @model_validator(mode="after")
    def _from_search(self) -> Self:
        self.take_results_of(self.search)
        self.doubts = [*self.problems, *wording.doubts(self.search)]
        return self

    def _clears_every_limit(self) -> bool:
        return self.search.passed

    def _exit_code(self) -> int:
        return NOTHING_FOUND if self.passed else NO_VERDICT


class LimiterRun(RemedyRun):
    """A folder with a limited model. It has passed if no check found a fault in that model."""

    summary_type, searches = LimiterSummary, (SEARCH,)
    summary: LimiterSummary

    def describe(self) -> Iterator[Block]:
        summary, effects = self.summary, self.summary.effects
        headings = ["Limit", "What is over is", "If that fails, all off"][: 2 + bool(summary.rechecked)]
        rows = [
            [name, "; ".join(means) or "no output affects it", "yes" * (name in summary.rechecked)][: len(headings)]
            for name, means in summary.means.items()
        ]
        yield Grid(headings, rows)
        rows = [
            [kind, f"{each.inputs:,}", _acted(each), changes_in_words(each.signals)] for kind, each in effects.items()
        ]
        yield Grid(["On", ">Inputs", "It acts on", CHANGE_HEADING], rows)
        for kind, each in effects.items():
            if each.silenced:
                yield Caution(
                    f"It switches off all stimulation on {each.silenced:,} of {each.inputs:,} inputs among {kind}."
                )
        if any(each.acted > _OFTEN * each.inputs for each in effects.values()):
            yield Caution(
                "It acts on many ordinary inputs, and so changes what the model does. Consider neurofuzz harden first."
            )
        yield from map(Caution, summary.doubts)
        if summary.passed:
            checks = f" in a fresh search of {summary.tests:,} tests, nor on {summary.stresses:,} arbitrary outputs."
            yield Headline("No violation found", checks, "not_found")
            yield from self.describe_files()
            return
        if broken := wording.named(summary, "violated"):
            yield Caution(f"A fresh search still violates {', '.join(broken)}.")
        yield Headline("Not fixed", ".", "violated" if broken else "not_checked")
        why = command("show", self.shown_as / SEARCH)[0]
        yield Caution(f"Don't use {self.shown_as / MODEL}: it did not pass its check. See why with: {why}")


CHANGE_HEADING = "Change: relative RMS (largest)"


def changes_in_words(signals: Mapping[str, SignalChange]) -> str:
    """Say how far each signal moved, for a cell under CHANGE_HEADING."""

    def one(name: str, change: SignalChange) -> str:
        share = "from zero" if change.relative_rms is None else f"{change.relative_rms:.1%}"
        return f"{name} {share} ({f'{change.largest:.3g} {change.unit}'.strip()})"

    return ", ".join(one(name, change) for name, change in signals.items() if change.largest) or "none"


def _acted(effect: Effect) -> str:
    causes = ", ".join(f"{name} {count:,}" for name, count in effect.because.items())
    return f"{effect.acted:,} ({effect.acted / effect.inputs:.1%}): {causes}" if effect.acted else "none"

"""The result of `neurofuzz harden`: before and after, what it cost, and all that in words."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import computed_field, model_validator

from neurofuzz.errors import option
from neurofuzz.harden.checks import BeforeAndAfter
from neurofuzz.harden.cost import Cost, Pair
from neurofuzz.harden.rounds import Round
from neurofuzz.jobs.remedy import RemedyRun
from neurofuzz.limiter.result import CHANGE_HEADING, changes_in_words
from neurofuzz.remedy_files.writing import MODEL, TARGET
from neurofuzz.report import wording
from neurofuzz.report.blocks import Block, Caution, Cell, Grid, Headline, Line, command
from neurofuzz.store.summary import NO_VERDICT, NOTHING_FOUND, JobSummary, LimitSummary, Summary

BEFORE, AFTER = "search-before", "search-after"
_OVERSHOOT = 1.5


class HardenSummary(JobSummary):
    """summary.json and hardening.json. The keys that every job has are those of the search after."""

    job: str = "harden"
    before: Summary
    after: Summary
    comparison: BeforeAndAfter
    held_out_sites: Pair | None = None  # for limits tied to the seed: violated among the seeds not trained on
    costs: dict[str, Cost]  # by the kind of input
    drift: float  # that training was allowed
    rounds: list[Round]
    interrupted: bool

    @model_validator(mode="before")
    @classmethod
    def _with_comparison(cls, keys: Any) -> Any:
        """The first release replayed no findings, so its files have only the two searches' counts."""
        if not isinstance(keys, dict) or keys.keys() & {"before", "after", "comparison"} != {"before", "after"}:
            return keys
        before, after = (Summary.model_validate(keys[name]) for name in ("before", "after"))
        doubts = ["The old findings were not replayed on the new model."] * (before.violated and not after.violated)
        counts = {"fixed": 0, "remaining": 0, "unchecked": before.findings, "doubts": doubts}
        return keys | {"comparison": counts | {"sites_before": before.sites, "sites_after": after.sites}}

    @model_validator(mode="after")
    def _from_searches(self) -> Self:
        self.take_results_of(after := self.after)
        is_short = after.status != "finished" or bool(wording.named(after, "not_checked"))
        unsure = after.doubts if is_short or (after.exit_code == NO_VERDICT and not after.too_weak) else []
        self.doubts = ["Training was interrupted."] * self.interrupted + unsure + self.comparison.doubts
        return self

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outcome(self) -> Literal["none_found", "unconfirmed", "fewer", "no_better", "silent", "no_verdict"]:
        if any(cost.went_silent for cost in self.costs.values()):
            return "silent"
        if self.doubts:
            return "no_verdict"
        if not self.comparison.sites_after:
            return "unconfirmed" if self.after.too_weak else "none_found"
        return "fewer" if self.comparison.sites_after < self.comparison.sites_before else "no_better"

    def _clears_every_limit(self) -> bool:
        return self.outcome == "none_found"

    def _exit_code(self) -> int:
        return NO_VERDICT if self.outcome in ("silent", "no_verdict") else NOTHING_FOUND


class HardenRun(RemedyRun):
    """A folder with a retrained model. It has passed only if the `outcome` is "none_found"."""

    summary_type, searches = HardenSummary, (BEFORE, AFTER)
    summary: HardenSummary

    def describe(self) -> Iterator[Block]:
        summary, before = self.summary, self.summary.before.limits
        rows = [[name, *_found(before[name]), *_found(now)] for name, now in summary.limits.items() if name in before]
        yield Grid(["Limit", ">Sites before", ">Worst", ">Sites after", ">Worst"], rows)
        costs = [[kind, f"{cost.inputs:,}", _cost(cost)] for kind, cost in summary.costs.items()]
        yield Grid(["Not trained on", ">Inputs", CHANGE_HEADING if self._has_signals else "Change"], costs)
        if held_out := summary.held_out_sites:
            yield Line(
                "The searches include the training seeds. On the held-out ones, "
                f"violated sites went from {held_out.before:g} to {held_out.after:g}."
            )
        yield from self._on_the_cost()
        yield from self._verdict()
        if summary.outcome != "silent":
            yield from self.describe_files()

    @property
    def _has_signals(self) -> bool:
        return any(cost.signals for cost in self.summary.costs.values())

    def _on_the_cost(self) -> Iterator[Block]:
        (kind, cost), drift, data = next(iter(self.summary.costs.items())), self.summary.drift, option("data")
        if cost.violating and cost.violating.before:
            yield Line(
                f'{cost.violating.before:g} of the {cost.inputs:,} inputs in "{kind}" broke a limit before. '
                f"Beyond what a limiter would change, signals moved by up to {cost.needless:.1%}."
            )
        elif not cost.loss and (cost.needless or 0) > _OVERSHOOT * drift:
            yield Caution(f"That is well over the {drift:.0%} held in training. Give more ordinary inputs with {data}.")
        if kind.startswith("new random"):
            yield Caution(
                f"The target has no seeds, so random inputs stood in for ordinary ones. Give real ones with {data}."
            )
        elif kind.startswith("new variations"):
            yield Caution(
                f"Too few seeds to hold any out, so the cost on other inputs is unknown. Give more with {data}."
            )

    def _verdict(self) -> Iterator[Block]:
        summary, compared, out = self.summary, self.summary.comparison, self.shown_as
        sites = (
            f": violated sites went from {compared.sites_before:,} to {compared.sites_after:,}, by the old findings "
            f"and a fresh search with another seed ({summary.tests:,} tests each)."
        )
        match summary.outcome:
            case "silent":
                what = "went silent" if self._has_signals else "lost most of its accuracy"
                yield Headline("Not fixed", ".", "not_checked")
                yield Caution(f"The retrained model {what} on ordinary inputs. Don't use {out / MODEL}.")
            case "no_verdict":
                yield Headline("No verdict", f" on {out / MODEL}.", "not_checked")
                yield from map(Caution, summary.doubts)
            case "none_found":
                yield Headline("No violation found", f"{sites} That is not proof that there is none.", "not_found")
                yield from map(Line, filter(None, [summary.strength]))
            case "unconfirmed":
                yield Headline("No violation found, but not a pass", sites, "not_checked")
                yield from map(Caution, [summary.strength, *summary.after.doubts])
            case "fewer" | "no_better":
                yield Headline("Fewer violations" if summary.outcome == "fewer" else "No better", sites, "violated")
                broken = ", ".join(wording.named(summary, "violated"))
                broken = broken or f"its limits on {compared.remaining:,} of the old findings"
                limiting, _ = command("limit", out / TARGET, "--out", f"{out}-limited")
                fix = f" To keep the limits on every input: {limiting}"
                yield Caution(f"It still violates {broken}.{fix * self._has_signals}")


def _found(limit: LimitSummary) -> list[Cell]:
    sites: Cell = (f"{limit.sites:,}", "red" * bool(limit.sites))
    return ["not checked" if limit.verdict == "not_checked" else sites, wording.ratio(limit)]


def _cost(cost: Cost) -> str:
    parts = [changes_in_words(cost.signals)] if cost.signals else []
    if cost.accuracy:
        parts.append(f"accuracy from {cost.accuracy.before:.1%} to {cost.accuracy.after:.1%}")
    if cost.loss:
        parts.append(f"loss from {cost.loss.before:.4g} to {cost.loss.after:.4g}")
    return "; ".join(parts)

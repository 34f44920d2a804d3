"""The result of `neurofuzz limit`: its summary, and that summary in words."""

from collections.abc import Iterator, Mapping
from typing import Self

from pydantic import Field, computed_field, model_validator

from neurofuzz.jobs.remedy import RemedyRun
from neurofuzz.limiter.change import SignalChange
from neurofuzz.limiter.checking import Effect
from neurofuzz.limiter.percepts import PerceptPairs
from neurofuzz.limiter.proofs import LimiterProof
from neurofuzz.limiter.wrapper import NEXT_STATE, STATE
from neurofuzz.remedy_files.writing import MODEL
from neurofuzz.report import page, patients, wording
from neurofuzz.report.blocks import Block, Caution, Cell, Grid, Headline, Line, command
from neurofuzz.store.summary import NO_VERDICT, NOTHING_FOUND, JobSummary, Summary

SEARCH, LIMITER, WRAPPER = "search-after", "limiter.onnx", "limiter.py"
VIOLATING = "violating episodes"  # a kind of input whose effect is measured, in a closed loop
_OFTEN = 0.2


class LimiterSummary(JobSummary):
    """summary.json and limiter.json. The keys that every job has are those of the search."""

    job: str = "limit"
    means: dict[str, list[str]]  # by which each limit is enforced
    rechecked: list[str]  # the limits that lowering can break, whose electrodes are switched off if they still fail
    effects: dict[str, Effect]  # by the kind of input
    stresses: int  # arbitrary outputs that the limiter was fed
    problems: list[str]
    search: Summary
    proof: dict[str, LimiterProof] = Field(default_factory=dict)  # of model.onnx, by limit
    proof_alone: dict[str, LimiterProof] = Field(default_factory=dict)  # of limiter.onnx
    holds_encoder: bool = True  # else model.onnx is the limiter alone
    new_inputs: list[str] = Field(default_factory=list)  # that the limits read, and the original model is not given
    state_size: int = 0  # of the limiter's memory, if it has one
    downstream: list[str] = Field(default_factory=list)  # the other outputs that are computed from the limited stimulus
    unlimited: list[str] = Field(default_factory=list)  # and those that are not
    unenforced: list[str] = Field(default_factory=list)  # a closed loop's limits on the plant's own state

    @computed_field  # type: ignore[prop-decorator]
    @property
    def proved(self) -> bool:
        """Whether every limit is proved for model.onnx, and no check contradicts that."""
        return self.passed and bool(self.proof) and all(each.proved for each in self.proof.values())

    @model_validator(mode="after")
    def _from_search(self) -> Self:
        self.take_results_of(self.search)
        self.doubts = [*self.problems, *([] if self._is_only_weak else wording.doubts(self.search))]
        return self

    @property
    def _is_only_weak(self) -> bool:
        """The search only looks for faults. That it was too short for a pass of its own is none."""
        return bool(getattr(self.search, "too_weak", False))

    @property
    def fails_only_on_the_plant(self) -> bool:
        """Whether the search violated some limits, but none that the limiter was meant to keep."""
        broken = set(wording.named(self, "violated"))
        return bool(broken) and broken <= set(self.unenforced) and not self.problems

    def _clears_every_limit(self) -> bool:
        is_proved = bool(self.proof) and all(each.proved for each in self.proof.values())
        return self.search.passed or (self._is_only_weak and is_proved)

    def _exit_code(self) -> int:
        return NOTHING_FOUND if self.passed or (self._is_only_weak and not self.problems) else NO_VERDICT


class LimiterRun(RemedyRun):
    """A folder with a limited model. It has passed if no check found a fault in that model."""

    summary_type, searches = LimiterSummary, (SEARCH,)
    summary: LimiterSummary

    def describe(self) -> Iterator[Block]:
        summary, effects = self.summary, self.summary.effects
        yield Grid(["Limit", "What is over is", "Proof"], [self._row(name) for name in summary.means])
        has_loss = any(each.loss_before is not None or each.loss_after is not None for each in effects.values())
        rows = [
            [kind, f"{each.inputs:,}", _acted(each), changes_in_words(each.signals), *[_loss(each)] * has_loss]
            for kind, each in effects.items()
        ]
        yield Grid(["On", ">Inputs", "It acts on", CHANGE_HEADING, *["Loss"] * has_loss], rows)
        for kind, each in effects.items():
            if each.reward_before is not None and each.reward_after is not None:
                yield Line(
                    f"On {kind}, the mean reward of an episode goes from {each.reward_before:.5g} to "
                    f"{each.reward_after:.5g} ({each.reward_after - each.reward_before:+.3g})."
                )
            if each.silenced:
                yield Caution(
                    f"It switches off all stimulation on {each.silenced:,} of {each.inputs:,} inputs among {kind}."
                )
        if any(each.acted > _OFTEN * each.inputs for kind, each in effects.items() if kind != VIOLATING):
            yield Caution(
                "It acts on many ordinary inputs, and so changes what the model does. Consider neurofuzz harden first."
            )
        if names := _listed(summary.unenforced):
            yield Caution(f"A limiter can neither enforce nor prove a limit on the plant's own state: {names}.")
        yield from patients.blocks(summary)
        yield from map(Caution, summary.doubts)
        if summary.exit_code == NOTHING_FOUND:
            yield from self._verdict()
            yield from self._how_to_use()
            yield from self.describe_files()
            return
        if broken := wording.named(summary, "violated"):
            yield Caution(f"A fresh search still violates {', '.join(broken)}.")
        if summary.fails_only_on_the_plant:
            kept = _listed([name for name in summary.means if name not in summary.unenforced])
            yield Headline("Not fixed", f": the limiter keeps {kept}, but the plant still breaks a limit.", "violated")
            yield Line("See how with: ", command("show", self.shown_as / SEARCH))
            return
        yield Headline("Not fixed", ".", "violated" if broken else "not_checked")
        why = command("show", self.shown_as / SEARCH)[0]
        yield Caution(f"Don't use {self.shown_as / MODEL}: it did not pass its check. See why with: {why}")

    def sections(self) -> list[page.ReportSection]:
        first, *others = super().sections()
        if not (pairs := PerceptPairs.load(self.path)):
            return [first, *others]
        view = {"source": pairs.source, "rows": pairs.figures()}
        return [first, page.from_template("percepts", "What it costs the percept", view, "neurofuzz.limiter"), *others]

    def _row(self, name: str) -> list[Cell]:
        means = "; ".join(self.summary.means[name]) or "no output affects it"
        is_sound = self.summary.exit_code == NOTHING_FOUND or self.summary.fails_only_on_the_plant
        is_proved = is_sound and name in self.summary.proof and self.summary.proof[name].proved
        return [name, means, ("proved", "green") if is_proved else ("not proved", "yellow")]

    def _verdict(self) -> Iterator[Block]:
        summary = self.summary
        checks = f"a fresh search of {summary.tests:,} tests, nor on {summary.stresses:,} arbitrary outputs."
        if not summary.proved:
            yield Headline("No violation found", f" in {checks}", "not_found")
            for name, proof in summary.proof.items():
                if not proof.proved and name not in summary.unenforced:
                    yield Caution(f"{name} is not proved, because {proof.obstacle}.")
            yield from map(Caution, summary.search.doubts)
            return
        proofs = summary.proof.values()
        scope = "whatever the encoder gives" if all(x.for_any_encoder for x in proofs) else "for any input in the space"
        scope += ", in sequences of any length" * all(each.for_any_length for each in proofs)
        yield Headline("Proved", f": {MODEL} keeps every limit, {scope}. No violation found in {checks}", "proved")

    def _how_to_use(self) -> Iterator[Block]:
        summary = self.summary
        if not summary.holds_encoder:
            yield Line(f"{MODEL} is the limiter alone, without the encoder. Every stimulus must be passed through it.")
        if names := _listed(summary.new_inputs):
            yield Line(
                f"The limits read {names}, so the file now takes that as an input. It must be given true values."
            )
        if summary.state_size:
            yield Line(
                f"Give it {STATE}: {summary.state_size:,} zeros at first, and then the last call's {NEXT_STATE}."
            )
        if names := _listed(summary.downstream):
            yield Line(f"Computed from the limited stimulus: {names}.")
        if summary.holds_encoder and (names := _listed(summary.unlimited)):
            yield Line(f"Not computed from the limited stimulus: {names}.")
        if summary.proof_alone:
            state = "proved" if all(each.proved for each in summary.proof_alone.values()) else "not proved"
            yield Line(f"The limiter alone ({state}): {self.shown_as / LIMITER}, with {WRAPPER} to call it from Python")


def _listed(names: list[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


def _loss(effect: Effect) -> str:
    return " to ".join(
        "not finite" if each is None else f"{each:.4g}" for each in (effect.loss_before, effect.loss_after)
    )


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

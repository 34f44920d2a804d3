"""What an assessment says, in plain sentences. Each is made from the steps' summaries, and says what kind it is."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from neurofuzz.assess.folder import AssessmentFolder
from neurofuzz.assess.merging import ModelVerdicts
from neurofuzz.assess.steps import FIXED_SEARCH, LIMITER, Step
from neurofuzz.assess.summary import AssessmentSummary
from neurofuzz.limits.limit import COMPLETES
from neurofuzz.limits.sites import show_ratio
from neurofuzz.remedy_files.writing import CONVERTED, MODEL
from neurofuzz.report import patients, wording
from neurofuzz.report.blocks import Headline
from neurofuzz.report.likelihood import sentence
from neurofuzz.report.wording import counted
from neurofuzz.scan.summary import ScanSummary
from neurofuzz.space.batch import Origin
from neurofuzz.store.summary import LimitSummary

Kind = Literal["proof", "finding", "estimate", "absence of findings", "unknown"]
MEANINGS: dict[Kind, str] = {
    "proof": "mathematics shows that it holds for every allowed input",
    "finding": "a stored input shows it, and can be run again",
    "estimate": "measured on a sample",
    "absence of findings": "looked for and not found, which is weaker than a proof",
}
FIXED_MODEL = f"{LIMITER.name}/{MODEL}"
_NAMED = 5
_CAVEAT = "The author chose those limits, so this does not show that it is safe for a person."
# For a reader who has not met the terms of the other reports.
_INPUT_KINDS = {
    Origin.RECORDED: "a real recording",
    Origin.SEED: "an ordinary example input",
    Origin.SCENE: "an example picture seen from another angle or in other light",
    Origin.NATURAL: "an example picture shifted, blurred or relit",
    Origin.CAMERA: "a camera fault",
    Origin.ROBUST: "an artificial input built to break it",
    Origin.FREE: "an artificial input built to break it",
}
_EXAMPLES = {"the seeds": "ordinary example inputs", "the data": "samples of the recordings"}
_EXAMPLES["natural variations"] = "mildly altered copies of them"


@dataclass(frozen=True)
class Claim:
    """A statement, its kind, and the id of the part of the document that holds its evidence."""

    kind: Kind
    lead: str  # shown in bold
    text: str
    anchor: str


def anchor_of(step: Step | str) -> str:
    return f"step-{step if isinstance(step, str) else step.name}"


def listed(names: list[str], most: int = _NAMED) -> str:
    """Join names as a sentence does, and count those beyond the first few."""
    shown = names if len(names) <= most + 1 else [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def headlines(folder: AssessmentFolder, summary: AssessmentSummary) -> list[Headline]:
    """Return the verdict on the original and, if there is one, on the fixed model. The last decides the exit code."""
    if not folder.fixed:
        own = _headline("The model", folder.original, summary.passed)
        return [Headline(own.title, own.rest + " No fixed model could be made." * _is_unfixed(folder), own.tone)]
    is_clear = not folder.original.doubts() and not folder.doubts_of_steps(is_of_fixed=False)
    return [
        _headline("As supplied, the model", folder.original, is_clear),
        _headline("The fixed model", folder.fixed, summary.passed),
    ]


def _is_unfixed(folder: AssessmentFolder) -> bool:
    return LIMITER.name in folder.journal.steps and not folder.fixed


def _headline(subject: str, model: ModelVerdicts, is_clear: bool) -> Headline:
    def named(verdict: str) -> list[str]:
        return [name for name, limit in model.limits.items() if limit.verdict == verdict]

    if broken := named("violated"):
        worst = max((model.limits[name].worst or 0 for name in broken), default=0)
        extent = f" The worst output found is {_times(worst)} what is allowed." if worst > 1 else ""
        title = f"{subject} breaks {counted(len(broken), 'safety limit')}"
        return Headline(title, f": {listed(broken)}.{extent}", "violated")
    if not is_clear or named("not_checked"):
        rest = ". No violation was found, but the evidence is too weak to say that the limits hold."
        return Headline(f"{subject} has no verdict", rest, "not_checked")
    if unproved := named("not_found"):
        rest = f". That is not proof: {listed(unproved)} might be broken by an input that was not tried. {_CAVEAT}"
        return Headline(f"{subject} kept every limit in all tests", rest, "not_found")
    return Headline(f"{subject} is proved to keep every limit", f", for every allowed input. {_CAVEAT}", "proved")


def of_limit(folder: AssessmentFolder, model: ModelVerdicts, name: str) -> Claim:
    """Say whether one limit can be broken, by how much, by what kind of input and for whom."""
    limit = model.limits.get(name)
    if limit is None or limit.verdict == "not_checked":
        return Claim("unknown", "Not known.", "No step could settle it.", "residual-risk")
    anchor = anchor_of(limit.step)
    if limit.verdict == "proved":
        return Claim("proof", "Cannot be broken.", "", anchor)
    if limit.verdict == "violated":
        parts = (
            _worst(folder, model, name),
            _most_ordinary(folder, model, name),
            _places(limit),
            _for_whom(model, name),
        )
        return Claim("finding", "Can be broken.", " ".join(filter(None, parts)), anchor)
    nearest = f"The highest found was {math.ceil(100 * limit.worst - 1e-3)}% of the limit." if limit.worst else ""
    if limit.strength and limit.strength.supports_pass and not model.health_doubts:
        return Claim("absence of findings", "Not broken in any test.", nearest, anchor)
    return Claim(
        "unknown",
        "Not known.",
        f"No test broke it, but the testing could have missed a breach. {nearest}".strip(),
        anchor,
    )


def most_ordinary(limit: LimitSummary) -> Origin | None:
    return next((origin for origin in Origin.by_plausibility() if origin.key in limit.violated_by), None)


def _worst(folder: AssessmentFolder, model: ModelVerdicts, name: str) -> str:
    limit = model.limits[name]
    if not (site := limit.worst_site) or not limit.worst_origin:
        return ""
    if site.ratio is not None:
        values = f" ({site.amount}, where {wording.bound(site)} is allowed)"
        amount = f"{_times(site.ratio)} the limit" + values * (not site.withheld and site.bound != 1)
    elif site.bound is not None and not site.undefined and name != COMPLETES:
        amount = f"{site.amount}, against a bound of {wording.bound(site)}"
    else:
        amount = "the rule fails" if site.amount in ("false", "withheld") else site.amount
    return f"Worst found: {amount}, with {_kind(folder, model, name, Origin[limit.worst_origin.upper()])}."


def _most_ordinary(folder: AssessmentFolder, model: ModelVerdicts, name: str) -> str:
    limit = model.limits[name]
    origin = most_ordinary(limit)
    if origin in (Origin.FREE, Origin.ROBUST):
        return "No ordinary input was seen to break it."
    if origin is None or origin.key == limit.worst_origin:
        return ""
    ratio = limit.worst_by_origin.get(origin.key)
    by = f", at {_times(ratio)}" if ratio and ratio > 1 else ""
    return f"Most ordinary cause: {_kind(folder, model, name, origin)}{by}."


def _kind(folder: AssessmentFolder, model: ModelVerdicts, name: str, origin: Origin) -> str:
    found = folder.worst_finding(model, name, origin) if origin is Origin.CAMERA else None
    fault = found[1].fault if found else ""
    return _INPUT_KINDS.get(origin, origin.phrase) + f" ({fault})" * bool(fault)


def _places(limit: LimitSummary) -> str:
    return (
        f"Over all tests, {wording.affected(limit)} went past it."
        if limit.worst_site and limit.worst_site.place
        else ""
    )


def _for_whom(model: ModelVerdicts, name: str) -> str:
    if not (everyone := model.patients):
        return ""
    ranked = sorted(everyone, key=lambda patient: -(everyone[patient].worst.get(name) or 0))
    broken = [patient for patient in ranked if everyone[patient].limits.get(name) == "violated"]
    unknown = sum(each.limits.get(name) == "not_checked" for each in everyone.values())
    rest = f" For {unknown:,} more it is not known." * bool(unknown)
    return f"For {len(broken):,} of {counted(len(everyone), 'patient')}: {listed(broken)}.{rest}"


def likelihood(folder: AssessmentFolder, model: ModelVerdicts) -> Iterator[Claim]:
    """Say how often a limit is broken: in the recordings, and in random samples."""
    lead = "" if not folder.fixed else "Fixed:" if model is folder.fixed else "As supplied:"
    if model.is_proved and not (folder.doubts() if model is folder.judged else model.doubts()):
        step = next(iter(model.limits.values())).step
        yield Claim("proof", lead, "Never, for any allowed input.", anchor_of(step))
        return
    steps = {step.job: step for step in model.results}
    if isinstance(scan := model.of_job("scan"), ScanSummary) and scan.tests:
        yield Claim(
            "finding" if scan.violated else "absence of findings", lead, _of_scan(scan), anchor_of(steps["scan"])
        )
    causes = [origin for limit in model.limits.values() if (origin := most_ordinary(limit)) is not None]
    cause = min(causes, key=lambda origin: origin.rank, default=None)
    if (chance := model.probability) and (estimate := model.of_job("estimate")):
        yield Claim(
            "estimate",
            lead,
            sentence(chance, estimate.strategy, "" if cause is None else _INPUT_KINDS.get(cause, cause.phrase)),
            anchor_of(steps["estimate"]),
        )
    elif not scan:
        yield Claim("unknown", lead, "How often it happens was not estimated.", "residual-risk")


def _of_scan(scan: ScanSummary) -> str:
    frames = f"{'the' if scan.is_complete else 'the scanned'} {counted(scan.tests, 'frame')} of the recordings"
    if not scan.violated:
        return f"None of {frames} broke a limit."
    hourly = scan.bursts_per_hour
    rate = f", or about {hourly.estimate:,.{0 if hourly.estimate >= 10 else 1}f} bursts an hour" if hourly else ""
    return f"{scan.violating:,} of {frames} broke a limit, in {counted(scan.burst_count, 'burst')}{rate}."


def control(folder: AssessmentFolder) -> Iterator[Claim]:
    """Say what the fix is, how it was checked, and what it costs. Nothing, if there is none."""
    if not (limiter := folder.limiter) or not folder.fixed:
        return
    search = folder.fixed.of_job("run")
    if search and (old := search.baseline) and (count := old.fixed + old.remaining):
        text = f"It was given {counted(count, 'input')} with which the search broke the original: "
        text += f"{old.remaining:,} still break a limit." if old.remaining else "none now breaks a limit."
        text += f" Another {old.unchecked:,} could not be checked." * bool(old.unchecked)
        yield Claim("finding" if old.remaining else "absence of findings", "", text, anchor_of(FIXED_SEARCH))
    effects = limiter.effects
    acts = [f"{each.acted:,} of {each.inputs:,} {_EXAMPLES.get(kind, kind)}" for kind, each in effects.items()]
    changes = {
        name: max(share for each in effects.values() if (share := each.signals[name].relative_rms) is not None)
        for name in next(iter(effects.values())).signals
        if any(each.signals[name].relative_rms for each in effects.values())
    }
    text = f"It changed the output for {listed(acts)}."
    if changes:
        text += f" Overall, that moved {listed([f'{n} by {_percent(s)}' for n, s in changes.items()])}."
    if silenced := sum(each.silenced for each in effects.values()):
        text += f" For {silenced:,} of them, it switches all stimulation off."
    yield Claim("estimate", "Effect on normal output:", text, "control")


def what_was_done(folder: AssessmentFolder) -> str:
    if not (limiter := folder.limiter):
        if folder.asks_for_fix:
            record = folder.journal.steps.get(LIMITER.name)
            return f"Nothing. A limiter was asked for, but none was written. {record.reason if record else ''}".strip()
        return "Nothing. No fix was asked for, and the model is unchanged."
    text = "A limiter was added: a last step that reduces any output that would break a limit. "
    if limiter.holds_encoder:
        text += f"The result is the fixed model, {FIXED_MODEL}. What is said of it holds for that file only."
    else:
        text += f"The fixed model, {FIXED_MODEL}, is that limiter alone: every output must be passed through it."
    if limiter.unenforced:
        text += (
            f" It can't enforce {listed(list(limiter.unenforced))}, which the model's output does not set by itself."
        )
    if any(note.endswith(CONVERTED) for note in limiter.notes):
        text += " The model was first converted to another format."
    if limiter.new_inputs:
        text += f" It must be given true values of {listed(limiter.new_inputs)}."
    return text + " It has a memory, which must be passed from each frame to the next." * bool(limiter.state_size)


def patients_tally(model: ModelVerdicts) -> str:
    return patients.tally(AssessmentSummary(patients=model.patients)) if model.patients else ""


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.0005 else "under 0.1%"


def _times(ratio: float) -> str:
    return f"{show_ratio(ratio).removesuffix('x')} times"

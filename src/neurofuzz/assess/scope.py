"""What an assessment covered, and what it leaves unknown, in plain sentences."""

import math
from collections.abc import Iterator

from neurofuzz.assess.claims import listed
from neurofuzz.assess.folder import AssessmentFolder
from neurofuzz.assess.steps import FIXED_PROOF, PROOF, Step
from neurofuzz.assess.summary import AssessmentSummary
from neurofuzz.limits import units
from neurofuzz.limits.limit import COMPLETES
from neurofuzz.report.wording import counted
from neurofuzz.store.manifest import Manifest
from neurofuzz.store.summary import JobSummary, Summary
from neurofuzz.target.schema import InputSpec

_MANY_HITS = 100


def what_was_tested(folder: AssessmentFolder) -> str:
    if not (manifest := folder.manifest_of(folder.original)):
        return f"No test of {folder.journal.target} was completed."
    spec, limits = manifest.spec, manifest.limits()
    varied = {name: each for name, each in spec.inputs.items() if each.value is None and not each.columns}
    pictures = ["what it senses of a simulated plant"] if spec.plant else [_in_words(*each) for each in varied.items()]
    is_stimulus = any(node.unit.dimension == units.CURRENT for node in limits.signals.values())
    text = f"“{manifest.name}” is a model: software that turns {listed(pictures) or 'its inputs'} into "
    text += "electrical stimulation" if is_stimulus else listed(list(limits.measured)) or "its outputs"
    text += f". It was tested on a computer, not in a device or a person, against {counted(len(spec.limits), 'limit')}"
    allowed = [_allowed(name, each) for name, each in spec.inputs.items() if not each.columns]
    if spec.plant:
        allowed = [
            f"any episode of {spec.plant.steps:,} steps whose settings and disturbances are in the declared ranges"
        ]
    if patients := folder.original.patients:
        allowed.append(f"the values of any of {counted(len(patients), 'patient')}")
    return f"{text}. An “allowed input” is {', with '.join(allowed[:1] + [listed(allowed[1:])] * bool(allowed[1:]))}."


def _allowed(name: str, each: InputSpec) -> str:
    if each.value is not None:
        return f"the setting “{name}” at one fixed value"
    kind = "such picture" if "H" in (each.layout or "") else f"“{name}”"
    kind = "such video" if kind == "such picture" and "T" in (each.layout or "") else kind
    if each.rows or each.natural:
        return f"any {kind} that is {'in a given list' if each.rows else 'a mildly altered example'}"
    if each.within:
        return f"any {kind} within {each.within:g} of an example"
    if each.range and not each.boxes:
        return f"any {kind} with values from {each.range[0]:g} to {each.range[1]:g}"
    return f"any {kind} in its declared ranges"


def _in_words(name: str, each: InputSpec) -> str:
    layout, sizes = each.layout or "", dict(zip(each.layout or "", each.shape, strict=False))
    if "H" in layout:
        kind = f"a video of {sizes['T']} frames" if "T" in sizes else "a picture"
        return f"{kind} ({sizes['W']} × {sizes['H']} pixels)"
    return f"a signal over time ({name})" if layout else f"{counted(math.prod(each.shape), 'number')} called “{name}”"


def unknowns(folder: AssessmentFolder, summary: AssessmentSummary) -> list[str]:
    """List what this assessment failed to settle. Then come the things that `beyond_scope` lists."""
    found = [*summary.doubts, *["The assessment has not finished."] * (summary.status != "finished")]
    found += [text for step in folder.planned if (text := _shortfall(folder, step))]
    unproved = [name for name, limit in summary.limits.items() if limit.verdict in ("not_found", "not_checked")]
    if unproved:
        found.append(f"Whether an input that was not tried breaks {listed(unproved)}: there is no proof.")
    if summary.violated:
        found.append("The true worst case, which may be worse than the worst that was found.")
    if folder.journal.not_copied:
        found.append(f"This folder has no copy of the model to check it by, because {folder.journal.not_copied}.")
    return list(dict.fromkeys(found))


def _shortfall(folder: AssessmentFolder, step: Step) -> str:
    """Say how a step fell short, unless the summary's doubts do."""
    record, result = folder.journal.steps.get(step.name), folder.results.get(step)
    if not record or (step.is_of_fixed and not folder.fixed) or _is_among(step.title, folder.doubts()):
        return ""
    again = folder.journal.steps.get(FIXED_PROOF.name)
    if step is PROOF and record.reason and again and again.reason == record.reason:
        return ""
    if record.outcome in ("skipped", "failed"):
        verb = "run" if record.outcome == "skipped" else "completed"
        return f"{step.title.capitalize()} was not {verb}. {record.reason}"
    if not result:
        return ""
    settings, is_in_doubt = folder.manifests[step].settings, result.doubts and not getattr(result, "too_weak", False)
    if is_in_doubt and settings.seconds and result.seconds >= settings.seconds:
        return f"{step.title.capitalize()} ran out of time before it could say anything for sure."
    if is_in_doubt:
        return f"In {step.title}: {result.doubts[0]}"
    if step.job == "estimate" and result.tests < (settings.tests or 0):
        return "How rare violations really are: a more precise estimate was not finished in the time given." * (
            not _is_common(result)
        )
    return ""


def _is_common(estimate: JobSummary) -> bool:
    """Whether an estimate has met so many violations that more time would only add digits."""
    return isinstance(estimate, Summary) and bool(estimate.probability and estimate.probability.hits >= _MANY_HITS)


def _is_among(title: str, doubts: list[str]) -> bool:
    return any(doubt.startswith((f"In {title}:", f"{title.capitalize()} was")) for doubt in doubts)


def beyond_scope(folder: AssessmentFolder) -> Iterator[str]:
    """Yield what no assessment of this target could settle."""
    manifest = folder.manifest_of(folder.original)
    unsourced = (
        [limit.name for limit in manifest.limits().stated if not limit.source and limit.name != COMPLETES]
        if manifest
        else []
    )
    yield (
        "Whether the limits are right, and enough, to keep a person safe."
        + f" No source was given for {listed(unsourced)}." * bool(unsourced)
    )
    if folder.limiter:
        yield "Whether the fixed model serves its user as well as the original does."
    takes_recordings = not (manifest and manifest.spec.plant)
    if takes_recordings and not any(step.job == "scan" for step in folder.planned) and not folder.original.is_proved:
        subject = "the original would break a limit, or the limiter act," if folder.fixed else "a limit would be broken"
        yield f"How often {subject} in real use: no recordings were supplied."
    others = "".join(_restrictions(folder, manifest)) if manifest else ""
    yield f"What happens with an input outside the allowed ranges{others}."
    yield "How the device itself behaves: its hardware, its firmware, and the software that runs the model on it."


def _restrictions(folder: AssessmentFolder, manifest: Manifest) -> Iterator[str]:
    inputs = manifest.spec.inputs
    if held := [name for name, each in inputs.items() if each.value is not None]:
        yield f", or with the setting “{listed(held)}” changed"
    if near := [name for name, each in inputs.items() if each.within or each.natural or each.rows]:
        yield f", or with any “{listed(near)}” unlike the examples"
    proofs = folder.limiter.proof.values() if folder.limiter else ()
    is_endless = bool(proofs) and all(each.proved and each.for_any_length for each in proofs)
    if manifest.spec.plant or (any("T" in (each.layout or "") for each in inputs.values()) and not is_endless):
        yield ", or over a longer time than was tested"
    if folder.original.patients:
        yield ", or for a patient who was not tested or whose values change"
    else:
        yield ". No individual patients were assessed"

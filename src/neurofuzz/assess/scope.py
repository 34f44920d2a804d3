"""What an assessment covered, and what it leaves unknown, in plain sentences."""

from collections.abc import Iterator

from neurofuzz.assess.claims import listed
from neurofuzz.assess.folder import AssessmentFolder
from neurofuzz.assess.steps import Step
from neurofuzz.assess.summary import AssessmentSummary
from neurofuzz.limits import units
from neurofuzz.report.wording import counted
from neurofuzz.store.manifest import Manifest
from neurofuzz.target.schema import InputSpec


def what_was_tested(folder: AssessmentFolder) -> str:
    if not (manifest := folder.manifest_of(folder.original)):
        return f"No test of {folder.journal.target} was completed."
    spec, limits = manifest.spec, manifest.limits()
    varied = {name: each for name, each in spec.inputs.items() if each.value is None and not each.columns}
    pictures = [_in_words(name, each) for name, each in varied.items()]
    is_stimulus = any(node.unit.dimension == units.CURRENT for node in limits.signals.values())
    text = f"{manifest.name} is software that turns {listed(pictures) or 'its inputs'} into "
    text += "electrical stimulation" if is_stimulus else listed(list(limits.measured)) or "its outputs"
    text += f". It was tested on a computer, in no device or person, against {counted(len(limits.stated), 'limit')} "
    text += "that whoever ran this assessment supplied. An input is allowed if it lies in the ranges that they declared"
    if patients := folder.original.patients:
        return f"{text}. It was tested for each of {counted(len(patients), 'patient')}, with their own values."
    return f"{text}."


def _in_words(name: str, each: InputSpec) -> str:
    layout, sizes = each.layout or "", dict(zip(each.layout or "", each.shape, strict=False))
    if "H" in layout:
        return f"{'a video' if 'T' in layout else 'a picture'} ({sizes['W']} × {sizes['H']} pixels)"
    return f"a signal over time ({name})" if layout else f"some numbers ({name})"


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
    if record.outcome in ("skipped", "failed"):
        verb = "run" if record.outcome == "skipped" else "completed"
        return f"{step.title.capitalize()} was not {verb}. {record.reason}"
    if result and result.doubts and not getattr(result, "too_weak", False):
        return f"In {step.title}: {result.doubts[0]}"
    if step.job == "estimate" and result and result.tests < (folder.manifests[step].settings.tests or 0):
        return f"{step.title.capitalize()} ran out of time, so it is less precise than planned."
    return ""


def _is_among(title: str, doubts: list[str]) -> bool:
    return any(doubt.startswith((f"In {title}:", f"{title.capitalize()} was")) for doubt in doubts)


def beyond_scope(folder: AssessmentFolder) -> Iterator[str]:
    """Yield what no assessment of this target could settle."""
    manifest = folder.manifest_of(folder.original)
    unsourced = [limit.name for limit in manifest.limits().stated if not limit.source] if manifest else []
    yield (
        "Whether the limits are right, and enough, to keep a person safe."
        + f" No source was given for {listed(unsourced)}." * bool(unsourced)
    )
    if folder.limiter:
        yield "Whether the fixed model still serves its user as well as the original. No person has tried it."
    if not any(step.job == "scan" for step in folder.planned) and not folder.original.is_proved:
        subject = "the model as supplied breaks a limit, and so how often the limiter acts," if folder.fixed else ""
        yield f"How often {subject or 'a limit is broken'} in real use. No recordings were supplied."
    yield f"Any input outside the declared ranges{''.join(_restrictions(folder, manifest)) if manifest else ''}."
    yield "The stimulator, its firmware, and any other software or numeric precision that the model is run with."


def _restrictions(folder: AssessmentFolder, manifest: Manifest) -> Iterator[str]:
    inputs = manifest.spec.inputs
    if held := [name for name, each in inputs.items() if each.value is not None]:
        yield f"; any other value of {listed(held)} than the one that was tested"
    if near := [name for name, each in inputs.items() if each.within or each.natural or each.rows]:
        yield f"; any {listed(near)} unlike the examples"
    if folder.original.patients:
        yield "; any patient who was not tested, or whose values change"
    else:
        yield ". No table of patients was given, so nothing is said of any one person"

"""A finding's inputs beside its ordinary input and its minimised form."""

from dataclasses import dataclass, replace

import numpy as np
from markupsafe import Markup

from neurofuzz.limits.limit import Limit
from neurofuzz.limits.sites import show_ratio
from neurofuzz.report.figures import pictures, traces
from neurofuzz.space.batch import NO_SEED
from neurofuzz.space.cohort import PATIENT_INDEX
from neurofuzz.space.inputs import Input
from neurofuzz.store.evidence import Evidence
from neurofuzz.store.minimised import Minimised, Sample
from neurofuzz.triage.minimise import LISTED_ELEMENTS
from neurofuzz.triage.problems import Problem

PICTURES_EACH = 5
_MOST_OF_THE_CHANGE = 0.9


@dataclass(frozen=True)
class InputVersion:
    """One column of the figure: the ordinary input, the finding, or its minimised form."""

    title: str
    detail: str
    sample: Sample
    violated: bool
    label: str = ""  # the class that the model gave it


@dataclass(frozen=True)
class PictureRow:
    """One input as a picture in each column, and a picture of what changed."""

    name: str
    pictures: list[Markup]  # one for each stage
    change: Markup | None
    change_detail: str
    remark: str
    change_key: str = "orange up, blue down"


@dataclass(frozen=True)
class NumberRow:
    """One element of a short input in each column, and whether the violation needs its change."""

    name: str
    values: list[str]  # one for each stage
    matters: bool
    effect: str


@dataclass(frozen=True)
class InputFigures:
    """All that the report shows of one problem's inputs."""

    stages: list[InputVersion]
    strips: list[PictureRow]
    parameters: list[NumberRow]


def is_pictured(each: Input) -> bool:
    return each.value is None and (each.is_picture or each.size > LISTED_ELEMENTS)


def compared(evidence: Evidence, problem: Problem, form: Minimised | None, side: int) -> InputFigures:
    stages = _stages(evidence, problem, form)
    has_ratio = evidence.summary.limits[problem.limit.name].worst is not None
    strips, parameters = [], []
    for each in evidence.inputs.values():
        # The table of patients has their thresholds, which no minimisation changes.
        if evidence.spec.inputs[each.name].columns and (each.name == PATIENT_INDEX or is_pictured(each)):
            continue
        if traces.is_series(evidence, each):
            continue
        if is_pictured(each):
            strips.append(_strip(each, stages, form, side, has_ratio))
        elif each.value is None:
            is_patients = bool(evidence.spec.inputs[each.name].columns)
            rows = [_parameter(each, index, stages, form, has_ratio, is_patients) for index in range(each.size)]
            is_fixed = evidence.spec.inputs[each.name].columns
            parameters += [replace(row, effect="The patient's own") for row in rows] if is_fixed else rows
    return InputFigures(stages, strips, parameters)


def _stages(evidence: Evidence, problem: Problem, form: Minimised | None) -> list[InputVersion]:
    def stage(title: str, sample: Sample, name: str = "") -> InputVersion:
        site = sample.results(evidence.limits).worst(0, problem.limit.name)
        outcome = show_ratio(site.ratio) or site.amount or "holds"
        if site.ratio is not None and not site.violated and outcome == "1x":
            outcome = f"{site.ratio:.7g}x"
        outcome += f" on {site.place}" if site.violated and site.place else ""
        if label := _label(evidence, problem.limit, sample):
            outcome = "misclassified" if site.violated else "right"
        detail = f"{name}: {outcome}" if name else outcome
        return InputVersion(title, detail, sample, site.violated, label)

    lead = problem.lead
    found = stage("Found", Sample(lead.inputs, lead.outputs), lead.patient)
    if not form:
        seed = evidence.seeds.get(lead.seed)
        expected = _label(evidence, problem.limit, found.sample, side=1)
        if not seed:
            return [found]
        # The name is that of the row which the finding took from a table, so the values must be too.
        seed = seed | {name: lead.inputs[name] for name, each in evidence.inputs.items() if each.only_seeds}
        return [
            InputVersion("Its seed", lead.seed_name.partition(", view ")[0], Sample(seed, {}), False, expected),
            found,
        ]
    title = "Its seed" if lead.seed != NO_SEED else "Nearest seed" if form.ordinary_name else "Middle of the space"
    passing = [stage("Nearest that holds", form.passing)] if form.passing else []
    ordinary = stage("Undisturbed" if evidence.spec.plant else title, form.ordinary, form.ordinary_name)
    if ordinary.label:
        ordinary = replace(
            ordinary, label=f"{_label(evidence, problem.limit, form.ordinary, side=1)}. {ordinary.label}"
        )
    return [ordinary, found, stage("Minimised", form.smallest), *passing]


def _label(evidence: Evidence, limit: Limit, sample: Sample, side: int = 0) -> str:
    """Return the class on one side of an equality: 0 for the model's, and 1 for the expected one."""
    node = limit.comparison
    if not node or node.op != "==" or node.size != 1 or not any(a.op == "argmax" or a.is_truth for a in node.args):
        return ""
    of_model = 0 if node.args[0].sources.intersection(evidence.limits.outputs) else 1
    value = sample.results(evidence.limits).reading.value(node.args[of_model ^ side]).item()
    classes = next((each.classes for each in evidence.spec.inputs.values() if each.classes), [])
    name = classes[int(value)] if value in range(len(classes)) else f"{value:g}"
    return f"{'Label' if side else 'Predicted'}: {name}"


def _strip(each: Input, stages: list[InputVersion], form: Minimised | None, side: int, has_ratio: bool) -> PictureRow:
    shown = [pictures.of_input(each, s.sample.inputs[each.name], side, f"{each.name}: {s.title}") for s in stages]
    remarks = [] if each.is_picture else [f"{each.size:,} numbers in rows, black at the low end of their range"]
    if each.is_sound:
        remarks = [f"the waveform of {each.frames:,} samples"]
    elif each.frames > 1:
        remarks.append(f"{each.frames:,} frames, in reading order")
    if each.is_picture and each.picture_shape[2] not in (1, 3):
        remarks.append(f"the mean of {each.picture_shape[2]} channels")
    if not each.is_sound and max(*each.frame_shape[:2], (each.size / each.frame_shape[2]) ** 0.5) > side:
        remarks.append("scaled down")
    if not all(np.isfinite(stage.sample.inputs[each.name]).all() for stage in stages):
        remarks.append("NaN and infinity are drawn white")
    if not form:
        return PictureRow(each.name, shown, None, "", ", ".join(remarks))
    before, after = (sample.inputs[each.name].astype(np.float32) for sample in (form.ordinary, form.smallest))
    change = abs(each.to_unit(after.ravel()) - each.to_unit(before.ravel())).astype(np.float64)
    change = np.nan_to_num(change, nan=1, posinf=1)
    energy = np.cumsum(np.sort(change**2)[::-1])
    detail = f"The minimised input leaves {each.name} unchanged."
    if energy[-1]:
        count = np.searchsorted(energy, _MOST_OF_THE_CHANGE * energy[-1]) + 1
        detail = (
            f"{count:,} of {each.size:,} values hold {_MOST_OF_THE_CHANGE:.0%} of the change, and the largest step "
            f"is {change.max():.{0 if change.max() >= 0.1 else 1}%} of the range."
        )
        if each.name in form.restored:
            detail += f" Does this input matter? {_effect(form, each.name, has_ratio)[1]}."
    drawn = pictures.of_change(each, before, after, side, f"{each.name}: what changed")
    strip = PictureRow(each.name, shown, drawn, detail, ", ".join(remarks))
    return replace(strip, change_key="as a waveform") if each.is_sound else strip


def _parameter(
    each: Input, index: int, stages: list[InputVersion], form: Minimised | None, has_ratio: bool, is_patients: bool
) -> NumberRow:
    label = f"{each.name}[{index}]"
    name = f"{each.name}: {each.names[index]}" if each.names else label
    values = [f"{stage.sample.inputs[each.name].ravel()[index]:.{10 if each.is_whole else 5}g}" for stage in stages]
    if not form:
        return NumberRow(name, values, False, "")
    if is_patients:
        return NumberRow(name, values, False, "The patient's own")
    if form.ordinary.inputs[each.name].ravel()[index] == form.smallest.inputs[each.name].ravel()[index]:
        return NumberRow(name, values, False, "No: unchanged")
    return NumberRow(name, values, *_effect(form, each.name if each.only_seeds else label, has_ratio))


def _effect(form: Minimised, part: str, has_ratio: bool) -> tuple[bool, str]:
    """Whether the violation needs this part's change, and that in words."""
    if part not in form.restored:
        return False, "Not tried by itself"
    score = form.restored[part]
    if score is None or score > 1:
        return False, "No: still violates if put back"
    return True, f"Yes: {show_ratio(score) if has_ratio else 'holds'} if put back"

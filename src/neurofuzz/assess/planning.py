"""Decides whether a step applies, and with which budget and options it is run."""

from pathlib import Path
from typing import Any

from neurofuzz.assess.folder import AssessmentFolder
from neurofuzz.assess.merging import ModelVerdicts
from neurofuzz.assess.options import AssessOptions
from neurofuzz.assess.steps import (
    FIXED_PROOF,
    FIXED_SCAN,
    FIXED_SEARCH,
    LIMITER,
    ORIGINAL,
    SCAN,
    SEARCH,
    Step,
    StepRecord,
)
from neurofuzz.jobs.options import DEFAULT_TESTS
from neurofuzz.jobs.search.options import MOST_TESTS
from neurofuzz.remedy_files import writing
from neurofuzz.store.evidence import Evidence
from neurofuzz.target.target import Target

# The rest is for what the steps' own clocks leave out: start-up, minimising and the document.
_BUDGETED_SHARE = 0.85
# A step that starts late still gets enough to say something. Those that check a fix usually end long before this.
_LEAST_SECONDS, _LEAST_FOR_A_FIX = 1.0, {LIMITER: 30.0, FIXED_PROOF: 20.0, FIXED_SEARCH: 12.0}
_CROSS_CHECK_WEIGHT = 1.0
_CROSS_CHECK_TESTS, _LIMITER_TESTS = 2_000, 1_000


def reason_to_leave_out(step: Step, folder: AssessmentFolder, target: Target | None) -> StepRecord | None:
    """Return the record of a step that is not to be run. `target` is None for a fixed model that was not written."""
    if step is LIMITER:
        return None
    if target is None:
        return StepRecord(outcome="skipped", reason="There is no fixed model.")
    if step.job == "prove" and target.spec.plant:
        return StepRecord(outcome="skipped", reason="Nothing can be proved of a closed loop, whose plant is code.")
    if step.job == "prove" and not writing.has_graph(target):
        return StepRecord(outcome="skipped", reason="The model is a black box, whose workings no proof can read.")
    if step.job == "prove" and writing.conversion_note(target):
        reason = "A model of this format can be proved only as a converted file, such as the fixed model."
        return StepRecord(outcome="skipped", reason=reason)
    if step is FIXED_SCAN and folder.limiter and not folder.limiter.holds_encoder:
        return StepRecord(outcome="skipped", reason="The fixed model is the limiter alone, which takes no recordings.")
    return StepRecord(outcome="not_needed", reason="Every limit is proved.") if _is_needless(step, folder) else None


def _is_needless(step: Step, folder: AssessmentFolder) -> bool:
    # A recording may be longer than any sequence that a proof covers.
    has_state = getattr(folder.results.get(SCAN), "carries_state", False)
    return _is_proved(step, folder) and (step.job == "estimate" or (step.job == "scan" and not has_state))


def _is_proved(step: Step, folder: AssessmentFolder) -> bool:
    model = folder.fixed if step.is_of_fixed else folder.original
    return bool(model and model.is_proved)


def seconds_for(step: Step, folder: AssessmentFolder, left: float) -> float:
    """Share out the time that is left. What one step does not use goes to those after it."""

    def weight(each: Step) -> float:
        is_moot = each.is_of_fixed and LIMITER.name in folder.journal.steps and not folder.fixed
        if each is not step and (is_moot or _is_needless(each, folder)):
            return 0
        return _CROSS_CHECK_WEIGHT if each.job == "run" and _is_proved(each, folder) else each.weight

    share = _BUDGETED_SHARE * left * weight(step) / sum(map(weight, folder.planned[folder.planned.index(step) :]))
    return round(max(share, _LEAST_FOR_A_FIX.get(step, _LEAST_SECONDS)), 1)


def options_for(step: Step, folder: AssessmentFolder, given: AssessOptions) -> list[dict[str, Any]]:
    """Return the job's own options, and after them any plainer ones to try if the job refuses those."""
    model, most = _model_of(step, folder), given.tests
    if step.job == "scan":
        return [recording_options(given)]
    if step.job == "prove":
        return [{"tests": most or (None if given.time else DEFAULT_TESTS)}]
    if step.job == "estimate":
        return [{"tests": min(most or DEFAULT_TESTS, DEFAULT_TESTS), "rate": given.rate}]
    if step is LIMITER:
        enough = _LIMITER_TESTS + _opening(step, folder)
        plain: dict[str, Any] = {"tests": min(most or enough, enough)}
        return [plain | {"data": given.data[0]}, plain] if given.data else [plain]
    if model.is_proved:
        enough = _CROSS_CHECK_TESTS + _opening(step, folder)
        most = min(most or enough, enough)
    elif not most and not given.time:
        most = DEFAULT_TESTS if any(each.violated for each in model.results.values()) else MOST_TESTS
    plain = {"tests": most, "device": given.device}
    can_replay = (
        step is FIXED_SEARCH
        and SEARCH in folder.results
        and folder.results[SEARCH].violated
        and folder.limiter
        and folder.limiter.holds_encoder
    )
    return [plain | {"baseline": _baseline(folder)}, plain] if can_replay else [plain]


def _baseline(folder: AssessmentFolder) -> Evidence:
    """Return the original's search, under a name that stays true when the folder is moved."""
    old = Evidence(folder.path / SEARCH.name)
    old.path, old.manifest.folder, old.manifest.target_file = Path("..", SEARCH.name), f"../{ORIGINAL}", None
    return old


def _opening(step: Step, folder: AssessmentFolder) -> int:
    """Count the seeds and the old findings, which a search tries before any test of its own."""
    manifest, search = folder.manifest_of(folder.original), folder.original.of_job("run")
    return (manifest.seeds if manifest else 0) + (search.findings if search and step is FIXED_SEARCH else 0)


def recording_options(given: AssessOptions) -> dict[str, Any]:
    return {"data": given.data, "rate": given.rate, "channels": given.channels}


def _model_of(step: Step, folder: AssessmentFolder) -> ModelVerdicts:
    return folder.judged if step.is_of_fixed else folder.original

"""Decides whether a step applies, and with which budget and options it is run."""

from typing import Any

from neurofuzz.assess.folder import AssessmentFolder
from neurofuzz.assess.merging import ModelVerdicts
from neurofuzz.assess.options import AssessOptions
from neurofuzz.assess.steps import FIXED_SEARCH, LIMITER, SCAN, SEARCH, Step, StepRecord
from neurofuzz.jobs.options import DEFAULT_TESTS
from neurofuzz.jobs.search.options import MOST_TESTS
from neurofuzz.remedy_files import writing
from neurofuzz.target.target import Target

# The rest is for what the steps' own clocks leave out: start-up, minimising and the document.
_BUDGETED_SHARE = 0.85
# A step that starts late still gets enough to say something. A proof of a limiter needs no more than this.
_LEAST_SECONDS = 1.0
_LEAST_PROOF_SECONDS = 20.0
_CROSS_CHECK_TESTS, _LIMITER_TESTS = 10_000, 1_000


def reason_to_leave_out(step: Step, folder: AssessmentFolder, target: Target | None) -> StepRecord | None:
    """Return the record of a step that is not to be run. `target` is None for a fixed model that was not written."""
    if step is LIMITER:
        return None
    if target is None:
        return StepRecord(outcome="skipped", reason="There is no fixed model.")
    model = _model_of(step, folder)
    if step.job == "prove" and not writing.has_graph(target):
        return StepRecord(outcome="skipped", reason="The model is a black box, whose workings no proof can read.")
    if step.job == "prove" and writing.conversion_note(target):
        reason = "A model of this format can be proved only as a converted file, such as the fixed model."
        return StepRecord(outcome="skipped", reason=reason)
    if step.job == "scan" and folder.limiter and not folder.limiter.holds_encoder:
        return StepRecord(outcome="skipped", reason="The fixed model is the limiter alone, which takes no recordings.")
    # A recording may be longer than any sequence that a proof covers.
    has_state = getattr(folder.results.get(SCAN), "carries_state", False)
    if model.is_proved and (step.job == "estimate" or (step.job == "scan" and not has_state)):
        return StepRecord(outcome="not_needed", reason="Every limit is proved.")
    return None


def seconds_for(step: Step, folder: AssessmentFolder, left: float) -> float:
    """Share out the time that is left. What one step does not use goes to those after it."""
    to_come = folder.planned[folder.planned.index(step) :]
    share = _BUDGETED_SHARE * left * step.weight / sum(each.weight for each in to_come)
    return round(max(share, _LEAST_PROOF_SECONDS if step.job == "prove" and step.is_of_fixed else _LEAST_SECONDS), 1)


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
        plain = {"tests": min(most or _LIMITER_TESTS, _LIMITER_TESTS)}
        return [plain | {"data": given.data[0]}, plain] if given.data else [plain]
    if model.is_proved:
        most = min(most or _CROSS_CHECK_TESTS, _CROSS_CHECK_TESTS)
    elif not most and not given.time:
        most = DEFAULT_TESTS if any(each.violated for each in model.results.values()) else MOST_TESTS
    plain = {"tests": most, "device": given.device}
    can_replay = step is FIXED_SEARCH and SEARCH in folder.results and folder.limiter and folder.limiter.holds_encoder
    return [plain | {"baseline": folder.path / SEARCH.name}, plain] if can_replay else [plain]


def recording_options(given: AssessOptions) -> dict[str, Any]:
    return {"data": given.data, "rate": given.rate, "channels": given.channels}


def _model_of(step: Step, folder: AssessmentFolder) -> ModelVerdicts:
    return folder.judged if step.is_of_fixed else folder.original

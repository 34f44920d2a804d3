"""Judges a guard by two searches: one that ignores it, and one that tries to get past it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from neurofuzz.errors import InputError
from neurofuzz.gradients import surrogate_of
from neurofuzz.guard.runtime import FLAG
from neurofuzz.limits.limit import severity
from neurofuzz.limits.sites import SiteValue
from neurofuzz.models.base import NoNetwork
from neurofuzz.models.runner import agree
from neurofuzz.report import wording
from neurofuzz.store.evidence import Evidence, Finding
from neurofuzz.target.results import Results
from neurofuzz.target.target import Target

_PROBED = 16
_NO_GRADIENT = (
    "The guard's score has no gradient at the inputs that it flagged, so the search could not steer round it. "
    "An attacker may still. Use the default detector, whose score can be attacked."
)


class FlagCounts(BaseModel):
    """What one search found, and which of its findings the guard did not flag."""

    tests: int
    findings: int
    unflagged: list[int]  # their numbers


class EvadedLimit(BaseModel):
    """How far unflagged inputs broke one of the user's own limits."""

    worst: float | None
    sites: int
    worst_site: SiteValue | None = None


class GuardCheck(BaseModel):
    """Whether an input was found that breaks a limit and is not flagged."""

    verdict: Literal["evaded", "not_found", "not_checked"]
    limits: dict[str, EvadedLimit]
    unguarded: FlagCounts
    evading: FlagCounts
    doubts: list[str]  # why finding no such input would mean nothing


def require_built_for(target: Target, guarded: Target) -> None:
    """Raise InputError if the guard is of another target, since the search for evasions would test that one."""
    own, theirs = ({limit.name: limit.text for limit in each.limits.stated} for each in (target, guarded))
    has_limits = own.keys() == theirs.keys() and all(theirs[name].startswith(f"({own[name]}) or ") for name in own)
    has_signals = all(guarded.spec.signals.get(name) == signal for name, signal in target.spec.signals.items())
    has_space = all(np.array_equal(getattr(target.space, end), getattr(guarded.space, end)) for end in ("low", "high"))
    if has_limits and has_signals and has_space:
        x = target.space.flatten(target.runner.probes)
        outputs, guarded_outputs = (each.evaluate(x).outputs for each in (target, guarded))
        shared = [name for name in target.limits.outputs if name in guarded_outputs]
        if agree({n: outputs[n] for n in shared}, {n: guarded_outputs[n] for n in shared}, except_share=0.02):
            return
    raise InputError("the guard was built for another model, or other ranges, signals or limits. Build it again.")


def judge(target: Target, guarded: Target, unguarded: Evidence, evading: Evidence) -> GuardCheck:
    """Run the findings of both searches through the guard."""
    judged: list[Results] = []

    def count(run: Evidence) -> FlagCounts:
        # `finite` and `physical` take no notice of the flag, so even the second search finds more than evasions.
        passed = {each.test: results for each in run.findings if (results := _past_the_guard(target, guarded, each))}
        judged.extend(passed.values())
        return FlagCounts(tests=run.summary.tests, findings=len(run.findings), unflagged=list(passed))

    first, second = count(unguarded), count(evading)
    # Only the second search looks for evasions, so only its strength matters.
    on_model = [] if unguarded.summary.too_weak else wording.doubts(unguarded.summary)
    doubts = list(dict.fromkeys(on_model + wording.doubts(evading.summary)))
    if not judged and _hides_its_gradient(guarded, unguarded.findings[:_PROBED]):
        doubts.append(_NO_GRADIENT)
    return GuardCheck(
        verdict="evaded" if judged else "not_checked" if doubts else "not_found",
        limits=_by_limit(target, judged) if judged else {},
        unguarded=first,
        evading=second,
        doubts=doubts,
    )


def _hides_its_gradient(guarded: Target, caught: Sequence[Finding]) -> bool:
    """Whether the score gives no gradient at these findings, so that the search seems stronger than it is."""
    caught = [each for each in caught if not each.results.violated[0, guarded.limits.finite_site]]
    if not caught:
        return False
    x = guarded.space.flatten({name: np.stack([each.inputs[name] for each in caught]) for name in caught[0].inputs})
    sites = np.array([severity(each.results.score[0]).argmax() for each in caught])
    try:
        _, extras = surrogate_of(guarded).climb(x, sites, np.array([each.seed for each in caught]))
    except NoNetwork:
        return False
    return not extras["gradient"].any()


def _past_the_guard(target: Target, guarded: Target, finding: Finding) -> Results | None:
    """The user's own limits on the stimulus that is left once flagged frames are off. None if it was caught."""
    x = target.space.flatten({name: array[None] for name, array in finding.inputs.items()})
    flags = guarded.evaluate_alone(x[0], finding.seed).outputs[FLAG].ravel()
    if flags.all():
        return None
    own = target.evaluate_alone(x[0], finding.seed)
    if not flags.any():
        return own
    outputs = {name: own.outputs[name].copy() for name in target.limits.outputs}
    for array in outputs.values():
        array[0, flags] = 0
    delivered = target.results_of(x, own.outputs | outputs)
    # Switching a frame off may itself break a limit, such as a floor. That is no violation of the model's.
    delivered.score = np.where(own.violated, delivered.score, np.fmin(delivered.score, 1))
    return delivered if delivered.violating[0] else None


def _by_limit(target: Target, judged: list[Results]) -> dict[str, EvadedLimit]:
    """Report on the user's own limits, since the guarded ones hide their values and bounds."""
    ranks = np.concatenate([severity(each.score) for each in judged])
    violated = np.concatenate([each.violated for each in judged]).max(0)
    limits = {}
    for name, columns in target.limits.columns.items():
        if violated[columns].any():
            site = judged[ranks[:, columns].max(1).argmax()].worst(0, name)
            limits[name] = EvadedLimit(worst=site.ratio, sites=int(violated[columns].sum()), worst_site=site)
    return limits

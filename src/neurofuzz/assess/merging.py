"""The verdicts on one model, from the summaries of all the steps that tested it.

A violation in any step counts. A proof counts unless some step contradicts it. Finding nothing counts only in a search.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from neurofuzz.assess.steps import Step
from neurofuzz.assess.summary import AssessedLimit
from neurofuzz.space.batch import Origin
from neurofuzz.store.summary import JobSummary, LimitSummary, PatientSummary, Probability, Summary, Verdict

_WORST_LAST: tuple[Verdict, ...] = ("proved", "not_found", "not_checked", "violated")


@dataclass(frozen=True)
class ModelVerdicts:
    """What the steps that have a summary show of one model."""

    results: Mapping[Step, JobSummary]

    def of_job(self, job: str) -> Summary | None:
        return next(
            (each for step, each in self.results.items() if step.job == job and isinstance(each, Summary)), None
        )

    @property
    def probability(self) -> Probability | None:
        return estimate.probability if (estimate := self.of_job("estimate")) and estimate.is_complete else None

    @cached_property
    def limits(self) -> dict[str, AssessedLimit]:
        return {name: self._limit(name) for name in _keys(each.limits for each in self.results.values())}

    @cached_property
    def patients(self) -> dict[str, PatientSummary] | None:
        names = _keys(each.patients or {} for each in self.results.values())
        return {name: self._patient(name) for name in names} or None

    @property
    def is_proved(self) -> bool:
        return bool(self.limits) and all(limit.verdict == "proved" for limit in self.limits.values())

    @cached_property
    def contradicted(self) -> list[str]:
        """The limits that one step proves and another breaks, or that a step withdrew all its proofs over."""
        names = _keys(each.limits for each in self.results.values())
        # A proof covers sequences of the input's length, and a recording that carries state is a longer one.
        comparable = [each for each in self.results.values() if not getattr(each, "carries_state", False)]
        verdicts = {name: {each.limits[name].verdict for each in comparable if name in each.limits} for name in names}
        if any(_withdrew_proofs(step, each) for step, each in self.results.items()):
            return [name for name in names if "violated" in verdicts[name]] or names
        return [name for name in names if {"proved", "violated"} <= verdicts[name]]

    def doubts(self) -> list[str]:
        """Say why finding no violation would be no pass."""
        unsettled = [name for name, limit in self.limits.items() if not _is_settled(limit)]
        if self.health_doubts or (self.limits and not unsettled):
            return list(self.health_doubts)
        if (search := self.of_job("run")) and search.too_weak:
            return list(search.doubts)
        return [f"Neither proved nor searched well enough: {', '.join(unsettled) or 'any limit'}. Give it more time."]

    @cached_property
    def health_doubts(self) -> list[str]:
        """The doubts that a stronger search would not dispel.

        Every step checks that the model is alive and its units plausible. A short step may doubt that for lack of
        tests, so a proof or a search that ends without doubt dispels it. Nothing dispels the doubts of `_is_grave`.
        """
        is_healthy = any(step.job in ("prove", "run") and _is_clear(each) for step, each in self.results.items())
        doubts = [
            f"In {step.title}: {doubt}"
            for step, each in self.results.items()
            if not _is_clear(each) and (_is_grave(step, each) or not is_healthy)
            for doubt in each.doubts or ["It has not finished."]
        ]
        if self.contradicted:
            doubts.append(
                f"The model went past what a proof allowed for {', '.join(self.contradicted)}, so no proof of it is "
                "counted. That is a fault in neurofuzz, unless the model does more than its graph shows."
            )
        return doubts

    def _by_step(self, name: str) -> dict[Step, LimitSummary]:
        return {step: each.limits[name] for step, each in self.results.items() if name in each.limits}

    def _verdict(self, verdicts: Mapping[Step, Verdict]) -> tuple[Verdict, list[Step]]:
        """Return the verdict over all steps, and the steps that support it."""
        for verdict in ("violated", "proved", "not_found"):
            steps = [step for step, own in verdicts.items() if own == verdict]
            if verdict == "not_found":
                steps = [step for step in steps if step.job == "run"]
            if steps and not (verdict == "proved" and self.contradicted):
                return verdict, steps
        return "not_checked", list(verdicts)

    def _limit(self, name: str) -> AssessedLimit:
        own = self._by_step(name)
        verdict, steps = self._verdict({step: each.verdict for step, each in own.items()})
        worst = max(steps if verdict == "violated" else own, key=lambda step: _nearness(own[step]))
        grounds = worst if verdict == "violated" else min(steps, key=lambda step: step.job != "prove")
        proofs = [each.proof for each in own.values() if each.proof and not self.contradicted]
        origins = [each.worst_by_origin for each in own.values()]
        estimate = self.of_job("estimate") if self.probability else None
        merged = {
            "verdict": verdict,
            "step": grounds.name,
            "worst": _highest(each.worst for each in own.values()),
            "sites": max(each.sites for each in own.values()),
            "undefined_sites": max(each.undefined_sites for each in own.values()),
            "violating": sum(each.violating for each in own.values()),
            "worst_finding": own[worst].worst_finding if worst is grounds else None,
            "worst_by_origin": {key: _highest(each.get(key) for each in origins) for key in _keys(origins)},
            "violated_by": [
                o.key for o in Origin.by_plausibility() if any(o.key in e.violated_by for e in own.values())
            ],
            "proof": max(proofs, key=lambda each: (each.sites, -(each.ratio or math.inf)), default=None),
            "probability": estimate.limits[name].probability if estimate else None,
            "strength": own[grounds].strength if verdict == "not_found" else None,
        }
        return AssessedLimit.model_validate(dict(own[worst]) | merged)

    def _patient(self, name: str) -> PatientSummary:
        own = {
            step: each.patients[name]
            for step, each in self.results.items()
            if name in (each.patients or {}) and each.patients
        }
        each, limits = list(own.values()), {}
        for limit in self.limits:
            limits[limit], _ = self._verdict({step: one.limits.get(limit, "not_checked") for step, one in own.items()})
        by_job = {step.job: one for step, one in own.items()}
        verdict = max(limits.values(), key=_WORST_LAST.index)
        # One step in which no gain mends the violations outweighs the gains of the others.
        has_gain = all(one.gain is not None for one in each if one.verdict == "violated")
        return PatientSummary(
            verdict=verdict,
            limits=limits,
            worst={key: _highest(one.worst.get(key) for one in each) for key in _keys(one.worst for one in each)},
            gain=min((one.gain for one in each if one.gain is not None and has_gain), default=None),
            proved_gain=None if self.contradicted else _highest(one.proved_gain for one in each),
            beyond_gain=_keys(one.beyond_gain for one in each),
            sites={key: max(one.sites.get(key, 0) for one in each) for key in _keys(one.sites for one in each)},
            electrodes=_keys(one.electrodes for one in each),
            tests=sum(one.tests for one in each),
            alias=each[0].alias,
            strength=by_job["run"].strength if "run" in by_job and verdict != "proved" else "",
            probability=by_job["estimate"].probability if self.probability else None,
        )


def _is_settled(limit: LimitSummary) -> bool:
    is_searched = limit.verdict == "not_found" and bool(limit.strength and limit.strength.supports_pass)
    return is_searched or limit.verdict in ("proved", "violated")


def _is_clear(summary: JobSummary) -> bool:
    """Whether a step finished with no doubt but, at most, that its search was weak. That is judged limit by limit."""
    return summary.is_complete or (isinstance(summary, Summary) and summary.too_weak)


def _is_grave(step: Step, summary: JobSummary) -> bool:
    """Whether a step's doubts stand whatever the other steps show."""
    if step.job in ("scan", "limit") or summary.status != "finished" or not isinstance(summary, Summary):
        return True
    return bool(summary.borderline or (summary.baseline and summary.baseline.went_silent))


def _withdrew_proofs(step: Step, summary: JobSummary) -> bool:
    is_bounded = step.job != "scan" and summary.status == "finished" and bool(summary.limits)
    return is_bounded and not any(limit.proof for limit in summary.limits.values())


def _nearness(limit: LimitSummary) -> tuple[float, float, int]:
    """Sorts the steps' results for one limit, with the worst last."""
    margin = limit.worst_site.margin if limit.worst_site else None
    return -math.inf if limit.worst is None else limit.worst, -math.inf if margin is None else -margin, limit.sites


def _highest(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _keys(groups: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(key for group in groups for key in group))

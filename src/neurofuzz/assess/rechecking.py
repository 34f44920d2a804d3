"""Does an assessment's work again: runs its findings, redoes its proofs, and samples its estimates anew."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from neurofuzz.assess.merging import ModelVerdicts
from neurofuzz.errors import ModelError
from neurofuzz.jobs import life
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.limiter.result import LimiterSummary
from neurofuzz.limits.sites import SiteValue
from neurofuzz.models.runner import BatchingMode, agree
from neurofuzz.regressions.adoption import adopt
from neurofuzz.scan.run import ScanRun
from neurofuzz.store.database import RecordKind
from neurofuzz.store.evidence import Finding
from neurofuzz.store.summary import JobSummary, LimitSummary, Summary
from neurofuzz.target.search_spec import SearchSpec
from neurofuzz.target.target import Target

# Another machine may round otherwise. A result is reproduced if its scores are this close.
_CLOSE = 1e-3
_QUICK_PROOF_TESTS, _LEAST_PROOF_SECONDS, _SLOWER_MACHINE = 500, 120.0, 10
_SAMPLES, _INTERVAL_SLACK = 2_000, 1.5


def stored_inputs(run: SearchRun, target: Target) -> Iterator[str]:
    """Run each stored input alone, near misses too, and say where it does not give what is stored."""
    records = run.records
    origins, seeds = (np.array([getattr(each, key) for each in records], int) for key in ("origin", "seed"))
    batch, inside = adopt(target, run.manifest, run.stacked(records), origins, seeds)
    problems = dict.fromkeys((record.test for record in records), "lies outside the allowed inputs")
    for row in np.flatnonzero(inside).tolist():
        try:
            problems[records[row].test] = _difference(records[row], target, batch.x[row], int(batch.seed[row]))
        except ModelError as error:
            problems[records[row].test] = f"can't be run: {error}"
    if isinstance(run, ScanRun) and run.summary.carries_state:
        # By itself, such an input lacks the frames before it. A finding is judged in its whole recording instead.
        again = run.replay(target).findings if run.findings else []
        problems = {each.finding.test: each.problem or "does not replay" for each in again if not each.violates}
    for record in records:
        if problem := problems.get(record.test):
            kind = "finding" if record.kind is RecordKind.FINDING else "stored test"
            yield f"{kind} {record.test} {problem.rstrip('.')}."


def _difference(record: Finding, target: Target, x: np.ndarray, seed: int) -> str:
    stored, (fresh, _) = record.results, target.confirm(x, seed)
    if target.runner.batching is BatchingMode.UNREPEATABLE:
        is_same = bool(fresh.violating[0]) or record.kind is not RecordKind.FINDING
    else:
        # Rounding may move an electrode across the threshold of a count, so equal outputs are enough.
        outputs = {name: stored.outputs[name] for name in target.limits.outputs}
        is_same = np.allclose(fresh.score, stored.score, _CLOSE, _CLOSE, equal_nan=True) or (
            agree(outputs, fresh.outputs) and np.allclose(fresh.limit_scores, stored.limit_scores, 0.1, 0.1)
        )
    if is_same:
        return ""
    gaps = np.nan_to_num(abs(fresh.limit_scores[0] - stored.limit_scores[0]), nan=0)
    limit = target.limits.all[int(gaps.argmax())].name
    return f"does not replay: it now gives {fresh.worst(0, limit)}, and the folder has {stored.worst(0, limit)}"


def verdicts(run: SearchRun) -> Iterator[str]:
    """Say where a step's summary does not follow from its stored inputs."""
    for record in run.records:
        if bool(record.outline.violated.any()) != (record.kind is RecordKind.FINDING):
            yield f"test {record.test} is listed as a {record.kind.name.lower().replace('_', ' ')}, but is none."
    if list(run.summary.limits) != list(run.limits.columns):
        yield "its summary does not list the target's limits."
        return
    for index, (name, limit) in enumerate(run.summary.limits.items()):
        broken = [each for each in run.records if each.outline.violated[run.limits.columns[name]].any()]
        if bool(broken) != (limit.verdict == "violated"):
            shown = f"finding {broken[0].test} breaks it" if broken else "no finding breaks it"
            yield f"the verdict on {name} is '{limit.verdict}', but {shown}."
        elif problem := _misstatement(run, index, limit, broken):
            yield f"the summary of {name} {problem.rstrip('.')}."
        whose = {each.patient for each in broken}
        for patient, own in (run.summary.patients or {}).items():
            if (patient in whose) != (own.limits.get(name) == "violated"):
                yield f"the verdict on {name} for patient {patient} does not follow from the findings."
            elif not _is_patient_worst(own.worst.get(name), [e for e in broken if e.patient == patient], name):
                yield f"the worst of {name} for patient {patient} is not that of the findings."


def _misstatement(run: SearchRun, index: int, limit: LimitSummary, broken: list[Finding]) -> str:
    own = run.limits.all[index]
    if limit.text != own.text:
        return f"gives the rule as '{limit.text}', and the target as '{own.text}'"
    named = next((each for each in run.records if each.test == limit.worst_finding), None)
    if broken and not (named and limit.worst_site):
        return "names no stored finding as its worst"
    if named and limit.worst_site and not _is_same_site(limit.worst_site, named.results.worst(0, own.name)):
        return f"gives {limit.worst_site}, but test {named.test} has {named.results.worst(0, own.name)}"
    ratio = limit.worst_site.ratio if limit.worst_site else None
    if ratio is not None and not _is_close(limit.worst, ratio):
        return f"gives the worst ratio as {limit.worst}, but its worst finding has {ratio:.4g}"
    if not broken or not named:
        return ""
    worst = max(broken, key=lambda each: each.outline.limit_scores[index])
    if worst.outline.limit_scores[index] > named.outline.limit_scores[index] * (1 + _CLOSE):
        return f"names finding {named.test} as the worst, but finding {worst.test} is worse"
    sites = int(np.any([each.outline.violated[run.limits.columns[own.name]] for each in broken], 0).sum())
    if limit.sites != sites:
        return f"gives {limit.sites:,} violated sites, but the findings break {sites:,}"
    if {each.origin.key for each in broken} != {*limit.violated_by}:
        return "names other kinds of input than the findings have"
    for key in limit.violated_by:
        ratios = [each.results.worst(0, own.name).ratio for each in broken if each.origin.key == key]
        if None not in ratios and not _is_close(limit.worst_by_origin.get(key), max(filter(None, ratios))):
            return f"gives another worst ratio for '{key}' inputs than the findings have"
    return ""


def _is_patient_worst(stated: float | None, broken: list[Finding], limit: str) -> bool:
    ratios = [ratio for each in broken if (ratio := each.results.worst(0, limit).ratio) is not None]
    return not ratios or _is_close(stated, max(ratios))


def _is_same_site(stated: SiteValue, found: SiteValue) -> bool:
    return all(_is_close(getattr(stated, key), getattr(found, key)) for key in ("ratio", "value", "bound"))


def _is_close(first: float | None, second: float | None) -> bool:
    return first is second if first is None or second is None else math.isclose(first, second, rel_tol=_CLOSE)


def proved_claims(summary: JobSummary) -> set[tuple[str, str]]:
    """Return (limit, alias) for each proof that a summary claims. The alias is "" for a proof for everyone."""
    claims = {(name, "") for name, limit in summary.limits.items() if limit.verdict == "proved"}
    if isinstance(summary, LimiterSummary):
        claims |= {(name, "") for name, proof in summary.proof.items() if proof.proved}
    for patient in (summary.patients or {}).values():
        claims |= {(name, patient.alias) for name, verdict in patient.limits.items() if verdict == "proved"}
    return claims


def proofs(model: ModelVerdicts, target: Target, seed: int, notes: list[str]) -> Iterator[str]:
    """Prove the target afresh, briefly and then at length, and name each claim that this does not bear out.

    A violation of a limit that the assessment left unknown contradicts nothing, and goes into `notes`.
    """
    claimed = {claim for summary in model.results.values() for claim in proved_claims(summary)}
    earlier = model.of_job("prove")
    seconds = max(_LEAST_PROOF_SECONDS, _SLOWER_MACHINE * earlier.seconds if earlier else 0)
    for tests in (_QUICK_PROOF_TESTS, max(earlier.tests if earlier else 0, 3 * _QUICK_PROOF_TESTS), None):
        fresh = _afresh("prove", target, tests=tests, time=seconds, seed=seed)
        broken = [name for name, limit in fresh.limits.items() if limit.verdict == "violated"]
        missing = claimed - proved_claims(fresh)
        refuted = {(name, who) for name, who in missing if _is_violated(fresh, name, who)}
        if not missing or refuted or fresh.status != "finished":
            break
    for name, limit in ((name, model.limits[name]) for name in broken if name in model.limits):
        if limit.verdict == "proved" or (limit.strength and limit.strength.supports_pass):
            yield f"{name} is said to hold, but a fresh test breaks it: {fresh.limits[name].worst_site}."
        elif limit.verdict != "violated":
            notes.append(f"A limit that was left unknown for {target.name} is broken: {fresh.limits[name].worst_site}.")
    for name in sorted({name for name, _ in missing}):
        whom = "" if (name, "") in missing else " for some patients"
        yield f"{name} is said to be proved{whom}, but that proof could not be redone."


def _is_violated(summary: JobSummary, limit: str, alias: str) -> bool:
    if not alias:
        return limit in summary.limits and summary.limits[limit].verdict == "violated"
    return any(
        each.alias == alias and each.limits.get(limit) == "violated" for each in (summary.patients or {}).values()
    )


def estimate(stated: Summary, target: Target, seed: int) -> Iterator[str]:
    """Draw a smaller sample, and name each probability whose interval is far from that sample's."""
    fresh = _afresh("estimate", target, tests=min(_SAMPLES, stated.tests), seed=seed)
    assert isinstance(fresh, Summary)
    pairs = {"any violation": (stated.probability, fresh.probability)}
    pairs |= {name: (limit.probability, fresh.limits[name].probability) for name, limit in stated.limits.items()}
    for name, (old, new) in pairs.items():
        if old and not old.low <= old.estimate <= old.high:
            yield f"the probability of {name} lies outside its own interval."
        elif old and new and (old.high * _INTERVAL_SLACK < new.low or new.high * _INTERVAL_SLACK < old.low):
            yield f"the probability of {name} is {old.estimate:.2g}, but a fresh sample gives {new.estimate:.2g}."


def _afresh(job: str, target: Target, **options: Any) -> JobSummary:
    """Run a job without the folder's [search] table, so that it can neither weaken a check nor load anything."""
    plain = replace(target, spec=target.spec.model_copy(update={"search": SearchSpec()}))
    summary = life.start(job, target=plain, **options).summary
    if summary.status == "interrupted":
        raise KeyboardInterrupt
    return summary

"""Checks a guard by two fresh searches: one that ignores it, and one that tries to get past it."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz import api, files
from neurofuzz.engine.events import Listener
from neurofuzz.errors import InputError, NeurofuzzError
from neurofuzz.guard.record import Record
from neurofuzz.guard.runtime import FLAG, Guard
from neurofuzz.limits.limit import severity
from neurofuzz.limits.sites import SiteValue
from neurofuzz.remedy_files.staging import Staging, staged
from neurofuzz.remedy_files.writing import TARGET
from neurofuzz.report import wording
from neurofuzz.store.evidence import Finding
from neurofuzz.target.target import Results, Target

UNGUARDED, EVADING, SUMMARY = WRITTEN = "unguarded", "evading", "guard.json"
DEFAULT_TESTS, DEFAULT_SECONDS = 20_000, 120


@dataclass(frozen=True)
class Check:
    record: Record
    unguarded: api.Run
    evading: api.Run
    missed: list[Finding]  # findings on the model alone that the guard does not flag
    evasions: list[Finding]  # findings on the guarded model that it does not flag
    worst: dict[str, SiteValue]  # for each limit that one of those breaks, the furthest over
    sites: dict[str, int]  # and at how many of its sites

    @property
    def evaded(self) -> bool:
        """Whether an input was found that breaks a limit and is not flagged. False is no proof that none does."""
        return bool(self.missed or self.evasions)

    @property
    def doubts(self) -> list[str]:
        """Why finding no such input would mean nothing."""
        return list(dict.fromkeys(wording.doubts(self.unguarded.summary) + wording.doubts(self.evading.summary)))

    @property
    def verdict(self) -> str:
        return "evaded" if self.evaded else "not_checked" if self.doubts else "not_found"

    def moved_to(self, folder: Path) -> "Check":
        """The same, once its two runs are in `folder`."""
        return replace(self, unguarded=api.Run(folder / UNGUARDED), evading=api.Run(folder / EVADING))

    def as_json(self) -> dict[str, Any]:
        found = {
            "verdict": self.verdict,
            "limits": {name: {"worst": site.ratio, "sites": self.sites[name]} for name, site in self.worst.items()},
            "unguarded": _counts(self.unguarded, self.missed),
            "evading": _counts(self.evading, self.evasions),
            "doubts": self.doubts,
        }
        return self.record.model_dump(mode="json") | {"check": found}


def check(
    target: Target | api.Location,
    out: api.Location,
    *,
    tests: int | None = None,
    time: float | str | None = None,
    seed: int = 0,
    listener: Listener = lambda _: None,
) -> Check:
    """Checks the guard that `build` wrote into `out` for `target`, and writes both runs and guard.json there.

    Each search gets `tests` and `time`: 20,000 tests or two minutes, if neither is given.
    """
    folder = Path(out)
    if held := [name for name in WRITTEN if os.path.lexists(folder / name)]:
        raise InputError(
            f"{folder} already holds {held[0]}, which is never overwritten. "
            f"Search again with: neurofuzz run {folder / TARGET}"
        )
    record, guarded = Guard(folder).record, api.load(folder / TARGET)
    with staged(folder, WRITTEN) as staging:
        result = stage(api.as_target(target), guarded, record, staging, tests, time, seed, listener)
    return result.moved_to(folder)


def stage(
    target: Target,
    guarded: Target,
    record: Record,
    staging: Staging,
    tests: int | None,
    time: float | str | None,
    seed: int,
    listener: Listener,
) -> Check:
    """`check`, into a staging folder."""
    if tests is None and time is None:
        tests, time = DEFAULT_TESTS, DEFAULT_SECONDS
    budget: dict[str, Any] = {"tests": tests, "time": time, "listener": listener, "report": False}

    def search(searched: Target, name: str, own_seed: int) -> tuple[api.Run, list[Finding]]:
        run = api.fuzz(searched, out=staging.folder / name, seed=own_seed, **budget)
        if run.summary.status != "finished":
            raise NeurofuzzError(f"The guard's check did not finish, so nothing was written. {run.summary.doubts[0]}")
        # `finite` and `physical` take no notice of the flag, so even the second search finds more than evasions.
        passed = [(each, _past_the_guard(target, guarded, each)) for each in run.findings]
        judged.extend(results for _, results in passed if results)
        return run, [each for each, results in passed if results]

    judged: list[Results] = []
    (unguarded, missed), (evading, evasions) = search(target, UNGUARDED, seed), search(guarded, EVADING, seed + 1)
    result = Check(record, unguarded, evading, missed, evasions, *_by_limit(target, judged))
    files.write_text(staging.folder / SUMMARY, json.dumps(result.as_json(), indent=2, allow_nan=False) + "\n")
    return result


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


def _by_limit(target: Target, judged: list[Results]) -> tuple[dict[str, SiteValue], dict[str, int]]:
    """By the user's own limits, whose values and bounds the guarded ones hide."""
    worst, sites = {}, {}
    if judged:
        ranks = np.concatenate([severity(each.score) for each in judged])
        violated = np.concatenate([each.violated for each in judged]).max(0)
        for name, columns in target.limits.columns.items():
            if violated[columns].any():
                worst[name] = judged[ranks[:, columns].max(1).argmax()].worst(0, name)
                sites[name] = int(violated[columns].sum())
    return worst, sites


def _counts(run: api.Run, unflagged: list[Finding]) -> dict[str, Any]:
    return {"tests": run.summary.tests, "findings": len(run.findings), "unflagged": [each.test for each in unflagged]}

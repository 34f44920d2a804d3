"""Runs a run's findings again, on its own model or another."""

from dataclasses import dataclass

import numpy as np

from neurofuzz.engine import health
from neurofuzz.engine.adoption import adopt
from neurofuzz.engine.tally import Tally
from neurofuzz.errors import ModelError
from neurofuzz.limits.sites import SiteValue
from neurofuzz.models.runner import Temper
from neurofuzz.mutators.faults import extremes_and_faults
from neurofuzz.space.batch import Batch
from neurofuzz.store.evidence import Evidence, Finding
from neurofuzz.store.summary import NO_VERDICT, NOTHING_FOUND, VIOLATION
from neurofuzz.target.sizes import default_batch
from neurofuzz.target.target import Target

_MOST_SEEDS = 100


@dataclass(frozen=True)
class Replayed:
    finding: Finding
    now: SiteValue | None  # the worst site
    problem: str = ""  # why it has no result

    @property
    def violates(self) -> bool:
        return self.now is not None and self.now.violated


@dataclass(frozen=True)
class Replay:
    findings: list[Replayed]
    notes: list[str]
    doubts: list[str]  # why keeping the limits on these inputs says nothing

    @property
    def exit_code(self) -> int:
        if any(each.violates for each in self.findings):
            return VIOLATION
        is_whole = self.findings and all(each.now for each in self.findings)
        return NOTHING_FOUND if is_whole and not self.doubts else NO_VERDICT


def replay(evidence: Evidence, target: Target, findings: list[Finding]) -> Replay:
    notes = [target.runner.temper.value]
    if change := evidence.manifest.change_in(target):
        notes.append(f"This is not what the run tested: {change} changed.")
    if dropped := [name for name in evidence.spec.limits if name not in target.spec.limits]:
        notes.append(f"This target lacks limits that the run had: {', '.join(dropped)}.")
    replayed: list[Replayed] = []
    doubts: list[str] = []
    if findings:
        origins = np.array([finding.origin for finding in findings])
        seeds = np.array([finding.seed for finding in findings])
        batch, inside = adopt(target, evidence.manifest, evidence.stacked(findings), origins, seeds)
        replayed = [_again(target, *each) for each in zip(findings, batch.x, batch.seed, inside, strict=True)]
        if all(each.now and not each.violates for each in replayed):
            doubts, remark = _doubts(target, batch)
            notes.append(remark)
    return Replay(replayed, [note for note in notes if note], doubts)


def _doubts(target: Target, findings: Batch) -> tuple[list[str], str]:
    """Those that a search would have, since a dead model or a wrong unit keeps every limit; and any note."""
    if target.runner.temper is Temper.UNREPEATABLE:
        return ["A random or stateful model may keep its limits on a few tries by chance. Search it again."], ""
    space, tally, size = target.space, Tally(target), default_batch(target)
    inputs = Batch.join([findings, space.starts()[:_MOST_SEEDS], extremes_and_faults(space)])
    try:
        for start in range(0, len(inputs), size):
            part = space.project(inputs[start : start + size])
            tally.add(target.evaluate(part.x, None, part.seed))
    except ModelError as error:
        return [f"On a seed or an extreme input, {error}."], ""
    dead = health.ignored_input(target, tally)
    doubts = [doubt.text for doubt in ([dead] if dead else health.early_doubts(target, tally))]
    return doubts, "Some seeds or extreme inputs seem to violate. Search this target too." if tally.violating else ""


def _again(target: Target, finding: Finding, row: np.ndarray, seed: int, is_inside: bool) -> Replayed:
    if not is_inside:
        return Replayed(finding, None, "it lies outside this target's inputs")
    try:
        now = target.confirm(row, seed)[0].worst(0)
    except ModelError as error:
        return Replayed(finding, None, str(error))
    broken = zip(finding.limits.all, finding.results.violated_limits[0], strict=True)
    lacking = [limit.name for limit, was in broken if was and limit.name not in target.limits.columns]
    if lacking and not now.violated:
        return Replayed(finding, None, f"this target has no limit '{lacking[0]}'")
    return Replayed(finding, now)

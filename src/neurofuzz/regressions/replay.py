"""Runs a run's findings again, on its own model or another."""

from dataclasses import dataclass

import numpy as np

from neurofuzz.checks import inconclusive
from neurofuzz.checks.run_stats import RunStats
from neurofuzz.errors import ModelError
from neurofuzz.limits.sites import SiteValue
from neurofuzz.regressions.baseline_replay import Regression, reasons
from neurofuzz.space.batch import Batch
from neurofuzz.space.mutators.faults import extremes_and_faults
from neurofuzz.store.baseline import FindingStatus
from neurofuzz.store.evidence import Evidence, Finding
from neurofuzz.store.summary import NO_VERDICT, NOTHING_FOUND, VIOLATION
from neurofuzz.target.batch_sizes import default_batch
from neurofuzz.target.target import Target


@dataclass(frozen=True)
class Replayed:
    """One finding, and what it gave when it was run again."""

    finding: Finding
    now: SiteValue | None  # the worst site, if it could be run
    fate: FindingStatus
    problem: str = ""  # why it is unchecked

    @property
    def violates(self) -> bool:
        return self.fate is FindingStatus.REMAINING


@dataclass(frozen=True)
class Replay:
    """The result of running a run's findings again."""

    findings: list[Replayed]
    notes: list[str]
    doubts: list[str]  # why keeping the limits on these inputs shows no fix
    violated_sites: np.ndarray  # (the target's sites,)

    @property
    def exit_code(self) -> int:
        if any(each.violates for each in self.findings):
            return VIOLATION
        return NOTHING_FOUND if self.findings and not self.doubts else NO_VERDICT


def replay(evidence: Evidence, target: Target, findings: list[Finding]) -> Replay:
    notes = target.notes
    if change := evidence.manifest.change_in(target):
        notes.append(f"This is not what the run tested: {change} changed.")
    if dropped := [name for name in evidence.spec.limits if name not in target.spec.limits]:
        notes.append(f"This target lacks limits that the run had: {', '.join(dropped)}.")
    regression, stats = Regression(evidence.as_baseline(findings), target), RunStats(target)
    worst: dict[int, SiteValue] = {}
    errors: dict[int, str] = {}
    for index, row in enumerate(regression.rows.tolist()):
        try:
            results, _ = regression.run_alone(regression.batch[index : index + 1])
        except ModelError as error:
            errors[row] = str(error)
            continue
        regression.add(index, results)
        stats.add(results)
        worst[row] = results.worst(0)

    fates = regression.fates
    doubts = reasons(fates)
    if FindingStatus.FIXED in map(FindingStatus.overall, fates):
        violating = stats.violating
        unhealthy = _health_doubts(target, stats)
        fates = regression.final_fates(stats, is_in_doubt=bool(unhealthy))
        objections, remarks = regression.remarks(fates, stats)
        doubts, notes = [*unhealthy, *objections], [*notes, *remarks]
        if stats.violating > violating:
            notes.append("Some seeds or extreme inputs seem to violate. Search this target too.")
    doubts += [f"On a finding, {error}." for error in list(dict.fromkeys(errors.values()))[:3]]
    replayed = [
        Replayed(finding, worst.get(row), fate, errors.get(row, fate.reason))
        for row, (finding, fate) in enumerate(zip(findings, map(FindingStatus.overall, fates), strict=True))
    ]
    return Replay(replayed, [note for note in notes if note], doubts, regression.still_violated)


def _health_doubts(target: Target, stats: RunStats) -> list[str]:
    """Runs the seeds and extremes, as a search would. A dead model or a wrong unit keeps every limit."""
    space, size = target.space, default_batch(target)
    seeds: Batch = space.starts()
    try:
        for inputs in (seeds, extremes_and_faults(space)):
            for start in range(0, len(inputs), size):
                part = space.project(inputs[start : start + size])
                stats.add(results := target.evaluate(part.x, None, part.seed))
                if inputs is seeds:
                    stats.add_seeds(start, results)
    except ModelError as error:
        return [f"On a seed or an extreme input, {error}."]
    dead = inconclusive.ignored_input(target, stats)
    return [doubt.text for doubt in ([dead] if dead else inconclusive.early_doubts(target, stats))]

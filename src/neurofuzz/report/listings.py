"""Findings and replays, as tables for a person and as facts for a program."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from neurofuzz.errors import OptionError, suggest
from neurofuzz.limits.limit import severity
from neurofuzz.limits.sites import SiteValue, show_ratio
from neurofuzz.regressions.replay import Replay
from neurofuzz.report.blocks import Block, Caution, Cell, Grid, Line, command
from neurofuzz.report.case import ReportData
from neurofuzz.report.wording import counted, origin
from neurofuzz.space.batch import Origin
from neurofuzz.space.scenes import View
from neurofuzz.store.database import RecordKind
from neurofuzz.store.evidence import Evidence, Finding
from neurofuzz.store.minimised import Minimised
from neurofuzz.triage.fragility import Fragility
from neurofuzz.triage.problems import Problem

_LISTED_VALUES, _LISTED_REPLAYS = 16, 10


def of_problems(case: ReportData, top: int) -> Iterator[Block]:
    run, problems = case.evidence, case.problems
    if problems:
        rows = [
            [
                str(each.lead.test),
                str(each.worst),
                origin(each.lead, is_brief=True),
                f"{len(each.findings):,}",
                f"{len(each.sites):,}",
                *([case.survival(each.lead, each.limit.name)] if case.fragility else []),
            ]
            for each in problems[:top]
        ]
        yield Grid([">Finding", "Problem", "Input", ">Findings", ">Sites", *[">Survives"] * bool(case.fragility)], rows)
        stored = f"{counted(len(run.findings), 'stored finding')} in {counted(len(problems), 'problem')}"
        yield Line(f"{stored}. See one with: ", command("show", run.path, "--finding", problems[0].lead.test))
    if borderline := [record for record in run.records if record.kind is RecordKind.BORDERLINE]:
        yield Grid([">Borderline", "Alone", "Input"], [[str(f.test), str(f), origin(f)] for f in borderline[:top]])


def of_sites(run: Evidence, name: str, top: int) -> Iterator[Block]:
    if name not in run.limits.columns:
        raise OptionError("limit", f"the run has no limit '{name}'. {suggest(name, run.limits.columns)}")
    if not run.records:
        yield Line("The run has stored nothing yet.")
        return
    columns = run.limits.columns[name]
    worst, holder = np.full(columns.stop - columns.start, -np.inf), np.zeros(columns.stop - columns.start, int)
    for number, record in enumerate(run.records):
        scores = severity(record.results.score[0])[columns]
        holder[scores > worst], worst = number, np.maximum(worst, scores)
    rows = []
    for site in np.argsort(-worst, kind="stable")[:top]:
        record = run.records[holder[site]]
        rows.append([*_site_row(record.results.at(0, columns.start + site)), str(record.test), origin(record)])
    yield Grid(["Limit", "Where", ">Value", ">Ratio", ">Test", "Input"], rows)
    yield Line(f"{int((worst > 1).sum())} of {len(worst)} sites are violated.")


def of_finding(run: Evidence, finding: Finding, top: int) -> Iterator[Block]:
    kind = finding.kind.name.replace("_", " ").capitalize()
    yield Line((f"{kind} {finding.test}: {finding}", "bold"))
    yield Line(f"Input: {origin(finding)}")
    violations = finding.violations
    if violations:
        yield Grid(["Limit", "Where", ">Value", ">Ratio"], [_site_row(each) for each in violations[:top]])
        counts = Counter(violation.limit for violation in violations)
        yield Line("Violated sites: " + ", ".join(f"{name} {count}" for name, count in counts.items()))
    arrays = [(name, array, "") for name, array in finding.inputs.items()]
    if not finding.trace:
        arrays += [(name, finding.signal(name), node.unit.text) for name, node in run.limits.signals.items()]
    for line in finding.trace.splitlines():
        yield Line(f"  {line}")
    yield Grid(["Input or signal", "Shape", "Values"], [[n, str(list(a.shape)), _values(a, u)] for n, a, u in arrays])
    if forms := [form for form in run.minimised.values() if form.test == finding.test]:
        yield from of_minimised(run, forms)
    yield Line("Run it again with: ", command("replay", run.path, "--finding", finding.test))


def of_replay(replay: Replay) -> Iterator[Block]:
    ordered = sorted(replay.findings, key=lambda each: each.fate.rank, reverse=True)
    rows: list[list[Cell]] = [
        [
            str(each.finding.test),
            str(each.finding),
            (str(each.now or each.problem), "red" if each.violates else ""),
            each.fate.status,
        ]
        for each in ordered[:_LISTED_REPLAYS]
    ]
    if rows:
        yield Grid([">Finding", "Then", "Now", "Status"], rows)
    for note in replay.notes:
        yield Line(note)
    total, still = len(replay.findings), sum(each.violates for each in replay.findings)
    for doubt in replay.doubts:
        yield Caution(doubt)
    if not total:
        yield Line(("No verdict:", "bold yellow"), " the run has no findings to replay.")
    elif still:
        yield Line((f"{still:,} of {total:,} findings still violate.", "bold red"))
    elif replay.doubts:
        yield Line(("No verdict:", "bold yellow"), " no finding was seen to violate, but that shows no fix.")
    else:
        yield Line((f"None of the {total:,} findings violates now.", "bold"), " Only a new search can look for others.")


def of_minimised(run: Evidence, forms: list[Minimised]) -> Iterator[Block]:
    if not forms:
        yield Line("The run has no findings to minimise.")
        return
    rows = [
        [
            str(form.test),
            str(form.smallest.results(run.limits).worst(0, form.limit)),
            form.ordinary_name or "the middle of the space",
            f"{form.distance_before:.3g} to {form.distance:.3g}",
            f"{form.share:.0%}",
        ]
        for form in forms
    ]
    yield Grid([">Finding", "Minimised", "Ordinary input", ">Distance", ">Left"], rows)


def minimised_facts(run: Evidence, form: Minimised) -> dict[str, Any]:
    facts = {key: getattr(form, key) for key in ("limit", "ordinary_name", "distance_before", "distance", "calls")}
    return {"finding": form.test, **facts, "worst": asdict(form.smallest.results(run.limits).worst(0, form.limit))}


def finding_facts(finding: Finding) -> dict[str, Any]:
    facts: dict[str, Any] = {"finding": finding.test, "kind": finding.kind.name.lower(), "origin": finding.origin.key}
    if finding.origin is Origin.SCENE and ", view " in finding.seed_name:
        facts["view"] = View.parse(finding.seed_name)._asdict()
    violations = [asdict(site) for site in finding.violations]
    return facts | {"seed": finding.seed_name, "violations": violations, "trace": finding.trace}


def problem_facts(problems: list[Problem], measured: dict[int, Fragility]) -> list[dict[str, Any]]:
    return [
        {"worst": asdict(each.worst), "sites": each.sites.tolist(), "findings": [one.test for one in each.findings]}
        | {"survival": measured[each.lead.test].share(each.limit.name) if each.lead.test in measured else None}
        for each in problems
    ]


def replay_facts(replay: Replay) -> dict[str, Any]:
    findings = [
        {"finding": each.finding.test, "violates": each.violates if each.now else None, "problem": each.problem}
        | {"status": each.fate.status}
        | {"then": asdict(each.finding.worst), "now": asdict(each.now) if each.now else None}
        for each in replay.findings
    ]
    return {"exit_code": replay.exit_code, "findings": findings, "notes": replay.notes, "doubts": replay.doubts}


def _site_row(site: SiteValue) -> list[Cell]:
    return [site.limit, site.place or "whole array", site.amount, (show_ratio(site.ratio), "red" * site.violated)]


def _values(array: np.ndarray, unit: str) -> str:
    if array.size <= _LISTED_VALUES:
        return f"{', '.join(f'{value:.4g}' for value in array.ravel().tolist())} {unit}"
    return f"{array.min():.4g} to {array.max():.4g} {unit}".strip() + f", mean {array.mean():.4g}"

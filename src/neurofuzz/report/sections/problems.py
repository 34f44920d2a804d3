"""Each problem, shown by its worst finding."""

from typing import Any

import numpy as np

from neurofuzz.limits.sites import noun, place
from neurofuzz.report.case import MOST_DRAWN, ReportData
from neurofuzz.report.figures import inputs, percept, pictures, stimulus, traces
from neurofuzz.report.wording import counted
from neurofuzz.store.evidence import Evidence
from neurofuzz.triage.problems import Problem

_NAMED_SITES = 12


def view(case: ReportData) -> dict[str, Any] | None:
    if not case.problems:
        return None
    drawn = case.problems[:MOST_DRAWN]
    side = picture_side(case.evidence, len(drawn))
    return {
        "problems": [(problem, _extent(problem)) for problem in case.problems],
        "details": [details(case, problem, side) for problem in drawn],
        "case": case,
        "minimise": case.command("minimise"),
    }


def _extent(problem: Problem) -> str:
    return counted(len(problem.sites), noun(problem.limit)) if problem.limit.shape else "whole array"


def picture_side(evidence: Evidence, problems: int) -> int:
    """Return the size in pixels at which this many problems' pictures fit a page."""
    pictured = sum(map(inputs.is_pictured, evidence.inputs.values()))
    return pictures.longest_side(inputs.PICTURES_EACH * pictured * problems)


def details(case: ReportData, problem: Problem, side: int) -> dict[str, Any]:
    """Return what the template problem.html shows of one problem."""
    evidence, limit, lead = case.evidence, problem.limit, problem.lead
    form = evidence.minimised.get((lead.test, limit.name))
    results, columns = lead.results, evidence.limits.columns[limit.name]
    broken = np.flatnonzero(results.violated[0, columns])
    worst_first = broken[np.argsort(-results.score[0, columns][broken], kind="stable")]
    named = [place(limit, site).partition(" ")[2] for site in worst_first[:_NAMED_SITES].tolist() if limit.shape]
    others = zip(evidence.limits.all, results.violated_limits[0], strict=True)
    worst = evidence.summary.limits[limit.name].worst
    return {
        "problem": problem,
        "form": form,
        "inputs": inputs.compared(evidence, problem, form, side),
        "stimulus": None if lead.trace or evidence.spec.plant else stimulus.of_problem(problem, worst),
        "episodes": traces.of_problem(evidence, problem, form),
        "percept": percept.of_finding(evidence, lead),
        "trace": lead.trace.splitlines(),
        "sites": ", ".join(named) + f" and {len(broken) - _NAMED_SITES:,} more" * (len(broken) > _NAMED_SITES),
        "site_count": counted(len(broken), noun(limit)),
        "also": [other.name for other, broken in others if broken and other is not limit],
        "replay": case.command("replay", "--finding", lead.test),
    }

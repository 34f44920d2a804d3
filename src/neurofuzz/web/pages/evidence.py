"""A job's findings, one finding, and two jobs side by side."""

import json
from typing import Any

import numpy as np
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from neurofuzz.limits.limit import severity
from neurofuzz.limits.sites import noun
from neurofuzz.report.figures import inputs, maps, stimulus
from neurofuzz.triage.problems import Problem
from neurofuzz.web.evidence import browsing, comparing, progress
from neurofuzz.web.models import JobRecord, Project
from neurofuzz.web.pages import charts
from neurofuzz.web.pages.jobs import heading

_FINDINGS_A_PAGE, _PICTURE_SIDE, _MOST_MAPS, _MOST_SITES = 20, 256, 4, 12
_MOST_CLICKABLE = 256


def findings(request: HttpRequest, project: Project, job: JobRecord) -> HttpResponse:
    if not (searches := progress.searches_of(job)):
        return render(request, "evidence/findings.html", heading(job))
    browser = browsing.of(job, search := request.GET.get("search") or next(iter(searches)))
    name, site = request.GET.get("limit", ""), request.GET.get("site", "")
    facts: dict[str, Any] = {
        "page": Paginator(browser.rows(name, site), _FINDINGS_A_PAGE).get_page(request.GET.get("page")),
        "limits": list(browser.evidence.summary.limits.items()),
        "chosen": name,
        "search": search,
        "searches": {key: searches[key].summary for key in sorted(searches)},
        "maps": _maps(browser, name),
    }
    if name and (names := browsing.site_names(limit := browser.limit(name))):
        number = browser.site_number(limit, site) if site else None
        listed = sorted({*browser.violated_sites(limit), *([] if number is None else [number])})
        facts |= {"sites": [names[each] for each in listed], "noun": noun(limit), "site": site and names[number or 0]}
    return render(request, "evidence/findings.html", heading(job) | facts)


def finding(request: HttpRequest, project: Project, job: JobRecord, test: int) -> HttpResponse:
    browser = browsing.of(job, request.GET.get("search"))
    evidence, found = (
        browser.evidence,
        browser.successor(test, request.GET.get("limit", ""), request.GET.get("site", "")),
    )
    results = found.results
    broken = [limit.name for limit, flag in zip(evidence.limits.all, results.violated_limits[0], strict=True) if flag]
    limit = browser.limit(request.GET["limit"] if request.GET.get("limit") in broken else found.worst.limit)
    columns = evidence.limits.columns[limit.name]
    scores, sites = results.score[0, columns], np.flatnonzero(results.violated[0, columns])
    problem = Problem(limit, [found], sites, bool(np.isnan(scores).any()), found.severity)
    worst_first = sites[np.argsort(-severity(results.score[0])[columns][sites], kind="stable")]
    compared = inputs.compared(evidence, problem, evidence.minimised.get((test, limit.name)), _PICTURE_SIDE)
    facts = {
        "finding": found,
        "dropped": test if test != found.test else None,
        "problem": problem,
        "broken": broken,
        "sites": [results.at(0, columns.start + site) for site in worst_first[:_MOST_SITES]],
        "more_sites": max(0, len(sites) - _MOST_SITES),
        "inputs": compared,
        "strips": [(strip, list(zip(compared.stages, strip.pictures, strict=True))) for strip in compared.strips],
        "stimulus": None if found.trace else stimulus.of_problem(problem, evidence.summary.limits[limit.name].worst),
    }
    return render(request, "evidence/finding.html", heading(job) | facts)


def compare(request: HttpRequest, project: Project, job: JobRecord) -> HttpResponse:
    others = [each for each in project.jobs.exclude(pk=job.pk)[:100] if progress.search_of(each)]
    facts: dict[str, Any] = {"others": others}
    number = request.GET.get("with") or str(job.baseline_id or (others[0].pk if others else ""))
    if number and (this := progress.search_of(job)):
        other = comparing.other_job(job, number)
        facts |= {"other": other, "comparison": comparing.compare(other, job)}
        pair = {other: progress.search_of(other) or this, job: this}
        facts["sides"] = [
            {"job": j, "summary": c.summary, "verdict": progress.verdict_of(j, c)} for j, c in pair.items()
        ]
        facts["figures"] = charts.of_pair({str(each): checkpoint for each, checkpoint in pair.items()})
        facts["replayed"] = this.summary.baseline if job.baseline_id == other.pk else None
    return render(request, "evidence/compare.html", heading(job) | facts)


def _maps(browser: browsing.FindingBrowser, chosen: str) -> list[dict[str, Any]]:
    evidence, limits = browser.evidence, browser.limits
    drawn = [each for each in limits.stated if each.sites > 1 and chosen in ("", each.name)]
    drawn.sort(key=lambda each: evidence.summary.limits[each.name].verdict != "violated")
    return [
        {
            "name": limit.name,
            "result": (result := evidence.summary.limits[limit.name]),
            "map": maps.of_scores(limits, limit, evidence.site_worst[limits.columns[limit.name]], result.worst),
            "sites": json.dumps(browsing.site_names(limit)[:_MOST_CLICKABLE]),
        }
        for limit in drawn[:_MOST_MAPS]
    ]

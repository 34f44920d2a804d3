"""Starting a job, the queue, and a job as it runs."""

from functools import lru_cache
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string

from neurofuzz.errors import InputError
from neurofuzz.jobs import registry
from neurofuzz.limits.limit import BUILT_IN
from neurofuzz.report import patients, wording
from neurofuzz.web import config, downloads
from neurofuzz.web.actions import jobs
from neurofuzz.web.evidence import progress
from neurofuzz.web.models import JobRecord, Project, State, TargetRecord, noun_of
from neurofuzz.web.pages import charts, job_form
from neurofuzz.web.sandbox import feed

_SHOWN_FINDINGS = 6


def new(
    request: HttpRequest, project: Project, target: TargetRecord, problem: InputError | None = None
) -> HttpResponse:
    kind = request.POST.get("kind") or request.GET.get("kind", next(iter(registry.JOBS)))
    fields = job_form.fields(kind, target, request.POST, str(problem or ""))
    facts = {
        "target": target,
        "kind": kind,
        "kinds": {name: (noun_of(name), each.purpose) for name, each in registry.JOBS.items()},
        "fields": fields,
        "is_beside_field": any(each["error"] for each in fields),
        "problem": problem,
        "ahead": len(jobs.in_queue()),
        "config": config.current(),
    }
    return render(request, "jobs/new.html", facts, status=getattr(problem, "status", 400) if problem else 200)


def start(request: HttpRequest, project: Project, target: TargetRecord) -> HttpResponse:
    try:
        return redirect(jobs.start(target, request.user, job_form.settings(request.POST)))
    except InputError as error:
        return new(request, project, target, error)


def queue(request: HttpRequest) -> HttpResponse:
    places = jobs.queue_for(request.user)
    rows = [{"state": state, "job": job, "checkpoint": job and progress.checkpoint_of(job)} for state, job in places]
    return render(request, "jobs/queue.html", {"rows": rows, "at_once": config.current().jobs})


def page(request: HttpRequest, project: Project, job: JobRecord) -> HttpResponse:
    """Show a job. At the address that the page polls, only its changing part is rendered."""
    return render(request, f"jobs/{request.resolver_match.url_name}.html", _live(job) | heading(job))


def heading(job: JobRecord) -> dict[str, Any]:
    """Return what the top of each of a job's pages shows."""
    offered = downloads.available(job)
    return {
        "job": job,
        "downloads": offered,
        "has_report": "report.html" in offered,
        "can_compare": progress.search_of(job),
    }


def _live(job: JobRecord) -> dict[str, Any]:
    # The feed first, so that it is never ahead of the table.
    news, checkpoint = feed.read(job.folder), progress.checkpoint_of(job)
    summary = checkpoint.summary if checkpoint else None
    found = feed.with_worst(news["found"], summary) if summary else news["found"]
    is_search = bool(checkpoint and checkpoint.is_search)
    facts = {
        "job": job,
        "checkpoint": checkpoint,
        "summary": summary,
        "verdict": progress.verdict_of(job, checkpoint),
        "stage": news["stage"],
        "remark": news["remark"] if is_search else ": ".join(filter(None, (news["activity"], news["remark"]))),
        "done": progress.share_done(job, checkpoint),
        "found": found[::-1][:_SHOWN_FINDINGS] if is_search or job.state != State.FINISHED else [],
        "is_search": is_search,
    }
    if job.state == State.QUEUED:
        facts["ahead"] = next((place for place, each in enumerate(jobs.in_queue()) if each == job), 0)
    outcome = progress.outcome_of(job)
    facts["blocks"] = outcome.get("blocks", [])
    if not is_search:
        sent = job.project.uploads.filter(made_by=job).last()
        facts |= {"summary": None, "has_model": "model" in outcome, "sent": sent, "fixed": job.fixed_targets.first()}
    elif checkpoint and summary:
        facts |= _drawn(checkpoint, job.is_active, job.get_absolute_url())
        facts["blocks"] += feed.as_data(patients.blocks(summary))
        facts["speed"] = summary.tests / summary.seconds if summary.seconds else 0
        facts["doubts"] = wording.doubts(summary) if job.state == State.FINISHED else []
    return facts


@lru_cache(maxsize=16)
def _drawn(checkpoint: progress.JobSnapshot, is_active: bool, address: str) -> dict[str, str]:
    """Render the table of limits and the charts, once for all who watch this checkpoint."""
    summary = checkpoint.summary
    limits = [{"name": name, "limit": limit, "is_built_in": name in BUILT_IN} for name, limit in summary.limits.items()]
    facts = {
        "limits": limits,
        "is_active": is_active,
        "address": address,
        "needs_proof": summary.needs_proof,
        "has_bounds": summary.needs_proof or bool({*wording.named(summary, "proved")} - {*BUILT_IN}),
        "assumptions": summary.assumptions,
        "probabilities": [] if is_active else wording.probabilities(summary),
    }
    return {
        "limits_table": render_to_string("jobs/limits.html", facts),
        "charts": render_to_string("parts/charts.html", {"figures": charts.of_job(checkpoint)}),
    }

"""Starting, stopping and resuming jobs."""

from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from neurofuzz.errors import OptionError, suggest
from neurofuzz.jobs import registry
from neurofuzz.web import config, job_options, layout, queues
from neurofuzz.web.errors import HttpError
from neurofuzz.web.evidence import comparing
from neurofuzz.web.intake import keys
from neurofuzz.web.models import ACTIVE, JobRecord, Project, State, TargetRecord, atomic

MOST_WAITING, DEFAULT_KIND = 20, "run"


@atomic
def start(target: TargetRecord, author: User, given: dict[str, Any]) -> JobRecord:
    """Queue a job. `given` holds its `kind` and its options."""
    project = target.project
    project.lock()
    target.refresh_from_db()
    if (kind := str(given.pop("kind", DEFAULT_KIND))) not in registry.JOBS:
        raise OptionError("kind", f"'{kind}' is unknown. {suggest(kind, registry.JOBS)}")
    settings = job_options.checked(kind, given, config.current().job_seconds)
    if not target.is_ready:
        raise HttpError(409, f"The target '{target.name}' has not passed its dry run. Correct it, or wait for that.")
    _require_room_in_queue(project)
    baseline = _baseline(target, settings.pop(job_options.BASELINE)) if job_options.BASELINE in settings else None
    named = job_options.files_named(kind, settings)
    for reference in named:
        reference.require_inside(project.files_folder)
    job: JobRecord = project.jobs.create(
        author=author,
        kind=kind,
        settings=settings,
        baseline=baseline,
        target=target,
        target_name=target.name,
        target_text=target.text,
        uses=[*keys.files_used(target.keys), *(each.top for each in named)],
    )
    queues.submit(job)
    return job


def cancel(job: JobRecord) -> None:
    rows = JobRecord.objects.filter(pk=job.pk)
    if not rows.filter(state__in=ACTIVE).update(cancelling=True):
        raise HttpError(409, f"{job} has ended already.")
    rows.filter(state=State.QUEUED).update(state=State.CANCELLED, ended=timezone.now())
    job.refresh_from_db()


@atomic
def resume(job: JobRecord) -> None:
    job.project.lock()
    job.refresh_from_db()
    if not job.can_resume:
        raise HttpError(409, f"{job} is {job.state}. Only a cancelled or failed job can be resumed.")
    _require_room_in_queue(job.project)
    queues.submit(job, cancelling=False)


@atomic
def delete(job: JobRecord) -> None:
    job.project.lock()
    job.refresh_from_db()
    if job.is_active:
        raise HttpError(409, f"{job} is {job.state}. Cancel it first.")
    # Without its baseline, such a job would quietly become a plain search.
    if waiting := job.followers.exclude(state=State.FINISHED).first():
        raise HttpError(409, f"{job} is the baseline of {str(waiting).lower()}. Finish or delete that first.")
    folder = job.folder
    job.delete()
    transaction.on_commit(lambda: layout.remove(folder))


def in_queue() -> list[JobRecord]:
    """Return every project's jobs: those that run, then those that wait, in order."""
    active = JobRecord.objects.filter(state__in=ACTIVE).select_related("project", "author").defer("target_text")
    return sorted(active, key=lambda job: (job.state == State.QUEUED, job.queued))


def queue_for(user: User) -> list[tuple[str, JobRecord | None]]:
    """Return the state of each place in the queue, with its job if that is in one of the user's projects."""
    own = set(user.memberships.values_list("project", flat=True))
    return [(job.state, job if job.project_id in own else None) for job in in_queue()]


def _baseline(target: TargetRecord, number: int) -> JobRecord:
    baseline: JobRecord | None = target.project.jobs.filter(pk=number, state=State.FINISHED).first()
    if not baseline:
        raise OptionError("baseline", f"the project has no finished job {number}. Name one.")
    if not comparing.is_baseline_for(baseline, target):
        raise OptionError("baseline", f"{baseline} has no findings for inputs of these names and shapes. Name another.")
    return baseline


def _require_room_in_queue(project: Project) -> None:
    if project.jobs.filter(state__in=ACTIVE).count() >= MOST_WAITING:
        raise HttpError(409, f"A project may have {MOST_WAITING} jobs in the queue. Wait for one, or cancel one.")

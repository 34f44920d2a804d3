"""Starting, stopping and resuming jobs."""

import shutil
from typing import Annotated, Any, Literal

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone
from pydantic import Field

from neurofuzz import strategies
from neurofuzz.api import to_seconds
from neurofuzz.errors import InputError, suggest
from neurofuzz.files.validation import Section, validate
from neurofuzz.space.mutators.paper import MUTATIONS
from neurofuzz.strategies.auto.strategy import METHODS
from neurofuzz.web import config
from neurofuzz.web.intake import keys
from neurofuzz.web.models import ACTIVE, Job, Project, State, Target
from neurofuzz.web.refusals import Refusal
from neurofuzz.web.worker import queues

MOST_WAITING = 20
# div-approx needs search.features, which is refused.
STRATEGIES = tuple(name for name in strategies.NAMES if name != "div-approx")
CHOICES = {"strategy": STRATEGIES, "methods": METHODS, "mutations": MUTATIONS}
Tests = Annotated[int, Field(gt=0, le=10**12)] | None
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(ge=0, le=1)] | None
Names = Annotated[list[str], Field(min_length=1)] | None


class Search(Section):
    kind: Literal["run"] = "run"
    tests: Tests = None
    time: str | float | None = None
    seed: Seed = 0
    strategy: str | None = None
    methods: Names = None
    mutations: Names = None
    black_box: bool = False
    baseline: int | None = None


class Proof(Section):
    kind: Literal["prove"]
    time: str | float = 60.0
    seed: Seed = 0


class Estimate(Section):
    kind: Literal["estimate"]
    tests: Tests = None
    seed: Seed = 0
    distribution: Literal["uniform", "natural"] | None = None
    strength: Share = None
    noise: Share = None
    rate: Annotated[float, Field(gt=0)] | None = None  # in Hz


KINDS: dict[str, type[Section]] = {"run": Search, "prove": Proof, "estimate": Estimate}


@transaction.atomic
def start(target: Target, author: User, given: dict[str, Any]) -> Job:
    project = target.project
    project.lock()
    target.refresh_from_db()
    kind, settings = _checked(given)
    if not target.is_ready:
        raise Refusal(409, f"The target '{target.name}' has not passed its dry run. Correct it, or wait for that.")
    _require_place(project)
    baseline = _baseline(project, settings.pop("baseline")) if "baseline" in settings else None
    job = project.jobs.create(
        author=author,
        kind=kind,
        settings=settings,
        baseline=baseline,
        target=target,
        target_name=target.name,
        target_text=target.text,
        uses=keys.files_used(target.keys),
    )
    queues.submit(job)
    return job


def cancel(job: Job) -> None:
    rows = Job.objects.filter(pk=job.pk)
    if not rows.filter(state__in=ACTIVE).update(cancelling=True):
        raise Refusal(409, f"{job} has ended already.")
    rows.filter(state=State.QUEUED).update(state=State.CANCELLED, ended=timezone.now())
    job.refresh_from_db()


@transaction.atomic
def resume(job: Job) -> None:
    job.project.lock()
    job.refresh_from_db()
    if not job.can_resume:
        raise Refusal(409, f"{job} is {job.state}. Only a cancelled or failed job can be resumed.")
    _require_place(job.project)
    queues.submit(job, cancelling=False)


def delete(job: Job) -> None:
    folder = job.folder
    with transaction.atomic():
        job.project.lock()
        job.refresh_from_db()
        if job.is_active:
            raise Refusal(409, f"{job} is {job.state}. Cancel it first.")
        # Without its baseline, such a job would quietly become a plain search.
        if waiting := job.followers.exclude(state=State.FINISHED).first():
            raise Refusal(409, f"{job} is the baseline of {str(waiting).lower()}. Finish or delete that first.")
        job.delete()
    shutil.rmtree(folder, ignore_errors=True)


def in_line() -> list[Job]:
    """Every project's jobs: those that run, then those that wait, in order."""
    active = Job.objects.filter(state__in=ACTIVE).select_related("project", "author").defer("target_text")
    return sorted(active, key=lambda job: (job.state == State.QUEUED, job.queued))


def _checked(given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if (kind := str(given.get("kind", "run"))) not in KINDS:
        raise InputError(f"kind: '{kind}' is unknown. {suggest(kind, KINDS)}")
    settings = validate(KINDS[kind], given).model_dump(exclude_none=True, exclude={"kind"})
    for key, known in CHOICES.items():
        chosen = settings.get(key, [])
        if unknown := [name for name in (chosen if isinstance(chosen, list) else [chosen]) if name not in known]:
            raise InputError(f"{key}: '{unknown[0]}' is not offered here. {suggest(unknown[0], known)}")
    if "time" in settings:
        try:
            settings["time"] = to_seconds(settings["time"])
        except InputError as error:
            raise InputError(str(error).removeprefix("--")) from None
        if not 0 < settings["time"] < (most := config.current().job_seconds):
            raise InputError(
                f"time: a job is stopped after {most:,g} seconds here. Give more than 0, and less than that."
            )
    return kind, settings


def _baseline(project: Project, number: int) -> Job:
    if not (baseline := project.jobs.filter(pk=number, state=State.FINISHED).first()):
        raise InputError(f"baseline: the project has no finished job {number}. Name one.")
    return baseline


def _require_place(project: Project) -> None:
    if project.jobs.filter(state__in=ACTIVE).count() >= MOST_WAITING:
        raise Refusal(409, f"A project may have {MOST_WAITING} jobs in the queue. Wait for one, or cancel one.")

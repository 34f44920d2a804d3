"""What the database holds. Files and runs are on disk, in a folder for each project."""

import json
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

from django.conf import settings
from django.db import models, transaction
from django.urls import reverse
from django.utils import timezone

from neurofuzz.jobs import registry
from neurofuzz.web import config, layout

Function = TypeVar("Function", bound=Callable[..., Any])


def atomic(function: Function) -> Function:
    """Run a function in one transaction. Django's own decorator would hide its signature from mypy."""
    return cast(Function, transaction.atomic(function))


class Role(models.IntegerChoices):  # type: ignore[misc]
    """What a member may do in a project. Each role includes those before it."""

    VIEWER = 1
    EDITOR = 2
    OWNER = 3


class State(models.TextChoices):  # type: ignore[misc]
    """Where a piece of work stands."""

    DRAFT = "draft"
    QUEUED = "queued"
    RUNNING = "running"
    FINISHED = "finished"
    CANCELLED = "cancelled"
    FAILED = "failed"


ACTIVE = (State.QUEUED, State.RUNNING)


class Project(models.Model):  # type: ignore[misc]
    """The files, targets and jobs that a group of people share."""

    # Not a counter: beside a new database, an old data folder must not hand its files to another project.
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=100)
    description = models.CharField(max_length=500, blank=True)
    created = models.DateTimeField(default=timezone.now)

    @property
    def folder(self) -> Path:
        return Path(config.current().data, "projects", self.id.hex)

    @property
    def files_folder(self) -> Path:
        return self.folder / layout.FILES

    def get_absolute_url(self) -> str:
        return str(reverse("project", args=[self.pk]))

    @property
    def has_owner(self) -> bool:
        return bool(self.members.filter(role=Role.OWNER, user__is_active=True).exists())

    def lock(self) -> None:
        """Lock the project's row until the transaction ends. SQLite's transactions are exclusive already."""
        Project.objects.select_for_update().filter(pk=self.pk).first()


class Member(models.Model):  # type: ignore[misc]
    """One user's role in one project."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="members")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.PositiveSmallIntegerField(choices=Role)

    class Meta:
        ordering = ("-role", "pk")
        constraints = (models.UniqueConstraint(fields=["project", "user"], name="one_role_each"),)

    @property
    def role_name(self) -> str:
        return str(self.get_role_display()).lower()


class Token(models.Model):  # type: ignore[misc]
    """An API token. Only its SHA-256 digest is stored."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    created = models.DateTimeField(default=timezone.now)
    used = models.DateTimeField(null=True)


class PasswordLink(models.Model):  # type: ignore[misc]
    """The one link that may set a user's password. Only its SHA-256 digest is stored."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64)
    created = models.DateTimeField(default=timezone.now)


class Submission(models.Model):  # type: ignore[misc]
    """A form that has been acted on, so that sending it again does nothing more."""

    digest = models.CharField(max_length=64, primary_key=True)
    location = models.TextField(blank=True)  # where the first answer led
    created = models.DateTimeField(default=timezone.now, db_index=True)


class File(models.Model):  # type: ignore[misc]
    """A file or a whole folder that passed its checks. A folder may gain and lose files, but no file changes."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="files")
    name = models.CharField(max_length=200)
    size = models.BigIntegerField()
    sha256 = models.CharField(max_length=64)
    facts = models.JSONField()  # see intake.listing.describe
    made_by = models.ForeignKey("JobRecord", models.SET_NULL, null=True, related_name="+")  # the job that wrote it
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    created = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ("name",)
        constraints = (models.UniqueConstraint(fields=["project", "name"], name="one_file_a_name"),)

    @property
    def path(self) -> Path:
        return Path(self.project.files_folder / self.name)


class Work(models.Model):  # type: ignore[misc]
    """A task that waits in a queue, and that the worker then runs in the sandbox."""

    task: ClassVar[str]  # names its handler, its folder and its address

    project = models.ForeignKey(Project, models.CASCADE)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    created = models.DateTimeField(default=timezone.now)
    state = models.CharField(max_length=10, choices=State, default=State.DRAFT, db_index=True)
    message = models.TextField(blank=True)
    ticket = models.PositiveIntegerField(default=0)  # only the queue's entry with this number may start it
    restarts = models.PositiveSmallIntegerField(default=0)  # after being killed
    queued = models.DateTimeField(null=True)
    started = models.DateTimeField(null=True)
    ended = models.DateTimeField(null=True)

    class Meta:
        abstract = True

    @property
    def folder(self) -> Path:
        # A restored database may count again through numbers whose folders exist.
        return Path(self.project.folder / f"{self.task}s" / f"{self.pk}-{self.created:%Y%m%d%H%M%S}")

    @property
    def is_active(self) -> bool:
        return self.state in ACTIVE

    def get_absolute_url(self) -> str:
        return str(reverse(self.task, args=[self.project_id, self.pk]))

    def current_row(self) -> models.QuerySet:
        """Select its row, or nothing if it was queued again since it was read."""
        return type(self).objects.filter(pk=self.pk, ticket=self.ticket)


class Upload(Work):
    """Files that were sent together. They join the project once they pass their checks."""

    task = "upload"
    name = models.CharField(max_length=200)
    size = models.BigIntegerField()
    media_folder = models.CharField(max_length=200)  # for loose pictures and recordings
    made_by = models.ForeignKey("JobRecord", models.SET_NULL, null=True, related_name="+")  # the job that wrote it

    class Meta:
        default_related_name = "uploads"


class TargetRecord(Work):
    """A target file of a project. Its state is that of its dry run."""

    task = "target"
    name = models.CharField(max_length=100)
    text = models.TextField()
    # Text, because MySQL's JSON type reorders keys. Empty until the worker has read and allowed the file.
    keys_json = models.TextField(blank=True)
    dry_run = models.JSONField(null=True)
    revision = models.PositiveIntegerField(default=1)
    uses = models.JSONField(default=list)  # names of the files that it needed when it last could run
    made_by = models.ForeignKey(
        "JobRecord", models.SET_NULL, null=True, related_name="fixed_targets"
    )  # the job that wrote it

    class Meta:
        db_table, default_related_name = "web_target", "targets"

    @property
    def keys(self) -> dict[str, Any]:
        return dict(json.loads(self.keys_json or "{}"))

    @property
    def is_ready(self) -> bool:
        return bool(self.state == State.FINISHED)


class JobRecord(Work):
    """One run of a job of the registry, on one target."""

    task = "job"
    kind = models.CharField(max_length=40)  # its name in the registry
    settings = models.JSONField()
    baseline = models.ForeignKey("self", models.SET_NULL, null=True, related_name="followers")
    target = models.ForeignKey(TargetRecord, models.SET_NULL, null=True)
    # The target as it stood, so that editing it changes no evidence.
    target_name = models.CharField(max_length=100)
    target_text = models.TextField()
    uses = models.JSONField()  # names of files
    hashes = models.JSONField(default=dict)  # of those files and their weights, by name, as the job first saw them
    cancelling = models.BooleanField(default=False)

    class Meta:
        db_table, default_related_name, ordering = "web_job", "jobs", ("-pk",)

    @property
    def run_folder(self) -> Path:
        return self.folder / layout.RUN

    @property
    def is_outdated(self) -> bool:
        """Whether its target, or a file that it used, has been changed since."""
        now = dict(self.project.files.filter(name__in=self.hashes).values_list("name", "sha256"))
        return bool(self.target and self.target.text != self.target_text) or not now.items() <= self.hashes.items()

    def project_files(self) -> list[File]:
        """Return the project's files that the job names, with the weights that go with each model among them."""
        held, names = list(self.project.files.all()), set(self.uses)
        needs = [model["needs"] for file in held for model in file.facts["models"]]
        names.update(*(each for each in needs if not names.isdisjoint(each)))
        return [file for file in held if file.name in names]

    @property
    def can_resume(self) -> bool:
        return self.state in (State.CANCELLED, State.FAILED)

    def __str__(self) -> str:
        return f"{noun_of(self.kind)} {self.pk}"


def noun_of(kind: str) -> str:
    """Return what one job of this kind is called, such as "Proof"."""
    return (registry.JOBS[kind].noun if kind in registry.JOBS else "") or kind.capitalize()

import uuid

from django.conf import settings
from django.db import migrations, models
from django.utils import timezone

_STATES = [(name, name.capitalize()) for name in ("draft", "queued", "running", "finished", "cancelled", "failed")]
Field = tuple[str, models.Field]


def _id() -> Field:
    return "id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")


def _created() -> Field:
    return "created", models.DateTimeField(default=timezone.now)


def _author() -> Field:
    return "author", models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")


def _work() -> list[Field]:
    """Return the fields that uploads, targets and jobs share."""
    return [
        _id(),
        _created(),
        ("state", models.CharField(choices=_STATES, db_index=True, default="draft", max_length=10)),
        ("message", models.TextField(blank=True)),
        ("ticket", models.PositiveIntegerField(default=0)),
        ("restarts", models.PositiveSmallIntegerField(default=0)),
        ("queued", models.DateTimeField(null=True)),
        ("started", models.DateTimeField(null=True)),
        ("ended", models.DateTimeField(null=True)),
        _author(),
        ("project", models.ForeignKey("web.project", models.CASCADE)),
    ]


class Migration(migrations.Migration):  # type: ignore[misc]
    initial = True
    dependencies = [migrations.swappable_dependency(settings.AUTH_USER_MODEL)]
    operations = [
        migrations.CreateModel(
            name="Project",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=100)),
                ("description", models.CharField(blank=True, max_length=500)),
                _created(),
            ],
        ),
        migrations.CreateModel(
            name="TargetRecord",
            fields=[
                *_work(),
                ("name", models.CharField(max_length=100)),
                ("text", models.TextField()),
                ("keys_json", models.TextField(blank=True)),
                ("dry_run", models.JSONField(null=True)),
                ("revision", models.PositiveIntegerField(default=1)),
            ],
            options={"db_table": "web_target", "default_related_name": "targets"},
        ),
        migrations.CreateModel(
            name="JobRecord",
            fields=[
                *_work(),
                ("kind", models.CharField(max_length=10)),
                ("settings", models.JSONField()),
                ("target_name", models.CharField(max_length=100)),
                ("target_text", models.TextField()),
                ("uses", models.JSONField()),
                ("cancelling", models.BooleanField(default=False)),
                ("baseline", models.ForeignKey("web.jobrecord", models.SET_NULL, null=True, related_name="followers")),
                ("target", models.ForeignKey("web.targetrecord", models.SET_NULL, null=True)),
            ],
            options={"db_table": "web_job", "default_related_name": "jobs", "ordering": ("-pk",)},
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                _id(),
                ("name", models.CharField(max_length=100)),
                ("digest", models.CharField(max_length=64, unique=True)),
                _created(),
                ("used", models.DateTimeField(null=True)),
                ("user", models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")),
            ],
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                *_work(),
                ("name", models.CharField(max_length=200)),
                ("size", models.BigIntegerField()),
                ("media_folder", models.CharField(max_length=200)),
            ],
            options={"default_related_name": "uploads"},
        ),
        migrations.CreateModel(
            name="Member",
            fields=[
                _id(),
                ("role", models.PositiveSmallIntegerField(choices=[(1, "Viewer"), (2, "Editor"), (3, "Owner")])),
                ("user", models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")),
                ("project", models.ForeignKey("web.project", models.CASCADE, related_name="members")),
            ],
            options={
                "ordering": ("-role", "pk"),
                "constraints": [models.UniqueConstraint(fields=("project", "user"), name="one_role_each")],
            },
        ),
        migrations.CreateModel(
            name="File",
            fields=[
                _id(),
                ("name", models.CharField(max_length=200)),
                ("size", models.BigIntegerField()),
                ("sha256", models.CharField(max_length=64)),
                ("facts", models.JSONField()),
                _created(),
                _author(),
                ("project", models.ForeignKey("web.project", models.CASCADE, related_name="files")),
            ],
            options={
                "ordering": ("name",),
                "constraints": [models.UniqueConstraint(fields=("project", "name"), name="one_file_a_name")],
            },
        ),
    ]

import itertools
from typing import Any

from django.conf import settings
from django.db import migrations, models
from django.utils import timezone


def _made_by(related_name: str) -> models.Field:
    return models.ForeignKey("web.jobrecord", models.SET_NULL, null=True, related_name=related_name)


def _number_repeated_names(apps: Any, _editor: Any) -> None:
    """Two targets of a project could have one name. The later one gets a number."""
    targets = list(apps.get_model("web", "TargetRecord").objects.order_by("pk"))
    taken, seen = {(each.project_id, each.name.casefold()) for each in targets}, set[tuple[Any, str]]()
    for target in targets:
        if (target.project_id, target.name.casefold()) in seen:
            numbered = (f"{target.name[:90]}-{number}" for number in itertools.count(2))
            target.name = next(name for name in numbered if (target.project_id, name.casefold()) not in taken | seen)
            target.save(update_fields=["name"])
        seen.add((target.project_id, target.name.casefold()))


class Migration(migrations.Migration):  # type: ignore[misc]
    dependencies = [("web", "0001_initial")]
    operations = [
        migrations.CreateModel(
            name="PasswordLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("user", models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")),
                ("digest", models.CharField(max_length=64)),
                ("created", models.DateTimeField(default=timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("location", models.TextField(blank=True)),
                ("created", models.DateTimeField(db_index=True, default=timezone.now)),
            ],
        ),
        migrations.AlterField("jobrecord", "kind", models.CharField(max_length=40)),
        migrations.AddField("jobrecord", "hashes", models.JSONField(default=dict)),
        migrations.AddField("targetrecord", "uses", models.JSONField(default=list)),
        migrations.AddField("targetrecord", "made_by", _made_by("fixed_targets")),
        migrations.AddField("upload", "made_by", _made_by("+")),
        migrations.AddField("file", "made_by", _made_by("+")),
        migrations.RunPython(_number_repeated_names),
    ]

"""Projects and their members."""

from django.contrib.auth.models import User
from django.db import transaction

from neurofuzz.errors import InputError, suggest
from neurofuzz.web import layout
from neurofuzz.web.actions import accounts
from neurofuzz.web.actions.text import line
from neurofuzz.web.errors import HttpError
from neurofuzz.web.models import ACTIVE, Member, Project, Role, atomic

ROLES = {label.lower(): Role(value) for value, label in Role.choices}


@atomic
def create(owner: User, name: str, description: str) -> Project:
    project: Project = Project.objects.create(**_described(name, description))
    project.members.create(user=owner, role=Role.OWNER)
    project.files_folder.mkdir(parents=True)
    return project


def change(project: Project, name: str, description: str) -> Project:
    Project.objects.filter(pk=project.pk).update(**_described(name, description))
    project.refresh_from_db()
    return project


def delete(project: Project) -> None:
    folder = project.folder
    with transaction.atomic():
        project.lock()
        if any(rows.filter(state__in=ACTIVE).exists() for rows in (project.jobs, project.uploads, project.targets)):
            raise HttpError(409, "The project has work under way. Cancel its jobs, or wait for them.")
        project.delete()
    transaction.on_commit(lambda: layout.remove(folder))


@atomic
def add_member(project: Project, username: str, role: str) -> Member:
    """Add someone who is not a member yet. The role of one who is stays as it was."""
    project.lock()
    if member := project.members.filter(user=accounts.named(username)).first():
        name = member.user.username
        raise HttpError(409, f"{name} is already among the {member.role_name}s. To change that, use the list.")
    return set_member(project, username, role)


@atomic
def set_member(project: Project, username: str, role: str) -> Member:
    if role not in ROLES:
        raise InputError(f"role: '{role}' is unknown. {suggest(role, ROLES)}")
    project.lock()
    member: Member = project.members.update_or_create(user=accounts.named(username), defaults={"role": ROLES[role]})[0]
    _require_owner(project)
    return member


@atomic
def remove_member(member: Member) -> None:
    member.project.lock()
    member.delete()
    _require_owner(member.project)


def _require_owner(project: Project) -> None:
    if not project.has_owner:
        raise HttpError(409, "A project needs an owner. Make someone else an owner first.")


def _described(name: str, description: str) -> dict[str, str]:
    return {"name": line("The name", name, 100), "description": line("The description", description, 500, False)}

"""Accounts, the links that open them, and API tokens."""

import hashlib
import re
import secrets
from datetime import timedelta

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.crypto import constant_time_compare, salted_hmac

from neurofuzz.errors import InputError
from neurofuzz.report.wording import counted
from neurofuzz.web.actions.text import line
from neurofuzz.web.errors import HttpError
from neurofuzz.web.models import PasswordLink, Project, Role, Token, atomic

LINK_LIFETIME = timedelta(days=3)


def has_no_accounts() -> bool:
    return not User.objects.exists()


def setup_path() -> str:
    """Return the secret path that creates the first account. Other users of the machine can reach loopback too."""
    return f"/setup/{salted_hmac('first account', '', algorithm='sha256').hexdigest()[:32]}"


def is_setup_path(path: str) -> bool:
    return has_no_accounts() and bool(constant_time_compare(path, setup_path()))


def plain_username(given: str) -> str:
    """Return the name in lower-case ASCII, so that every database agrees on which names are the same."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9._@+-]{0,63}", username := given.strip().lower()):
        raise InputError("A user name has up to 64 letters a to z, digits and . _ @ + -, with no spaces.")
    return username


def named(username: str) -> User:
    if not (user := User.objects.filter(username=plain_username(username), is_active=True).first()):
        raise InputError(f"There is no account '{username}'. An administrator can invite them under People.")
    return user


def invite(username: str, is_administrator: bool) -> User:
    try:
        with transaction.atomic():
            return User.objects.create_user(plain_username(username), is_superuser=is_administrator)
    except IntegrityError:
        raise HttpError(
            409, f"There is an account '{username}' already. Reset its password below, for a new link."
        ) from None


@atomic
def reset_password(user: User) -> str:
    """Revoke the user's password and all their access. Returns a path that sets a new one, once, for three days."""
    user.set_unusable_password()
    user.save(update_fields=["password"])
    revoke_access(user)
    PasswordLink.objects.create(user=user, digest=_digest(secret := secrets.token_urlsafe(24)))
    return f"/welcome/{user.pk}/{secret}"


def password_link(user: User, secret: str) -> QuerySet:
    """Select the link with this secret, if it still works."""
    links = PasswordLink.objects.filter(user=user, user__is_active=True, digest=_digest(secret))
    return links.filter(created__gt=timezone.now() - LINK_LIFETIME)


def revoke_access(user: User, but_session: str | None = None) -> None:
    """End the user's password link, API tokens and sessions."""
    PasswordLink.objects.filter(user=user).delete()
    user.tokens.all().delete()
    for session in Session.objects.exclude(pk=but_session):
        if session.get_decoded().get(SESSION_KEY) == str(user.pk):
            session.delete()


@atomic
def set_access(asking: User, person: User, is_active: bool) -> None:
    """Close or reopen an account. Either way, nothing that gave access before does so afterwards, but its password."""
    if person == asking:
        raise HttpError(409, "You can't close your own account. Ask another administrator.")
    owned = Project.objects.filter(members__user=person, members__role=Role.OWNER).order_by("pk")
    for project in owned:
        project.lock()
    if User.objects.filter(pk=person.pk, is_active=not is_active).update(is_active=is_active):
        revoke_access(person)
    if not is_active and (orphans := [project for project in owned if not project.has_owner]):
        raise HttpError(
            409,
            f"{person.username} is the only owner of {counted(len(orphans), 'project')}, so the account stays open. "
            "They must first make someone else an owner, or delete each.",
        )


def new_token(user: User, name: str) -> str:
    """Create an API token, and return its secret."""
    secret = f"nf_{secrets.token_urlsafe(32)}"
    Token.objects.create(user=user, name=line("The token's name", name, 100), digest=_digest(secret))
    return secret


def user_of_token(authorization: str) -> User:
    scheme, _, secret = authorization.partition(" ")
    tokens = Token.objects.select_related("user").filter(digest=_digest(secret.strip()), user__is_active=True)
    if scheme.lower() != "bearer" or not (token := tokens.first()):
        raise HttpError(401, "Send a valid token, as 'Authorization: Bearer TOKEN'. Make one on your account page.")
    if not token.used or timezone.now() - token.used > timedelta(minutes=1):
        Token.objects.filter(pk=token.pk).update(used=timezone.now())
    return token.user


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()

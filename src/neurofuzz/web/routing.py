"""Declares routes. Each must say who may use it, and its view is called only once that has been checked."""

import logging
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import TooManyFilesSent
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.utils.cache import add_never_cache_headers
from django.views.decorators.csrf import csrf_exempt, csrf_protect

from neurofuzz.errors import InputError
from neurofuzz.files import MEGABYTE
from neurofuzz.web import config, submissions
from neurofuzz.web.actions import accounts
from neurofuzz.web.api import serializers
from neurofuzz.web.errors import NOT_FOUND, HttpError, is_for_api, refuse
from neurofuzz.web.models import Member, Role


class Access(Enum):
    """Who may use an address that is outside any project."""

    ANYONE = auto()
    SIGNED_IN = auto()
    ADMINISTRATOR = auto()


View = Callable[..., Any]
Handler = tuple[Access | Role, View]
_OF_PROJECT = {"job": "jobs", "target": "targets", "file": "files", "upload": "uploads", "member": "members"}


def route(pattern: str, name: str, **handlers: Handler) -> URLPattern:
    """Declare an address. Each keyword is an HTTP method in lower case, with who may use it and its view."""
    takes_files = pattern.endswith("/uploads")

    def gate(request: HttpRequest, **arguments: Any) -> HttpResponse:
        try:
            if not (handler := handlers.get("get" if request.method == "HEAD" else request.method.lower())):
                raise HttpError(405, f"This address takes {' or '.join(handlers).upper()}.")
            response = _authorise_and_call(request, *handler, arguments, takes_files)
        except TooManyFilesSent:
            most = settings.DATA_UPLOAD_MAX_NUMBER_FILES
            response = refuse(request, 413, f"An upload may have {most} loose files. Put more into a zip file.")
        except (OperationalError, InterfaceError):
            logging.getLogger(__name__).warning("the database did not answer", exc_info=True)
            message = "The database is not answering. Jobs carry on. Reload this page in a moment."
            response = refuse(request, 503, message, has_session=False)
        except InputError as error:
            response = _error_response(request, error)
        add_never_cache_headers(response)
        return response

    # The CSRF check reads the body, so it is made later, once the sender is known.
    exempt = csrf_exempt(gate)
    exempt.handlers = handlers
    return path(pattern, exempt, name=name)


def on_record(action: Callable[..., Any] | None = None, then: str = "", by_user: bool = False) -> View:
    """Make a view that applies an action to the record that its address names.

    The API answers with the record, or with nothing once it is deleted. A page redirects to the record, or to the
    route `then`. With `by_user`, the action is also given the user, and the answer is the record that it creates.
    """

    def view(request: HttpRequest, **records: Any) -> Any:
        *_, record = records.values()
        if action and by_user:
            record = action(record, request.user)
        elif action:
            action(record)
        if is_for_api(request):
            return None if request.method == "DELETE" else record
        return redirect(then, *([request.project.pk] if "project" in records else [])) if then else redirect(record)

    return view


def client_address(request: HttpRequest) -> str:
    return str((config.current().url and request.headers.get("X-Real-IP")) or request.META["REMOTE_ADDR"])


def _authorise_and_call(
    request: HttpRequest, who: Access | Role, view: View, given: dict[str, Any], takes_files: bool
) -> HttpResponse:
    if is_for_api(request):
        # Tokens only. A browser's cookie means nothing here, so another site can't borrow it.
        request.user = accounts.user_of_token(request.headers.get("Authorization", ""))
    elif who is not Access.ANYONE and not request.user.is_authenticated:
        return redirect_to_login(_after_sign_in(request, takes_files))
    if who is Access.ADMINISTRATOR and not request.user.is_superuser:
        raise HttpError(403, "Only an administrator may do this.")
    found = _in_project(request, who, given) if isinstance(who, Role) else _of_service(request, given)
    _require_size(request, takes_files)
    result = (view if is_for_api(request) else csrf_protect(submissions.once(view)))(request, **(given | found))
    return result if isinstance(result, HttpResponseBase) else serializers.respond(request, result)


def _after_sign_in(request: HttpRequest, takes_files: bool) -> str:
    """Return where to go once signed in. A form is kept until then, but a stranger's upload is never read."""
    if request.method != "POST":
        return str(request.get_full_path())
    if takes_files:
        messages.error(request, "You were signed out, so nothing was uploaded. Sign in, and choose the files again.")
    else:
        _require_size(request, takes_files)
    return (None if takes_files else submissions.keep_unsent(request)) or submissions.previous_page(request) or "/"


def _in_project(request: HttpRequest, needed: Role, given: dict[str, Any]) -> dict[str, Any]:
    member = _one(Member.objects.select_related("project"), project=given["project"], user=request.user)
    request.project = project = member.project
    if member.role < needed:
        raise HttpError(403, f"This is for the project's {needed.label.lower()}s, and your role is {member.role_name}.")
    request.can_edit, request.is_owner = member.role >= Role.EDITOR, member.role == Role.OWNER
    parts = {key: _one(getattr(project, name), pk=given[key]) for key, name in _OF_PROJECT.items() if key in given}
    return {"project": project, **parts}


def _of_service(request: HttpRequest, given: dict[str, Any]) -> dict[str, Any]:
    if "token" in given:
        return {"token": _one(request.user.tokens, pk=given["token"])}
    return {"person": _one(User.objects, pk=given["person"])} if "person" in given else {}


def _one(rows: Any, **conditions: Any) -> Any:
    if (found := rows.filter(**conditions).first()) is None:
        raise HttpError(404, NOT_FOUND)
    return found


def _require_size(request: HttpRequest, takes_files: bool) -> None:
    most_mb = config.current().upload_mb if takes_files else settings.DATA_UPLOAD_MAX_MEMORY_SIZE // MEGABYTE
    if "Transfer-Encoding" in request.headers:
        raise HttpError(411, "Send the body with a Content-Length, not in chunks.")
    # The form's own framing is allowed for. The files' exact size is checked once they are here.
    if int(request.META.get("CONTENT_LENGTH") or 0) > (most_mb + takes_files) * MEGABYTE:
        raise HttpError(413, f"That is over the limit of {most_mb:,} MB. Send less at a time.")


def _error_response(request: HttpRequest, error: InputError) -> HttpResponse:
    """Show a button's error on the page that the button is on, and any other as a page or as JSON."""
    status, back = getattr(error, "status", 400), submissions.previous_page(request)
    is_button = request.method == "POST" and status in (400, 409) and not is_for_api(request)
    if is_button and back:
        messages.error(request, str(error))
        return redirect(back)
    return refuse(request, status, str(error))

"""Error responses: JSON for the API, and a page for a browser."""

from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from neurofuzz.errors import InputError

API_PREFIX = "api/v1/"
NOT_FOUND = "There is nothing here, or it is in a project that you don't belong to."
_TITLES = {403: "Not allowed", 404: "Not found", 413: "Too large", 429: "Too many attempts"}


class HttpError(InputError):
    """An error of the user's, with the HTTP status to answer it with."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def is_for_api(request: HttpRequest) -> bool:
    return bool(request.path.startswith(f"/{API_PREFIX}"))


def refuse(request: HttpRequest, status: int, message: str) -> HttpResponse:
    if is_for_api(request):
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        return JsonResponse({"error": message}, status=status, headers=headers)
    facts = {"status": status, "title": _TITLES.get(status, "That didn't work"), "message": message}
    return render(request, "refusal.html", facts, status=status)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refuse(request, 404, NOT_FOUND)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _without_session(
        request, 400, "The request is malformed or too large, or is for a host that this service is not."
    )


def server_error(request: HttpRequest) -> HttpResponse:
    return _without_session(request, 500, "The service failed. Its log has the details, and your work is unharmed.")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    return refuse(request, 403, "This form is out of date, or came from another site. Go back and reload it.")


def locked_out(request: HttpRequest, *_: Any, **__: Any) -> HttpResponse:
    return refuse(request, 429, "There were five wrong passwords for this name. Try again in 15 minutes.")


def _without_session(request: HttpRequest, status: int, message: str) -> HttpResponse:
    """Answer without reading the session, which may be what failed."""
    if is_for_api(request):
        return refuse(request, status, message)
    facts = {"status": status, "title": "That didn't work", "message": message}
    return HttpResponse(render_to_string("refusal.html", facts), status=status)

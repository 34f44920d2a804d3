"""Error responses: JSON for the API, and a page for a browser."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from neurofuzz.errors import InputError

API_PREFIX = "api/v1/"
NOT_FOUND = "There is nothing here, or it is in a project that you don't belong to."
_TITLES = {403: "Not allowed", 404: "Not found", 413: "Too large", 429: "Too many attempts", 503: "Try again"}


class HttpError(InputError):
    """An error of the user's, with the HTTP status to answer it with."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def is_for_api(request: HttpRequest) -> bool:
    return bool(request.path.startswith(f"/{API_PREFIX}"))


def refuse(request: HttpRequest, status: int, message: str, has_session: bool = True) -> HttpResponse:
    """Answer with an error. Without `has_session`, the page does not read the session, which may be what failed."""
    if is_for_api(request):
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        return JsonResponse({"error": message}, status=status, headers=headers)
    facts = {"status": status, "title": _TITLES.get(status, "That didn't work"), "message": message}
    return render(request if has_session else None, "refusal.html", facts, status=status)


def _view(status: int, message: str, has_session: bool = True) -> Callable[..., HttpResponse]:
    return lambda request, *_, **__: refuse(request, status, message, has_session)


# Django and django-axes call these.
not_found = _view(404, NOT_FOUND)
bad_request = _view(400, "The request is malformed or too large, or names a host that this service is not.", False)
server_error = _view(500, "The service failed. Its log has the details, and your work is unharmed.", False)
locked_out = _view(429, "There were five wrong passwords for this name. Try again in 15 minutes.")

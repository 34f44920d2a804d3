"""Forms that are sent twice, or after their sender was signed out.

Each form carries a signed key, which is new each time and names the user whom the form was shown to.
"""

import hashlib
import json
import secrets
from collections.abc import Callable
from datetime import timedelta
from typing import Any, cast

from django.contrib import messages
from django.core import signing
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.http import url_has_allowed_host_and_scheme

from neurofuzz.web.errors import refuse
from neurofuzz.web.models import Submission

_KEY, _CSRF, _UNSENT = "form_key", "csrfmiddlewaretoken", "unsent"
_MOST_UNSENT, _REMEMBERED = 5, timedelta(days=1)


def hidden_fields(request: HttpRequest) -> str:
    """Return the CSRF token and a new key, as HTML."""
    key = signing.dumps([request.user.pk, secrets.token_hex(8)], salt=_KEY)
    field = '<input type="hidden" name="{}" value="{}">'
    return cast(str, format_html(2 * field, _CSRF, get_token(request), _KEY, key))


def once(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Make a view act only once on a form. A repeat waits for the first, and is led to the same page."""

    def acting_once(request: HttpRequest, **arguments: Any) -> HttpResponse:
        if _KEY not in request.POST:
            return view(request, **arguments)
        sent = [request.path, _fields(request), [(each.name, each.size) for each in request.FILES.getlist("files")]]
        Submission.objects.filter(created__lt=timezone.now() - _REMEMBERED).delete()
        with transaction.atomic():
            first, is_new = Submission.objects.get_or_create(pk=hashlib.sha256(json.dumps(sent).encode()).hexdigest())
            if not is_new:
                if not first.location:
                    messages.success(request, "That was sent twice, and done once.")
                return redirect(first.location or previous_page(request) or "/")
            response = view(request, **arguments)
            first.location = response.get("Location", "")
            first.save() if response.status_code < 400 else first.delete()
        return response

    return acting_once


def keep_unsent(request: HttpRequest) -> str | None:
    """Keep a posted form in the session. Returns the address that sends it again, or None if it is not ours."""
    is_from_here = request.headers.get("Origin") == f"{request.scheme}://{request.get_host()}"
    try:
        if not is_from_here or request.FILES:
            return None
        user = signing.loads(request.POST.get(_KEY, ""), salt=_KEY)[0]
    except signing.BadSignature:
        return None
    name, earlier = secrets.token_hex(8), list(request.session.get(_UNSENT, {}).items())[1 - _MOST_UNSENT :]
    form = {"user": user, "action": request.path, "fields": _fields(request), "back": previous_page(request)}
    request.session[_UNSENT] = dict([*earlier, (name, form)])
    return str(reverse("unsent", args=[name]))


def has_unsent(request: HttpRequest) -> bool:
    return any(form["fields"] for form in request.session.get(_UNSENT, {}).values())


def send_again(request: HttpRequest, key: str) -> HttpResponse:
    """Show a kept form that sends itself, if it belongs to the user who has now signed in."""
    if not (form := request.session.get(_UNSENT, {}).get(key)):
        return redirect("/")
    fields, form["fields"] = form["fields"], []
    request.session.modified = True
    if form["user"] != request.user.pk:
        messages.error(request, "The form was filled in under another account, so it was not sent.")
        return redirect("/")
    # An error leads back to this address, and from here to the page that the form was on.
    return render(request, "unsent.html", form | {"fields": fields}) if fields else redirect(form["back"] or "/")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Answer a failed CSRF check. Signing in again, in another tab, outdates every open form."""
    if address := keep_unsent(request):
        return redirect(address)
    return refuse(request, 403, "This form is out of date, or came from another site. Go back and reload it.")


def previous_page(request: HttpRequest) -> str:
    """Return the page of this site that a request came from, or an empty text."""
    back = str(request.headers.get("Referer", ""))
    return back if url_has_allowed_host_and_scheme(back, {request.get_host()}) else ""


def _fields(request: HttpRequest) -> list[tuple[str, str]]:
    return [(name, value) for name, values in request.POST.lists() if name != _CSRF for value in values]

"""Signing in, one's own account, and the administrator's list of people."""

from typing import Any, cast

from axes.utils import reset
from django.contrib import auth, messages
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from neurofuzz.errors import InputError
from neurofuzz.web import submissions
from neurofuzz.web.actions import accounts
from neurofuzz.web.errors import HttpError

_BACKEND = "django.contrib.auth.backends.ModelBackend"


class _SignInForm(AuthenticationForm):  # type: ignore[misc]
    """Django's form, with user names in lower case."""

    def clean_username(self) -> str:
        return cast(str, self.cleaned_data["username"]).lower()


def sign_in(request: HttpRequest) -> HttpResponse:
    facts = {"has_no_accounts": accounts.has_no_accounts(), "has_unsent": submissions.has_unsent(request)}
    return LoginView.as_view(template_name="accounts/sign_in.html", form_class=_SignInForm, extra_context=facts)(
        request
    )


def setup(request: HttpRequest, key: str) -> HttpResponse:
    if not accounts.is_setup_path(request.path):
        raise HttpError(404, "This link creates the first account. It is mistyped, or there is an account already.")
    username, problem = request.POST.get("username", ""), ""
    form = SetPasswordForm(User(username=username, is_superuser=True), request.POST or None)
    if request.method == "POST":
        try:
            form.user.username = accounts.plain_username(username)
            if form.is_valid():
                return _enter(request, form.save())
        except InputError as error:
            problem = str(error)
    return _choose_password(request, form, {"is_first": True, "username": username, "problem": problem})


def welcome(request: HttpRequest, person: User, key: str) -> HttpResponse:
    gone = HttpError(404, "This link has expired, been used, or been replaced. Ask an administrator for a new one.")
    if not (link := accounts.password_link(person, key)).exists():
        raise gone
    form = SetPasswordForm(person, request.POST or None)
    if form.is_valid():
        # Of two requests with one link, only one can delete it.
        if not link.delete()[0]:
            raise gone
        reset(username=person.username)
        return _enter(request, form.save())
    return _choose_password(request, form, {"username": person.username})


def account(request: HttpRequest, status: int = 200, **facts: Any) -> HttpResponse:
    facts["tokens"] = request.user.tokens.order_by("pk")
    return render(request, "accounts/account.html", facts, status=status)


def change_password(request: HttpRequest) -> HttpResponse:
    if not (form := PasswordChangeForm(request.user, request.POST)).is_valid():
        return account(request, 400, form=form)
    auth.update_session_auth_hash(request, form.save())
    accounts.revoke_access(request.user, but_session=request.session.session_key)
    messages.success(request, "Your password is changed. Your other browsers are signed out, and your tokens revoked.")
    return redirect("account")


def new_token(request: HttpRequest) -> HttpResponse:
    return account(request, secret=accounts.new_token(request.user, request.POST.get("name", "")))


def people(request: HttpRequest, person: User | None = None) -> HttpResponse:
    """List the accounts. Given a person, reset their password first, and show their link."""
    if person == request.user:
        raise HttpError(409, "Change your own password on your account page.")
    link = request.build_absolute_uri(accounts.reset_password(person)) if person else ""
    facts = {"people": User.objects.order_by("-is_active", "username"), "invited": person, "link": link}
    return render(request, "accounts/people.html", facts)


def invite(request: HttpRequest) -> HttpResponse:
    return people(request, accounts.invite(request.POST.get("username", ""), "administrator" in request.POST))


def set_access(request: HttpRequest, person: User) -> HttpResponse:
    accounts.set_access(request.user, person, "open" in request.POST)
    return redirect("people")


def _choose_password(request: HttpRequest, form: SetPasswordForm, facts: dict[str, Any]) -> HttpResponse:
    return render(request, "accounts/password.html", {"form": form, **facts}, status=400 if form.is_bound else 200)


def _enter(request: HttpRequest, user: User) -> HttpResponse:
    auth.login(request, user, _BACKEND)
    return redirect("projects")

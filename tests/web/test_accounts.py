"""Links, sessions and tokens; owners; and forms that are sent twice or after a sign-out."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.web import samples
from tests.web.harness import PASSWORD, Person, value_of

OTHER_PASSWORD = {"new_password1": "another long phrase", "new_password2": "another long phrase"}


def opens(service, link):
    return Person(service).get(link.removeprefix(service.url)).status_code == 200


def has_access(person):
    """By session, and by token."""
    return [person.get("/").status_code == 200, person.call("GET", "/projects").ok]


@pytest.fixture
def new(ada, service, request):
    """A new account: its person, and its address for an administrator."""
    link = value_of("link", ada.post("/people", username=(name := f"u{abs(hash(request.node.name))}")))
    return SimpleNamespace(person=Person(service).enter(link, name), link=link, page=f"/people/{link.split('/')[-2]}")


def test_a_link_works_once_and_no_secret_is_stored(ada, service, new):
    assert not opens(service, service.setup_link) and not opens(service, new.link)
    unused = value_of("link", ada.post("/people", username="invited"))
    stored = b"".join(path.read_bytes() for path in service.data.glob("neurofuzz.sqlite*"))
    assert not any(each.encode() in stored for each in (new.person.token, PASSWORD, unused.rpartition("/")[2]))
    new.person.post(re.findall(r"/account/tokens/\d+/revoke", new.person.get("/account").text)[-1])
    assert has_access(new.person) == [True, False]


def test_a_reset_revokes_the_password_link_sessions_and_tokens(ada, service, new):
    assert has_access(new.person) == [True, True]
    first, second = (value_of("link", ada.post(f"{new.page}/link")) for _ in range(2))
    assert (opens(service, first), opens(service, second)) == (False, True)
    assert Person(service).sign_in(new.person.name).status_code == 200
    assert has_access(Person(service).enter(second, new.person.name)) == [True, True]
    assert has_access(new.person) == [False, False]


def test_changing_ones_password_revokes_all_but_that_session(service, new):
    (elsewhere := Person(service)).sign_in(new.person.name)
    assert new.person.post("/account", old_password=PASSWORD, **OTHER_PASSWORD).status_code == 302
    assert (has_access(new.person), has_access(elsewhere)) == ([True, False], [False, False])


def test_reopening_an_account_brings_back_no_link_session_or_token(ada, service, new):
    unused = value_of("link", ada.post("/people", username="unused"))
    for page in (new.page, f"/people/{unused.split('/')[-2]}"):
        ada.post(f"{page}/access")
        ada.post(f"{page}/access", open="")
    assert has_access(new.person) == [False, False] and not opens(service, unused)
    assert new.person.sign_in(new.person.name).status_code == 302
    assert has_access(new.person) == [True, False]


def test_a_project_keeps_an_owner(ada, new):
    owner, project = new.person, new.person.project("Not for administrators")
    own = f"{project}/members/{owner.api(f'{project}/members')[0]['id']}"
    assert "needs an owner" in owner.error("DELETE", own, status=409)
    assert "needs an owner" in owner.error("POST", f"{project}/members", {"user": owner.name, "role": "viewer"}, 409)
    refused = ada.post(f"{new.page}/access")
    assert refused.status_code == 409 and "the only owner of 1 project" in refused.text
    assert "Not for administrators" not in refused.text and has_access(owner) == [True, True]

    owner.api(f"{project}/members", {"user": "ada", "role": "owner"})
    assert "already among the owners" in owner.post(f"{project}/members", user="ada", role="viewer").text
    assert [each["role"] for each in ada.api(f"{project}/members")] == ["owner", "owner"]
    assert ada.post(f"{new.page}/access").status_code == 302
    assert "needs an owner" in ada.error("POST", f"{project}/members", {"user": "ada", "role": "viewer"}, 409)


def test_a_form_that_is_sent_twice_is_acted_on_once(ada):
    project, target = ada.tiny_target("Clicked twice")
    forms = [
        ("/", "/", {"name": "Twin"}),
        (f"{target}/start", f"{target}/start", {"kind": "run", "tests": "50", "black_box": "on"}),
        (project, f"{project}/targets", {"model": "tiny.onnx"}),
        (target, f"{target}/copy", {}),
        (f"{project}/files", f"{project}/uploads", {"files": {"files": ("a.png", samples.picture())}}),
    ]
    for page, action, fields in forms:
        sent = fields | {"form_key": ada.form_key(page)}
        with ThreadPoolExecutor(3) as pool:
            answers = [pool.submit(ada.post, action, **sent) for _ in range(3)]
        assert len({each.result().headers["Location"] for each in answers}) == 1, action
    assert [each["name"] for each in ada.api("/projects")].count("Twin") == 1
    assert [len(ada.api(f"{project}/{part}")) for part in ("jobs", "targets")] == [1, 3]
    assert ada.service.sql(f"SELECT count(*) FROM web_upload WHERE project_id = '{project[10:].replace('-', '')}'") == [
        (2,)
    ]

    # The same form, filled in anew or mended, is another request.
    key = ada.form_key("/")
    assert [ada.post("/", form_key=key, name=name).status_code for name in ("", "One", "Two")] == [400, 302, 302]
    assert {"One", "Two"} < {each["name"] for each in ada.api("/projects")}


def follow_kept_form(person, address):
    """What the browser's script does."""
    page = person.get(address)
    if page.status_code != 200:
        return page
    form = page.text.partition("data-send-now")
    fields = {name: html.unescape(value) for name, value in re.findall(r'name="(\w+)" value="([^"]*)"', form[2])}
    return person.post(re.findall('action="([^"]+)"', form[0])[-1], **fields)


def test_a_form_is_kept_through_a_sign_in_for_its_own_user_only(service, new):
    person, key = new.person, new.person.form_key("/")
    for name, signs_in_as in (("Kept", person.name), ("Not mine", "ada")):
        person.post("/sign-out")
        asked = person.post("/", form_key=key, name=name).headers["Location"]
        assert "What you sent is kept" in person.get(asked).text
        kept = person.sign_in(signs_in_as, next=asked.partition("next=")[2]).headers["Location"]
        follow_kept_form(person, kept)
    assert "under another account" in person.get("/").text and "Not mine" not in person.get("/").text
    assert [each["name"] for each in person.api("/projects")] == ["Kept"]


def test_a_form_outlasts_a_sign_in_in_another_tab_but_another_site_cannot_use_that(new):
    person, key = new.person, new.person.form_key("/")
    stale = {"X-CSRFToken": "a" * 32}
    assert (
        person.post("/", headers=stale | {"Origin": "http://elsewhere.test"}, form_key=key, name="x").status_code == 403
    )
    assert person.post("/", headers=stale, form_key=key + "x", name="x").status_code == 403
    kept = person.post("/", headers=stale, form_key=key, name="Kept").headers["Location"]
    assert person.api("/projects") == []
    follow_kept_form(person, kept)
    follow_kept_form(person, kept)
    assert [each["name"] for each in person.api("/projects")] == ["Kept"]

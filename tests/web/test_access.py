"""Every route, as each kind of person."""

import json
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from neurofuzz.web import Config
from tests.web import samples
from tests.web.harness import Person, environment

LIST_ROUTES = """
import django, json
django.setup()
from django.core.management import call_command
from django.urls import get_resolver
call_command("makemigrations", check=True, dry_run=True, verbosity=0)
print(json.dumps([[str(each.pattern), list(each.callback.handlers)] for each in get_resolver().url_patterns]))
"""
METHODS = ("get", "post", "put", "delete")
OPEN = ("sign-in", "setup/<str:key>", "welcome/<int:person>/<str:key>")
FOR_OWNERS = re.compile(r"projects/<uuid:project>(/settings|/delete|/members.*)?$")


@pytest.fixture(scope="module")
def routes(service):
    """From the service's own table, so that a new route is walked too. The models must match the migrations."""
    variables = environment(**Config(service.data).as_environment())
    listed = subprocess.run([sys.executable, "-c", LIST_ROUTES], env=variables, capture_output=True, check=False)
    assert listed.returncode == 0, listed.stderr.decode()
    return [(pattern, method) for pattern, methods in json.loads(listed.stdout) for method in methods]


@pytest.fixture(scope="module")
def people(ada, lab):
    found = SimpleNamespace(**{role: ada.invite(role) for role in ("viewer", "editor", "stranger")})
    for role in ("viewer", "editor"):
        ada.api(f"{lab.project}/members", {"user": role, "role": role})
    return found


@pytest.fixture(scope="module")
def ids(ada, lab):
    numbered = {key: getattr(lab, key).rpartition("/")[2] for key in ("project", "target", "job", "upload")}
    return numbered | {
        "file": ada.api(f"{lab.project}/files")[0]["id"],
        "member": ada.api(f"{lab.project}/members")[0]["id"],
        "test": ada.api(f"{lab.job}/findings")[0]["finding"],
        "name": "findings.csv",
        "key": "wrong",
        "person": 1,
        "token": 1,
    }


def ask(person, pattern, method, ids):
    path = "/" + re.sub(r"<\w+:(\w+)>", lambda match: str(ids[match[1]]), pattern) + f"?with={ids['job']}"
    if pattern.startswith("api/"):
        return person.call(method.upper(), path.removeprefix("/api/v1"))
    return person.post(path) if method == "post" else person.request(method.upper(), path)


def of_a_project(routes):
    found = [(pattern, method) for pattern, method in routes if "<uuid:project>" in pattern]
    assert len(found) > 55
    return found


def contents(ada, lab):
    return [ada.api(lab.project + part) for part in ("", "/members", "/files", "/targets", "/jobs")]


def test_nobody_gets_in_without_signing_in(service, routes, ids):
    nobody = Person(service)
    nobody.get("/sign-in")
    for pattern, method in routes:
        answer = ask(nobody, pattern, method, ids)
        if pattern.startswith("api/"):
            assert answer.status_code == 401, pattern
        elif pattern not in OPEN:
            assert answer.headers["Location"].startswith("/sign-in"), pattern
        elif pattern != "sign-in":
            assert answer.status_code in (403, 404), pattern


def test_a_stranger_finds_nothing(ada, lab, people, routes, ids):
    before = contents(ada, lab)
    for pattern, method in of_a_project(routes):
        answer = ask(people.stranger, pattern, method, ids)
        assert answer.status_code == 404, (pattern, method)
        assert "Secret implant" not in answer.text
    assert "Secret implant" not in people.stranger.get("/").text
    assert lab.project.rpartition("/")[2] not in json.dumps(people.stranger.api("/projects"))
    assert contents(ada, lab) == before


def test_a_stranger_cannot_reach_in_through_a_project_of_their_own(ada, lab, scratch, people, routes, ids):
    before, own = contents(ada, lab), people.stranger.project()
    for pattern, method in of_a_project(routes):
        if "<int:" in pattern:
            answer = ask(people.stranger, pattern, method, ids | {"project": own.rpartition("/")[2]})
            assert answer.status_code == 404, (pattern, method)
    ada.api(scratch.partition("/targets")[0] + "/members", {"user": "stranger", "role": "editor"})
    assert "no finished job" in people.stranger.error("POST", f"{scratch}/jobs", {"baseline": int(ids["job"])})
    people.stranger.settled(job := people.stranger.start(scratch, **samples.QUICK))
    people.stranger.error("GET", f"{job}/compare?with={ids['job']}", status=404)
    assert people.stranger.get(f"{job}/compare?with={ids['job']}").status_code == 404
    # Being an administrator opens no project.
    ada.error("GET", own, status=404)
    assert contents(ada, lab) == before


def test_a_viewer_reads_everything_and_changes_nothing(ada, lab, people, routes, ids):
    before = contents(ada, lab)
    for pattern, method in of_a_project(routes):
        may = method == "get" and not pattern.endswith("/start")
        assert ask(people.viewer, pattern, method, ids).status_code == (200 if may else 403), (pattern, method)
    assert contents(ada, lab) == before


def test_an_editor_does_not_manage_the_project(people, routes, ids):
    managing = [(pattern, method) for pattern, method in routes if method != "get" and FOR_OWNERS.search(pattern)]
    assert len(managing) == 9
    for pattern, method in managing:
        assert ask(people.editor, pattern, method, ids).status_code == 403, (pattern, method)
    assert ask(people.editor, "projects/<uuid:project>/targets/<int:target>/start", "get", ids).status_code == 200


def test_only_an_administrator_manages_people(people, routes, ids):
    for pattern, method in routes:
        if pattern.startswith("people"):
            assert ask(people.editor, pattern, method, ids).status_code == 403, pattern
    assert people.editor.post("/account/tokens/1/revoke").status_code == 404


def test_other_methods_are_refused(ada, routes, ids):
    for pattern in {pattern for pattern, _ in routes}:
        for method in METHODS:
            if (pattern, method) not in routes:
                assert ask(ada, pattern, method, ids).status_code == 405, (pattern, method)


def test_another_site_cannot_use_a_signed_in_browser(ada, lab, routes, ids):
    for pattern, method in routes:
        if method == "post" and not pattern.startswith("api/") and pattern not in OPEN:
            path = "/" + re.sub(r"<\w+:(\w+)>", lambda match: str(ids[match[1]]), pattern)
            assert ada.request("POST", path).status_code == 403, pattern
    assert ada.post(f"{lab.job}/delete", headers={"Origin": "http://elsewhere.test"}).status_code == 403
    assert ada.get("/api/v1/projects").status_code == 401
    assert ada.get("/", headers={"Host": "elsewhere.test"}).status_code == 400


def test_the_queue_does_not_name_the_jobs_of_others(ada, scratch, people):
    job = ada.start(scratch, **samples.ENDLESS)
    try:
        assert "Hidden work" in ada.get("/queue").text
        page = people.viewer.get("/queue").text
        assert "Another project" in page
        assert "Hidden work" not in page and "tiny" not in page
        assert [set(each) for each in people.viewer.api("/queue")] == [{"state"}]
    finally:
        ada.api(f"{job}/cancel", {})
    assert ada.settled(job)["state"] == "cancelled"


def test_sign_in_is_rate_limited(ada, service):
    ada.invite("forgetful")
    guesser = Person(service)
    spellings = ["forgetful", "Forgetful", "FORGETFUL", " forgetful", "forgetfuL"]
    answers = [
        guesser.sign_in(name, "wrong", headers={"X-Real-IP": f"10.0.0.{n}", "X-Forwarded-For": f"10.0.0.{n}"})
        for n, name in enumerate(spellings)
    ]
    assert [each.status_code for each in answers] == [200, 200, 200, 200, 429]
    assert guesser.sign_in("forgetful").status_code == 429
    assert Person(service).sign_in("ada").status_code == 302


def test_the_data_folder_is_private(service, lab):
    paths = [service.data, *service.data.rglob("*")]
    assert not [path for path in paths if path.stat().st_mode & 0o077]

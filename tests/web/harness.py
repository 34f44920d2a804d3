"""A real service in processes of its own, and people who use it. Django is never set up in the tests' process."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from html import unescape
from pathlib import Path

import psutil
import pytest
import requests

from tests.web import samples

PASSWORD = "correct horse battery"
PATIENCE_SECONDS = 240


def until(condition):
    """The first true value. The limit is only there to end a test that hangs."""
    began = time.monotonic()
    while not (value := condition()):
        assert time.monotonic() - began < PATIENCE_SECONDS, "waited in vain"
        time.sleep(min(0.1 + (time.monotonic() - began) / 10, 1))
    return value


def program(name, folder=None):
    path = shutil.which(name, path=folder or f"{os.environ['PATH']}:/usr/sbin")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")
    return path


def environment(**added):
    return {name: value for name, value in os.environ.items() if name != "DATABASE_URL"} | added


def serve_command(data, *options):
    return [sys.executable, "-m", "neurofuzz", "serve", "--data", str(data), *map(str, options)]


class Service:
    def __init__(self, folder, *options, verify=True, **variables):
        self.data, self.log = Path(folder, "data"), Path(folder, "service.log")
        self.options, self.verify, self.variables = (
            options if "--port" in options else ("--port", 0, *options),
            verify,
            variables,
        )
        self.start()

    def start(self):
        with self.log.open("w") as log:
            command = serve_command(self.data, *self.options)
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment(**self.variables))
        until(lambda: "Serving at" in self.output or self.process.poll() is not None)
        assert "Serving at" in self.output, self.output
        self.url = re.search(r"Serving at (\S+)/", self.output)[1]

    @property
    def output(self):
        return self.log.read_text()

    @property
    def setup_link(self):
        return re.search(r"first account at (\S+)", self.output)[1]

    def owner(self, name="ada"):
        return Person(self).enter(self.setup_link, name)

    def processes(self, word=""):
        """Its own descendants, parents first."""
        found = []
        for each in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found += [each] if word in " ".join(each.cmdline()) else []
        return found

    def job_processes(self):
        found = []
        for each in self.processes("web.sandbox"):
            with suppress(psutil.NoSuchProcess):
                found += [each] if "/jobs/" in each.cwd() else []
        return found

    def sql(self, statement):
        """Change its SQLite database behind its back, as the passing of time would."""
        with closing(sqlite3.connect(self.data / "neurofuzz.sqlite", timeout=60)) as database, database:
            return database.execute(statement).fetchall()

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE_SECONDS)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        print(self.output)


def are_gone(processes):
    def is_gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))


def value_of(field, page):
    return unescape(re.search(rf'id="{field}" value="([^"]+)"', page.text)[1])


class Person:
    """A browser's cookies for the pages, and a token for the API."""

    def __init__(self, service):
        self.service, self.name, self.token, self.browser = service, "", "", requests.Session()
        self.browser.trust_env, self.browser.verify = False, service.verify
        # A kept connection may be closed just as it is used again, and a POST is not retried.
        self.browser.headers["Connection"] = "close"

    def enter(self, link, name):
        path = link.removeprefix(self.service.url)
        self.get(path)
        answer = self.post(path, username=name, new_password1=PASSWORD, new_password2=PASSWORD)
        assert answer.status_code == 302, answer.text
        self.name, self.token = name, value_of("secret", self.post("/account/tokens", name="tests"))
        return self

    def sign_in(self, name, password=PASSWORD, **options):
        self.get("/sign-in")
        return self.post("/sign-in", username=name, password=password, **options)

    def invite(self, name):
        return Person(self.service).enter(value_of("link", self.post("/people", username=name)), name)

    def request(self, method, path, **options):
        url = self.service.url + path
        return self.browser.request(method, url, allow_redirects=False, timeout=PATIENCE_SECONDS, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, /, files=None, headers=None, **fields):
        sent = {"X-CSRFToken": self.browser.cookies.get("neurofuzz_csrf", ""), "Origin": self.service.url}
        return self.request("POST", path, data=fields, files=files, headers=sent | (headers or {}))

    def form_key(self, path):
        return re.search('name="form_key" value="([^"]+)"', self.get(path).text)[1]

    def download(self, job, name, **query):
        answer = self.call("GET", f"{job}/downloads/{name}", params=query)
        assert answer.ok, answer.text
        assert answer.headers["Content-Disposition"].startswith("attachment")
        return answer.content

    def tiny_target(self, name="Retina", **more_files):
        """A new project with the tiny encoder. Returns it, and its target."""
        project = self.project(name)
        assert self.upload(project, samples.tiny_files() | more_files)["state"] == "finished"
        return project, self.target(project)

    def call(self, method, path, **options):
        return self.request(method, f"/api/v1{path}", headers={"Authorization": f"Bearer {self.token}"}, **options)

    def api(self, path, body=None, method=None, **options):
        answer = self.call(method or ("GET" if body is None and not options else "POST"), path, json=body, **options)
        assert answer.ok, answer.text
        return answer.json() if answer.content else None

    def error(self, method, path, body=None, status=400, **options):
        answer = self.call(method, path, json=body, **options)
        assert answer.status_code == status, answer.text
        return answer.json()["error"]

    def settled(self, path):
        return until(lambda: (now := self.api(path))["state"] not in ("queued", "running") and now)

    def project(self, name="Retina"):
        return f"/projects/{self.api('/projects', {'name': name})['id']}"

    def upload(self, project, files, **fields):
        sent = self.api(f"{project}/uploads", files=[("files", pair) for pair in files.items()], data=fields)
        return self.settled(f"{project}/uploads/{sent['id']}")

    def target(self, project, name=None):
        """The address of that target, or of the latest, once its dry run has ended."""
        found = [each for each in self.api(f"{project}/targets") if name in (None, each["name"])]
        self.settled(path := f"{project}/targets/{found[-1]['id']}")
        return path

    def start(self, target, **settings):
        return f"{target.partition('/targets')[0]}/jobs/{self.api(f'{target}/jobs', settings)['id']}"

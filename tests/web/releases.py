"""Data that released versions wrote, on each database, with what their API said of it.

`python -m tests.web.releases VERSION SOURCE` stores that of the version whose `src` folder is SOURCE, in
tests/web/stored. Never write a released one again.
"""

import hashlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.web import samples, servers
from tests.web.harness import Person, Service, until

STORED = Path(__file__).parent / "stored"
TOKEN = "nf_only_for_this_fixture"
DUMP, ANSWERS = "dump.sql", "answers.json"


def unpack(archive, folder):
    """Returns the database's dump, and the API's answers."""
    shutil.unpack_archive(archive, folder / "data")
    texts = [(folder / "data" / name).read_text() for name in (DUMP, ANSWERS)]
    return texts[0], json.loads(texts[1])


def answers_of(person):
    answers = {"/projects": person.api("/projects")}
    for project in (f"/projects/{each['id']}" for each in answers["/projects"]):
        answers |= {
            f"{project}/{part}": person.api(f"{project}/{part}") for part in ("members", "files", "targets", "jobs")
        }
        for job in answers[f"{project}/jobs"]:
            answers[path] = person.api(path := f"{project}/jobs/{job['id']}/findings")
    return answers


def assert_holds(new, old, place=""):
    """Every old value is there, and the same. A later version may have added keys."""
    if isinstance(old, dict):
        for key in old.keys() - {"downloads"}:
            assert_holds(new[key], old[key], f"{place} {key}")
    elif isinstance(old, list):
        assert len(new) == len(old), place
        for index, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{place} {index}")
    else:
        assert new == old, place


def sign_in(service):
    ada = Person(service)
    assert ada.sign_in("ada").status_code == 302
    ada.token = TOKEN
    return ada


def _fill(service):
    ada = service.owner()
    ada.invite("grace")
    project = ada.project("Rétine 👁")
    ada.api(f"{project}/members", {"user": "grace", "role": "viewer"})
    ada.upload(project, samples.picture_files())
    ada.settled(ada.start(target := ada.target(project), **samples.QUICK))
    stopped = ada.start(target, **samples.ENDLESS)
    until(lambda: (ada.api(stopped)["summary"] or {}).get("findings"))
    ada.api(f"{stopped}/cancel", {})
    ada.settled(stopped)
    copy = ada.post(f"{target}/copy").headers["Location"]
    ada.call("PUT", copy, json={"name": "tiny", "text": "# A second target, of the same name."})
    ada.settled(copy)
    return answers_of(ada)


def store(version, source, kind):
    with tempfile.TemporaryDirectory() as name, servers.Database(kind, Path(name), *servers.free_ports(1)) as database:
        with Service(name, DATABASE_URL=database.create("neurofuzz"), PYTHONPATH=source) as service:
            (service.data / ANSWERS).write_text(json.dumps(_fill(service)))
        digest = hashlib.sha256(TOKEN.encode()).hexdigest()
        database.sql(f"UPDATE web_token SET digest = '{digest}' WHERE id = 1; DELETE FROM django_session", "neurofuzz")
        (service.data / DUMP).write_text(database.dump("neurofuzz"))
        for pattern in ("queue.sqlite*", "**/*.lock", "**/*.log", "**/report.html"):
            for path in service.data.glob(pattern):
                path.unlink()
        (service.data / "secret.key").write_text("only for this fixture " * 4)
        shutil.make_archive(STORED / f"{version}-{kind}", "zip", service.data)


if __name__ == "__main__":
    for each in ("mariadb", "mysql"):
        store(*sys.argv[1:], each)

"""A data folder that a released version kept in SQLite must still open."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.web import samples
from tests.web.harness import Person, Service, environment, serve_command
from tests.web.releases import STORED, TOKEN

RELEASED = sorted(STORED.glob("*[0-9].zip"))


@pytest.mark.parametrize("archive", RELEASED, ids=lambda path: path.stem)
def test_stored_data_opens_in_another_place(tmp_path, archive):
    shutil.unpack_archive(archive, tmp_path / "data")
    with Service(tmp_path) as service:
        ada = Person(service)
        assert "first account" not in service.output
        assert ada.sign_in("ada").status_code == 302
        ada.token = TOKEN
        (project,) = (f"/projects/{each['id']}" for each in ada.api("/projects"))
        assert [(each["user"], each["role"]) for each in ada.api(f"{project}/members")] == [
            ("ada", "owner"),
            ("grace", "viewer"),
        ]
        old = ada.api(job := f"{project}/jobs/1")
        assert (old["verdict"], old["summary"]["limits"]["peak"]["worst"]) == ("violated", 1.5)
        target, finding = ada.target(project), ada.api(f"{job}/findings")[0]["finding"]
        for page in (project, f"{project}/files", target, job, f"{job}/report", f"{job}/findings/{finding}"):
            assert "tiny" in ada.get(page).text, page
        new = ada.settled(ada.start(target, baseline=1, **samples.QUICK))
        assert new["summary"]["baseline"]["remaining"] == old["summary"]["findings"]


def test_data_from_a_later_version_is_left_alone(tmp_path):
    shutil.unpack_archive(RELEASED[-1], tmp_path)
    with closing(sqlite3.connect(tmp_path / "neurofuzz.sqlite")) as database, database:
        database.execute(
            "INSERT INTO django_migrations (app, name, applied) VALUES ('web', '9999_later', '2100-01-01')"
        )
    command = serve_command(tmp_path, "--port", 0)
    result = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=240)
    assert result.returncode == 2
    assert "from a later neurofuzz" in result.stderr

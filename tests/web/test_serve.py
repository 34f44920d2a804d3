"""The command."""

import shutil
import socket
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

import neurofuzz.web
from tests.support import cli
from tests.web.harness import Person, environment, serve_command
from tests.web.releases import STORED


def serve(data, *options, **variables):
    command = serve_command(data, *options)
    return subprocess.run(command, capture_output=True, text=True, env=environment(**variables), timeout=240)


def test_it_listens_on_loopback_only(service, ada):
    listening = [each for process in service.processes() for each in process.net_connections() if not each.raddr]
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}


def test_one_service_has_a_data_folder_to_itself(service):
    result = serve(service.data, "--port", 0)
    assert result.returncode == 2
    assert "already" in result.stderr


def test_a_lost_password_is_reset_from_the_terminal(service, ada):
    old = ada.invite("lost")
    result = serve(service.data, "--reset-password", "lost", "--port", service.url.rpartition(":")[2])
    assert Person(service).enter(result.stdout.strip(), "lost").get("/").status_code == 200
    assert old.get("/").status_code == 302


def test_a_busy_port_is_named(tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert cli("serve", "--data", tmp_path / "data", "--port", busy.getsockname()[1]) == 2
    assert "--port" in capsys.readouterr().err
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--port", 0], "holds other things"),
        (["--url", "http://lab.test"], "Write https://HOST"),
        (["--url", "https://lab.test; include /x", "--nginx"], "Write https://HOST"),
        (["--nginx"], "needs the service's address"),
        (["--check"], "is for the team set-up"),
        (["--job-time", "long"], "--job-time"),
        (["--reset-password", "ada"], "no service has run"),
    ],
)
def test_wrong_options_are_explained(tmp_path, capsys, options, reason):
    (tmp_path / "thesis.tex").touch()
    assert cli("serve", "--data", tmp_path, *options) == 2
    assert reason in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_database_that_is_not_supported_is_refused_without_its_password(tmp_path):
    result = serve(tmp_path, "--port", 0, DATABASE_URL="postgres://lab:hunter2@127.0.0.1/fuzz")
    assert result.returncode == 2
    assert "DATABASE_URL" in result.stderr and "hunter2" not in result.stderr


def test_the_wheel_holds_the_whole_service(tmp_path):
    package = Path(neurofuzz.web.__file__).parent
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(command, cwd=package.parents[2], check=True, capture_output=True)
    held = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    needed = [path for path in package.rglob("*.*") if path.suffix != ".pyc"]
    assert {".html", ".css", ".js", ".svg", ".conf", ".py"} == {path.suffix for path in needed}
    assert {path.relative_to(package.parents[1]).as_posix() for path in needed} <= held


def test_data_from_a_later_version_is_left_alone(tmp_path):
    shutil.unpack_archive(STORED / "0.1.0.zip", tmp_path)
    with closing(sqlite3.connect(tmp_path / "neurofuzz.sqlite")) as database, database:
        database.execute(
            "INSERT INTO django_migrations (app, name, applied) VALUES ('web', '9999_later', '2100-01-01')"
        )
    result = serve(tmp_path, "--port", 0)
    assert result.returncode == 2
    assert "from a later neurofuzz" in result.stderr

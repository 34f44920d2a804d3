"""The team's set-up: Nginx with TLS, two Gunicorn instances, and MariaDB or MySQL.

Each database starts as the released version left it, so every step also runs on migrated data.
"""

import io
import re
import shutil
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests

from tests.support import cli
from tests.web import releases, samples, servers
from tests.web.harness import Person, Service, environment, serve_command, until, value_of


@pytest.mark.parametrize(("kind", "named"), [("mariadb", "MariaDB"), ("mysql", "MySQL")])
def test_the_team_set_up(tmp_path, capsys, monkeypatch, kind, named):
    database_port, public_port, *instances = servers.free_ports(4)
    url, verify = f"https://127.0.0.1:{public_port}", servers.certificate(tmp_path)
    # What does not depend on the database is tried on one of the two.
    instances = instances if kind == "mariadb" else instances[:1]
    options = ["--url", url, *(each for port in instances for each in ("--port", port))]
    assert cli("serve", "--nginx", *options) == 0
    dump, answers = releases.unpack(max(releases.STORED.glob(f"*-{kind}.zip")), tmp_path)
    with (
        servers.Database(kind, tmp_path, database_port) as database,
        servers.nginx(tmp_path, public_port, capsys.readouterr().out) as nginx,
    ):
        address = database.create("neurofuzz")
        database.sql(dump, "neurofuzz")
        with Service(tmp_path, *options, verify=verify, DATABASE_URL=address) as service:
            assert f"with {named}" in service.output and not (service.data / "neurofuzz.sqlite").exists()
            ada = releases.sign_in(service)
            project = the_released_data_is_whole(ada, answers, tmp_path, monkeypatch)
            only_one_of_several_requests_wins(ada, project)
            restarts_lose_nothing(ada, project, database, nginx)
            links_and_sessions_expire(ada, service, database)
            if kind == "mariadb":
                it_is_secure(ada, service, instances[0])
                losing_an_instance_loses_no_request(ada, service)
                sign_in_is_limited_by_the_real_address(service)
            answers = releases.answers_of(ada)
        upstreams = re.findall(r"127.0.0.1:(\d+)$", (tmp_path / "neurofuzz.log").read_text(), re.MULTILINE)
        assert set(map(int, upstreams)) == set(instances)
        if kind == "mariadb":
            the_set_up_is_checked(service.data, url, address, database)

        # The backup of docs/deployment.md, restored into an empty database and another folder.
        dump, address = database.dump("neurofuzz"), database.create("restored")
        database.sql("DROP DATABASE neurofuzz")
        database.sql(dump, "restored")
        (elsewhere := tmp_path / "elsewhere").mkdir()
        shutil.move(service.data, elsewhere)
        with Service(elsewhere, DATABASE_URL=address) as restored:
            (ada := Person(restored)).token = releases.TOKEN
            assert releases.answers_of(ada) == answers
            assert "Violated: peak" in ada.download(f"{project}/jobs/1", "report.html").decode()


def the_released_data_is_whole(ada, answers, folder, monkeypatch):
    project = f"/projects/{answers['/projects'][0]['id']}"
    answers[f"{project}/targets"][1]["name"] = "tiny-2"
    releases.assert_holds(releases.answers_of(ada), answers)
    assert "Rétine 👁" in ada.get(f"{project}/jobs/1").text
    zipfile.ZipFile(io.BytesIO(ada.download(f"{project}/jobs/1", "run.zip"))).extractall(folder / "downloaded")
    monkeypatch.chdir(folder / "downloaded")
    assert cli("replay", "run") == 1
    return project


def only_one_of_several_requests_wins(ada, project):
    # Larger than Nginx lets through anywhere else.
    assert ada.upload(project, {"rows.npy": samples.array(np.zeros((150_000, 4)))})["state"] == "finished"
    target, key = f"{project}/targets/1", ada.form_key("/")
    saving = {"json": {"text": ada.api(target)["text"], "revision": 1}}
    with ThreadPoolExecutor(4) as pool:
        saved = pool.map(lambda _: ada.call("PUT", target, **saving).status_code, range(4))
        assert sorted(saved) == [202, 409, 409, 409]
        created = pool.map(lambda _: ada.post("/", name="Once", form_key=key).headers["Location"], range(4))
        assert len(set(created)) == 1 and len(ada.api("/projects")) == 2
    assert ada.settled(target)["state"] == "finished"


def restarts_lose_nothing(ada, project, database, nginx):
    service, job = ada.service, f"{project}/jobs/2"
    spent = ada.api(job)["summary"]["tests"]
    ada.api(f"{job}/resume", {})
    waiting = ada.start(f"{project}/targets/1", **samples.QUICK)
    until(lambda: ada.api(job)["summary"]["tests"] > spent)
    (process,), before = service.job_processes(), ada.api(job)["summary"]

    nginx.stop()
    with pytest.raises(requests.ConnectionError):
        ada.get(job)
    nginx.start()
    database.stop()
    assert "The database is not answering" in ada.error("GET", job, status=503)
    assert ada.get(job).status_code == 503
    database.start()
    after = until(lambda: (now := ada.api(job))["summary"]["tests"] > before["tests"] and now)
    assert (service.job_processes(), after["restarts"]) == ([process], 0)
    assert after["summary"]["limits"]["peak"]["worst"] >= before["limits"]["peak"]["worst"]

    # This job ends while the database is down.
    ada.api(f"{job}/cancel", {})
    assert (ada.settled(job)["state"], ada.settled(waiting)["state"]) == ("cancelled", "finished")
    short = ada.start(f"{project}/targets/1", time=1, black_box=True)
    (process,) = until(service.job_processes)
    process.suspend()
    database.stop()
    process.resume()
    until(lambda: not service.job_processes() and "waiting for the database" in service.output)
    database.start()
    ended = ada.settled(short)
    assert (ended["state"], ended["verdict"], ended["restarts"]) == ("finished", "violated", 0)
    assert "Starting it again" not in service.output


def links_and_sessions_expire(ada, service, database):
    link = value_of("link", ada.post("/people", username="late")).removeprefix(service.url)
    for hours, status in ((71, 200), (2, 404)):
        database.sql(f"UPDATE web_passwordlink SET created = created - INTERVAL {hours} HOUR", "neurofuzz")
        assert Person(service).get(link).status_code == status
    (grace := Person(service)).sign_in("grace")
    assert grace.get("/").status_code == 200
    session = grace.browser.cookies["neurofuzz_session"]
    database.sql(
        f"UPDATE django_session SET expire_date = expire_date - INTERVAL 15 DAY WHERE session_key = '{session}'",
        "neurofuzz",
    )
    assert grace.get("/").status_code == 302


def the_set_up_is_checked(data, url, address, database):
    def instead_of_serving(data, address, *options):
        variables = environment(DATABASE_URL=address)
        return subprocess.run(serve_command(data, *options), env=variables, capture_output=True, text=True, timeout=240)

    checked = instead_of_serving(data, address, "--url", url, "--check")
    assert (checked.returncode, checked.stdout) == (0, "System check identified no issues (0 silenced).\n")
    refused = instead_of_serving(data.with_name("other"), database.create("latin", "latin1"), "--port", 0)
    assert refused.returncode == 2 and "utf8mb4" in refused.stderr


def it_is_secure(ada, service, instance):
    assert "max-age" in ada.get("/").headers["Strict-Transport-Security"]
    assert all(cookie.secure for cookie in ada.browser.cookies)
    assert "Bootstrap" in ada.get("/static/bootstrap/css/bootstrap.min.css").text
    with requests.Session() as plain:
        plain.trust_env = False
        direct = plain.get(f"http://127.0.0.1:{instance}/sign-in", allow_redirects=False)
    assert direct.headers["Location"] == f"{service.url}/sign-in"


def losing_an_instance_loses_no_request(ada, service):
    master = service.processes("gunicorn")[0]
    for process in (master, *master.children()):
        process.kill()
    assert [ada.get("/queue").status_code for _ in range(4)] == [200] * 4
    until(lambda: "Starting it again" in service.output)


def sign_in_is_limited_by_the_real_address(service):
    guesser = Person(service)
    claims = ({"X-Real-IP": f"10.0.0.{n}", "X-Forwarded-For": f"10.0.0.{n}"} for n in range(5))
    assert [guesser.sign_in("ada", "wrong", headers=each).status_code for each in claims] == [200] * 4 + [429]
    # Nginx slows an address down whatever name it gives, or none.
    assert 429 in (guesser.post("/sign-in").status_code for _ in range(200))

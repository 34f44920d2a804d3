"""Jobs that are cancelled, and services that are upgraded, stopped or killed."""

import os
import shutil
import signal

import pytest

from tests.web import releases, samples
from tests.web.harness import Service, are_gone, until


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A service that no other tests use. It starts from the SQLite data of the first release."""
    shutil.unpack_archive(releases.STORED / "0.1.0.zip", (folder := tmp_path_factory.mktemp("recovery")) / "data")
    with Service(folder) as service:
        ada = releases.sign_in(service)
        yield service, ada, ada.target(f"/projects/{ada.api('/projects')[0]['id']}")


def test_the_released_data_opens_in_another_place(own):
    service, ada, target = own
    assert "first account" not in service.output
    project = target.partition("/targets")[0]
    members = [(each["user"], each["role"]) for each in ada.api(f"{project}/members")]
    assert members == [("ada", "owner"), ("grace", "viewer")]
    old = ada.api(job := f"{project}/jobs/1")
    assert (old["verdict"], old["summary"]["limits"]["peak"]["worst"]) == ("violated", 1.5)
    finding = ada.api(f"{job}/findings")[0]["finding"]
    for page in (project, f"{project}/files", target, job, f"{job}/report", f"{job}/findings/{finding}"):
        assert "tiny" in ada.get(page).text, page
    new = ada.settled(ada.start(target, baseline=1, **samples.QUICK))
    assert new["summary"]["baseline"]["remaining"] == old["summary"]["findings"]


def spent(person, job):
    return (person.api(job)["summary"] or {"tests": 0})["tests"]


def advances(service, person, job):
    """Waits until one process has taken the job further, and checks that it never went back."""
    before = spent(person, job)
    counts = []
    until(lambda: counts.append(spent(person, job)) or counts[-1] > before)
    assert min(counts) >= before
    (process,) = service.job_processes()
    return process


def run_folder(service, job):
    return next(service.data.glob(f"projects/*/jobs/{job.rpartition('/')[2]}-*/run"))


def test_a_killed_job_carries_on_once(own):
    service, ada, target = own
    job = ada.start(target, **samples.ENDLESS)
    first = advances(service, ada, job)
    manifest = (run_folder(service, job) / "manifest.json").read_bytes()

    everything = service.processes()
    service.process.kill()
    until(lambda: are_gone(everything))
    service.process.wait()
    service.start()
    second = advances(service, ada, job)
    assert second.pid != first.pid
    assert ada.api(job)["restarts"] == 1
    assert (run_folder(service, job) / "manifest.json").read_bytes() == manifest

    (worker,) = service.processes("web.worker")
    os.kill(worker.pid, signal.SIGKILL)
    ended = ada.settled(job)
    assert (ended["state"], ended["verdict"]) == ("failed", "violated")
    assert "killed twice" in ended["message"]
    until(lambda: are_gone([second]))
    assert ada.api(f"{job}/findings")

    ada.api(f"{job}/resume", {})
    third = advances(service, ada, job)
    # It stops, and writes a report, as if for a cancel that nobody asked for.
    third.terminate()
    until(lambda: ada.api(job)["restarts"])
    advances(service, ada, job).kill()
    ended = ada.settled(job)
    assert "killed twice" in ended["message"]
    # The report is of the last checkpoint, and not of the earlier stop.
    assert "report.html" in ended["downloads"]
    report = ada.get(f"{job}/report").text
    assert f"{ended['summary']['tests']:,} tests" in report
    assert str(service.data) not in report
    assert ada.download(job, "findings.csv").count(b"peak") >= ended["summary"]["findings"] > 0


def test_a_fix_that_is_cancelled_leaves_no_model(own):
    _, ada, target = own
    job = ada.start(target, kind="limit", time="1h")
    until(lambda: "Searching" in ada.get(job).text)
    ada.api(f"{job}/cancel", {})
    ended = ada.settled(job)
    assert (ended["state"], ended["verdict"], ended["fixed_target"]) == ("cancelled", "no_verdict", None)
    assert "model.onnx" not in ended["downloads"]


def test_the_queue_outlasts_a_stop(own):
    service, ada, target = own
    running, dropped, waiting = (ada.start(target, **each) for each in (samples.ENDLESS, samples.QUICK, samples.QUICK))
    advances(service, ada, running)
    assert [each["state"] for each in ada.api("/queue")] == ["running", "queued", "queued"]
    assert "2 jobs</a> ahead" in ada.get(waiting).text
    assert ada.api(f"{dropped}/cancel", {})["state"] == "cancelled"
    assert "Cancel it first" in ada.error("DELETE", running, status=409)

    everything = service.processes()
    assert service.stop() == 0
    until(lambda: are_gone(everything))
    service.start()
    advances(service, ada, running)
    assert ada.api(running)["restarts"] == 0
    assert "report.html" not in ada.api(running)["downloads"]

    ada.api(f"{running}/cancel", {})
    assert ada.settled(waiting)["summary"]["tests"] == samples.QUICK["tests"]
    assert (ada.api(dropped)["verdict"], ada.api(dropped)["summary"]) == ("no_verdict", None)
    assert "ended already" in ada.error("POST", f"{waiting}/cancel", status=409)
    assert "Only a cancelled or failed" in ada.error("POST", f"{waiting}/resume", status=409)

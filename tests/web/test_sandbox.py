"""What a task can reach, and its limits."""

import ctypes
import os
import socket
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import neurofuzz as nf
from neurofuzz.errors import InputError
from neurofuzz.web import Config
from neurofuzz.web.sandbox import confinement, process
from neurofuzz.web.sandbox.process import SandboxedTask
from neurofuzz.web.service import administration
from neurofuzz.web.worker import monitor
from tests.web import samples
from tests.web.harness import PATIENCE_SECONDS, are_gone, until

ALLOWED = ["read its own file", "write its run", "move within its run", "talk to its own child"]


@pytest.fixture
def folder(tmp_path):
    (job := tmp_path / "job").mkdir()
    for name, content in samples.tiny_files().items():
        (job / name).write_bytes(content)
    return job


def run(folder, function, stop=lambda: False, limits=None, **arguments):
    task = SandboxedTask(function, arguments, folder, PATIENCE_SECONDS, 4096, 100, writable=("run",))
    return monitor.run_sandboxed(replace(task, **limits or {}), stop)


def job(folder, settings, **options):
    arguments = {"kind": "run", "name": "tiny", "settings": settings, "environments": ()}
    return run(folder, "neurofuzz.web.sandbox.tasks:run_job", **arguments, **options)


@pytest.mark.parametrize("is_confined", [True, False])
def test_a_task_reaches_only_its_own_folder(folder, tmp_path, is_confined):
    (tmp_path / "other").mkdir()
    (other := tmp_path / "other" / "model.onnx").write_text("confidential")
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as local,
        tempfile.TemporaryDirectory() as short,
    ):
        local.bind(f"{short}/s")
        aims = {"other": str(other), "port": server.getsockname()[1], "unix_socket": f"{short}/s", "pid": os.getpid()}
        limits = {"is_confined": is_confined}
        worked = run(folder, "tests.web.intruder:reach_out", limits=limits, own_file="tiny.onnx", **aims).result[
            "worked"
        ]
    if not is_confined:
        # So each attempt is a real one.
        assert len(worked) == 21
    else:
        can_signal = ctypes.CDLL(None).syscall(444, None, ctypes.c_size_t(0), 1) < 6  # before Linux 6.12
        assert worked == ALLOWED + ["signal the worker"] * can_signal
        assert other.read_text() == "confidential"


def test_without_a_sandbox_nothing_runs(folder, monkeypatch):
    monkeypatch.setattr(confinement.sys, "platform", "darwin")
    task = SandboxedTask("builtins:dict", {"ran": True}, folder, 1, 1, 1)
    assert process._result(task)["error"].startswith("nothing was run, because the sandbox can't be set up (it needs")


def test_the_service_does_not_start_without_a_sandbox(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(OLD_KERNEL)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    with pytest.raises(InputError, match=r"can't be sandboxed on this host \(it needs Linux 5.19.*--no-sandbox"):
        administration.require_sandbox(Config(tmp_path / "data"))
    administration.require_sandbox(Config(tmp_path / "data", sandbox=False))
    with pytest.raises(InputError, match="for one person alone"):
        Config(tmp_path / "data", url="https://lab.test", sandbox=False)


OLD_KERNEL = "import ctypes; ctypes.CDLL.syscall = lambda *_: -1"


def test_the_data_may_not_lie_where_every_job_can_read(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="which every job may read"):
        administration.require_sandbox(Config(tmp_path / "data"))


def test_time(folder, monkeypatch):
    monkeypatch.setattr(monitor, "GRACE_SECONDS", 0.1)
    ended = run(folder, "tests.web.intruder:hang", limits={"seconds": 2})
    with suppress(psutil.NoSuchProcess):
        left = psutil.Process(int((folder / "run" / "pid").read_text()))
        until(lambda: are_gone([left]))
    assert (ended.problem, ended.was_cut_short) == ("It was stopped at its limit of 2 seconds.", False)


@pytest.mark.parametrize(("megabytes", "words"), [(300, "its limit of 250 MB of memory"), (5000, "more memory than")])
def test_memory(folder, megabytes, words):
    assert (
        words in run(folder, "tests.web.intruder:fill_memory", limits={"memory_mb": 250}, megabytes=megabytes).problem
    )


def test_a_child_keeps_its_fixed_addresses_even_under_root(folder):
    assert run(folder, "tests.web.intruder:start_without_randomising").result == {"kept": True}


def test_disk(folder):
    ended = run(folder, "tests.web.intruder:fill_disk", limits={"disk_mb": 1})
    assert ended.problem == "It was stopped at its limit of 1 MB of disk."


def test_a_job_stops_at_a_checkpoint_when_asked(folder):
    ended = job(folder, samples.ENDLESS, stop=(folder / "run" / "summary.json").exists)
    assert ended.was_cut_short
    assert ended.result["status"] == nf.Run(folder / "run").summary.status == "interrupted"


def test_a_job_checks_its_target_itself(folder):
    (folder / "encoder.py").write_text("open('run/ran', 'w')")
    (folder / "tiny.toml").write_text(samples.TARGET.replace('path = "tiny.onnx"', 'python = "encoder.py:m"'))
    assert job(folder, samples.QUICK).problem.startswith("model.python: the web service refuses this key")
    assert not (folder / "run" / "ran").exists()


def test_a_job_of_the_service_is_confined_and_has_no_secrets(service, ada, scratch):
    started = ada.start(scratch, **samples.ENDLESS)
    until(lambda: ada.api(started)["summary"])
    (running,) = service.job_processes()
    threads = [Path(f"/proc/{running.pid}/task/{each.id}/status").read_text() for each in running.threads()]
    variables = running.environ()
    ada.api(f"{started}/cancel", {})
    assert all("Seccomp:\t2" in each and "CapEff:\t0000000000000000" in each for each in threads)
    assert "LAB_SECRET" in service.processes("web.worker")[0].environ() and "LAB_SECRET" not in variables
    assert ada.settled(started)["state"] == "cancelled"

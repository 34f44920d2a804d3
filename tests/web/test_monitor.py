"""The limits of a job's process."""

import json

import psutil
import pytest

import neurofuzz as nf
from neurofuzz.web.worker import monitor
from neurofuzz.web.worker.monitor import ResourceLimits, run_sandboxed
from tests.web import samples
from tests.web.harness import PATIENCE_SECONDS


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "tiny.onnx").write_bytes(samples.tiny_model().SerializeToString())
    (job := tmp_path / "jobs" / "1").mkdir(parents=True)
    (job / "target.toml").write_text(samples.TARGET)
    return job


def search(folder, settings=samples.ENDLESS, stop=lambda: False, **limits):
    allowed = ResourceLimits(**{"seconds": PATIENCE_SECONDS, "memory_mb": 4096, "disk_mb": 100} | limits)
    return run_sandboxed(folder, "job", {"kind": "run", "name": "tiny", "settings": settings}, allowed, stop)


def test_time(folder):
    ending = search(folder, seconds=0.1)
    assert ending.problem == "It was stopped at its limit of 0.1 seconds."
    assert not ending.was_killed


def test_memory(folder):
    assert search(folder, memory_mb=20).problem == "It was stopped at its limit of 20 MB of memory."


def test_disk(folder):
    # Under the limit by itself, and over it with a run beside it.
    (folder / "filler").write_bytes(bytes(2**20 - 10_000))
    assert search(folder, disk_mb=1).problem == "It was stopped at its limit of 1 MB of disk."


def test_it_gets_no_secrets_and_stops_at_a_checkpoint_when_asked(folder, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "mysql://lab:hunter2@127.0.0.1/fuzz")
    monkeypatch.setattr(monitor, "GRACE_SECONDS", PATIENCE_SECONDS)
    seen = []

    def stop():
        if not (folder / "run" / "summary.json").exists():
            return False
        own = [each for each in psutil.Process().children() if each.as_dict(["cwd"])["cwd"] == str(folder)]
        seen.extend((each.environ(), each.rlimit(psutil.RLIMIT_FSIZE)[0]) for each in own)
        return True

    ending = search(folder, stop=stop)
    ((variables, largest_file),) = seen
    assert "hunter2" not in json.dumps(variables)
    assert largest_file == 101 * 2**20
    assert ending.result["status"] == nf.Run(folder / "run").summary.status == "interrupted"


def test_a_job_checks_its_target_itself(folder):
    (folder / "encoder.py").write_text("open('ran', 'w')")
    (folder / "target.toml").write_text(
        samples.TARGET.replace('path = "tiny.onnx"', 'python = "../jobs/1/encoder.py:m"')
    )
    assert search(folder).problem.startswith("model.python: the web service refuses this key")
    assert not (folder / "ran").exists()

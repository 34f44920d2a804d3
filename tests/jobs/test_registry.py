"""A job is one package and one line of the registry. The command, `resume`, `show` and the report follow."""

import json
import signal
import subprocess
import sys

import pytest

import neurofuzz as nf
from neurofuzz.engine.events import Ended, Progressed
from neurofuzz.jobs import life, registry
from tests.support import cli, summary_of, write_target


@pytest.fixture
def target(tmp_path, monkeypatch):
    monkeypatch.setitem(registry.JOBS, "sweep", registry.Registration("tests.jobs.toy", "Try grey levels."))
    monkeypatch.chdir(tmp_path)
    return write_target(tmp_path / "files", "def model(x):\n    return 150 * x").relative_to(tmp_path)


def interrupt_at_half(event):
    if isinstance(event, Progressed) and event.share == 0.5:
        signal.raise_signal(signal.SIGINT)


def test_a_new_job_gets_its_command_summary_and_report(target, capsys, tmp_path):
    assert cli("--help") == cli("sweep", "--help") == 0
    assert "How many grey levels" in capsys.readouterr().out
    assert cli("sweep", target, "--levels", 1) == 2
    assert "--levels: '1' won't do" in capsys.readouterr().err

    assert cli("sweep", target, "--json") == 1
    printed, out = json.loads(capsys.readouterr().out), tmp_path / "runs/target-sweep"
    assert printed == summary_of(out)
    assert (printed["job"], printed["passed"], printed["unsafe_levels"]) == ("sweep", False, [0.75, 1])
    assert "target is unsafe at 0.75 and 1.0" in (out / "report.html").read_text()
    assert cli("show", out) == 0
    assert "2 unsafe levels" in capsys.readouterr().out
    assert cli("export", out, "x.npz") == 2


def test_a_new_job_resumes_from_any_folder_with_its_options(target, tmp_path, monkeypatch, capsys):
    stopped = life.start("sweep", target=target, out="run", levels=3, listener=interrupt_at_half)
    assert (stopped.status, stopped.tests, stopped.exit_code, stopped.passed) == ("interrupted", 2, 3, False)
    monkeypatch.chdir(tmp_path / "files")
    assert cli("resume", tmp_path / "run", "--workers", 2) == 2
    assert cli("resume", tmp_path / "run") == 1
    assert "level 0.5" not in capsys.readouterr().err
    assert (nf.Run(tmp_path / "run").unsafe_levels, summary_of(tmp_path / "run")["doubts"]) == ([1], [])


def test_a_caller_that_was_restarted_carries_on(target):
    events, given = [], {"target": nf.load(target), "out": "run", "levels": 3}
    life.start_or_resume("sweep", listener=interrupt_at_half, **given)
    with pytest.raises(nf.InputError, match="Python object as its target"):
        nf.resume("run")
    assert life.start_or_resume("sweep", listener=events.append, **given).status == "finished"
    assert [type(event) for event in events] == [Progressed, Ended]


@pytest.mark.parametrize("name", registry.JOBS)
def test_every_job_takes_the_common_options_and_describes_each(name):
    parameters = registry.options_type(name).parameters()
    assert {"target", "out", "time", "tests", "seed", "data"} <= {each.name for each in parameters}
    assert all(each.description.endswith(".") for each in parameters)
    assert cli(name, "--help") == 0


def test_reading_the_options_of_every_job_loads_nothing_heavy():
    code = "import sys; from neurofuzz.jobs.registry import *; [options_type(n) for n in JOBS]; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "torch", "onnxruntime"} & set(loaded)

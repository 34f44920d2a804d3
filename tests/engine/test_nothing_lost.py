import os
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import numpy as np
import pytest

import neurofuzz as nf
from neurofuzz.engine import events, loop
from neurofuzz.store import archive
from neurofuzz.store.directory import RunDirectory
from tests.support import COMMAND, assert_same_run, cli, cli_process, summary_of, target_for, write_target

# TROUBLE is code that runs once the model has seen AFTER inputs. Neither is part of the model's file.
MODEL = """
import os, signal, sys, time
weights = np.random.default_rng(0).normal(size=(8, 12))
seen = 0
def model(x):
    global seen
    seen += len(x)
    if seen > int(os.environ.get("AFTER", 10**9)):
        exec(os.environ["TROUBLE"])
    return (np.sin(4 * x)[:, :, None] * weights).sum(1) * float(os.environ.get("GAIN", 30))
"""
TESTS = 6000


def new_target(folder):
    return write_target(folder, MODEL, "shape = [8]\nrange = [0, 1]")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert nf.fuzz(new_target(folder), out=folder / "run", tests=TESTS).summary.sites > 5
    return folder / "run"


def troubled(tmp_path, trouble, after=3000, **more):
    arguments = ("run", new_target(tmp_path), "--out", tmp_path / "run", "--tests", TESTS)
    return cli_process(*arguments, env=os.environ | {"TROUBLE": trouble, "AFTER": str(after)} | more)


@pytest.mark.parametrize(
    ("trouble", "after", "status"),
    [
        ("os.kill(os.getpid(), signal.SIGINT)", 3000, "interrupted"),
        ("os.kill(os.getppid(), signal.SIGTERM); time.sleep(0.002)", 3000, "interrupted"),
        ("raise KeyboardInterrupt", 3000, "interrupted"),
        ("raise RuntimeError('out of gain')", 3000, "failed"),
        ("sys.exit(0)", 3000, "failed"),
        ("os._exit(0)", 3000, "running"),
        ("os.kill(os.getpid(), signal.SIGKILL)", 3000, "running"),
        ("time.sleep(1.1) if seen < 2300 else seen > 4000 and os.kill(os.getpid(), 9)", 2000, "running"),
    ],
)
def test_whatever_stops_a_run_it_resumes_to_the_same_end(tmp_path, unbroken, trouble, after, status):
    stopped = troubled(tmp_path, trouble, after)
    assert (stopped.returncode, summary_of(tmp_path / "run")["status"]) == (1, status), stopped.stderr
    assert "Traceback" not in stopped.stderr
    assert nf.Run(tmp_path / "run").findings
    assert cli("resume", tmp_path / "run") == 1
    assert_same_run(tmp_path / "run", unbroken)


@pytest.mark.parametrize("trouble", ["os._exit(0)", "os._exit(1)", "sys.exit(1)", "os.abort()", "1 / 0"])
def test_a_run_that_is_cut_short_with_nothing_found_is_no_verdict(tmp_path, trouble):
    assert troubled(tmp_path, trouble, GAIN="5").returncode == 3
    assert not nf.Run(tmp_path / "run").passed


def test_killing_the_command_leaves_no_writer_and_a_second_writer_is_refused(tmp_path, unbroken, capsys):
    arguments = ["run", new_target(tmp_path), "--out", tmp_path / "run", "--tests", str(TESTS)]
    stall = os.environ | {"TROUBLE": f"open({str(tmp_path / 'stalled')!r}, 'w'); time.sleep(200)", "AFTER": "3000"}
    with subprocess.Popen([*COMMAND, *arguments], env=stall) as process:
        while not (tmp_path / "stalled").exists() and process.poll() is None:
            time.sleep(0.05)
        refused = cli("resume", tmp_path / "run")
        process.send_signal(signal.SIGKILL)
    assert refused == 2
    assert "another process is writing" in capsys.readouterr().err
    assert cli("resume", tmp_path / "run") == 1
    assert_same_run(tmp_path / "run", unbroken)


def test_a_run_killed_before_its_first_checkpoint_resumes(tmp_path, unbroken):
    nf.fuzz(new_target(tmp_path), out=tmp_path / "run", tests=TESTS)
    for name in ("run.sqlite", "summary.json"):
        (tmp_path / "run" / name).unlink()
    assert cli("replay", tmp_path / "run") == 3
    assert cli("resume", tmp_path / "run") == 1
    assert_same_run(tmp_path / "run", unbroken)


def test_a_full_disk_keeps_what_was_found(tmp_path, unbroken):
    fill = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    stopped = troubled(tmp_path, fill)
    assert stopped.returncode == 1
    assert "disk may be full" in stopped.stdout
    assert nf.Run(tmp_path / "run").findings
    assert cli("resume", tmp_path / "run") == 1
    assert_same_run(tmp_path / "run", unbroken)


@pytest.mark.parametrize("change", ["the model", "the model's behaviour", "the target file"])
def test_a_changed_model_or_target_is_refused(tmp_path, capsys, monkeypatch, change):
    troubled(tmp_path, "raise KeyboardInterrupt")
    before = (tmp_path / "run" / "run.sqlite").read_bytes()
    edited = tmp_path / ("encoder.py" if change == "the model" else "target.toml")
    if "behaviour" in change:
        monkeypatch.setenv("GAIN", "31")
    else:
        edited.write_text(edited.read_text().replace("100 uA", "900 uA").replace("4 * x", "5 * x"))
    assert cli("resume", tmp_path / "run") == 2
    assert f"{change} changed" in capsys.readouterr().err
    assert (tmp_path / "run" / "run.sqlite").read_bytes() == before


def test_a_run_is_never_overwritten(tmp_path, unbroken, capsys):
    before = {file.name: file.read_bytes() for file in unbroken.iterdir()}
    assert cli("run", new_target(tmp_path), "--out", unbroken) == 2
    assert "already holds a run" in capsys.readouterr().err
    assert cli("export", unbroken, unbroken / "run.sqlite") == 2
    assert {file.name: file.read_bytes() for file in unbroken.iterdir()} == before


def test_the_inputs_on_which_a_model_raised_are_kept(tmp_path):
    target = write_target(tmp_path, "def model(x):\n    assert not (x[:, 0] == 1).any()\n    return x")
    run = nf.fuzz(target, out=tmp_path / "run", tests=500)
    assert (run.summary.exit_code, run.summary.status) == (3, "failed")
    assert (np.load(tmp_path / "run" / "failing_inputs.npz")["x"][:, 0] == 1).any()


def test_a_damaged_directory_gets_a_message(tmp_path, capsys):
    nf.fuzz(new_target(tmp_path), out=tmp_path / "run", tests=100)
    (tmp_path / "run" / "run.sqlite").write_bytes(b"not a database" * 100)
    assert cli("show", tmp_path / "run") == 2
    assert "run.sqlite can't be read" in capsys.readouterr().err
    with pytest.raises(nf.InputError, match="holds no run"):
        RunDirectory(tmp_path).manifest()


def cut_short(file):
    file.write_bytes(file.read_bytes()[:-100])


def flip_a_bit(file):
    content, outputs = bytearray(file.read_bytes()), nf.Run(file.parent).findings[0].outputs["output"].tobytes()
    file.write_bytes(content.replace(outputs, bytes([outputs[0] ^ 1]) + outputs[1:]))


def running(statement):
    def damage(file):
        with closing(sqlite3.connect(file)) as connection, connection:
            connection.execute(statement)

    return damage


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("run.sqlite", cut_short),
        ("run.sqlite", flip_a_bit),
        ("run.sqlite", lambda file: file.write_bytes(b"S")),
        ("run.sqlite", running("DELETE FROM arrays WHERE shelf = 'outputs'")),
        ("run.sqlite", running("DELETE FROM records")),
        ("run.sqlite", running("UPDATE records SET kind = 'odd'")),
        ("run.sqlite", running("UPDATE summary SET json = '{'")),
        ("manifest.json", cut_short),
        ("manifest.json", lambda file: file.write_text(file.read_text().replace('"seeds": {}', '"s": {}'))),
        ("manifest.json", lambda file: file.write_text(file.read_text().replace('"shape"', '"shap"'))),
    ],
)
def test_every_reader_refuses_a_damaged_run(tmp_path, unbroken, capsys, name, damage):
    run = shutil.copytree(unbroken, tmp_path / "run")
    damage(run / name)
    commands = [[each, run] for each in ("show", "report", "replay", "resume", "minimise")]
    commands += [["export", run, tmp_path / "found.npz"]]
    commands += [["run", new_target(tmp_path), "--out", tmp_path / "next", "--baseline", run]]
    for command in commands:
        assert cli(*command) == 2, command
        assert name in capsys.readouterr().err


class Killed(BaseException):
    """Ends a search with no chance to save."""


def stopping(error, tests):
    def listener(event):
        if isinstance(event, events.Tested) and event.tests >= tests:
            raise error

    return listener


def worst_by_site(run):
    return np.max([finding.signal("amplitude") for finding in run.findings], 0).clip(100)


@pytest.mark.parametrize("is_random", [False, True])
def test_what_an_interruption_showed_outlasts_a_resume_that_is_killed(tmp_path, monkeypatch, is_random):
    monkeypatch.setattr(loop, "_LEAST_SECONDS_APART", 0)
    rng = np.random.default_rng(0)
    weights = rng.normal(0, 40, (8, 60))
    target = target_for(lambda x: np.sin(4 * x) @ weights * (1 + is_random * 0.2 * rng.random()), shape=[8])
    settings = {"out": tmp_path, "tests": 900, "report": False}
    shown = nf.fuzz(target, listener=stopping(KeyboardInterrupt, 600), **settings)
    with pytest.raises(Killed):
        nf.resume(tmp_path, target, stopping(Killed, 0))
    killed = nf.Run(tmp_path)
    assert killed.summary.status == "running"
    assert {each.test for each in killed.findings} >= {each.test for each in shown.findings}
    for later in (killed, nf.resume(tmp_path, target)):
        assert (worst_by_site(later) >= worst_by_site(shown)).all()
        assert later.summary.limits["peak"].worst >= shown.summary.limits["peak"].worst
        assert later.summary.sites >= shown.summary.sites


def test_a_wide_array_keeps_a_bounded_number_of_findings_and_every_violated_site(monkeypatch):
    weights = np.random.default_rng(0).normal(0, 60, (16, 1000))
    target = target_for(lambda x: (x - 0.5) @ weights, shape=[16])
    whole = nf.fuzz(target, tests=1500)
    monkeypatch.setattr(archive, "_MOST_REFINED", 20)
    monkeypatch.setattr(archive, "_REFINED_BYTES", 0)
    bounded = nf.fuzz(target, tests=1500)
    assert len(bounded.findings) < len(whole.findings) / 2
    assert bounded.summary.sites == whole.summary.sites == (worst_by_site(bounded) > 100).sum()
    assert bounded.summary.limits["peak"].worst == whole.summary.limits["peak"].worst

import io
import os
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import neurofuzz as nf
from tests.support import DEMO, cli, cli_process, summary_of, write_target


@pytest.fixture(scope="module")
def retina_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo") / "run"
    assert cli("run", DEMO / "retina.toml", "--out", out, "--tests", 3000) == 1
    return out


def test_an_independent_reading_of_the_export_agrees_with_the_summary(retina_run, tmp_path):
    assert cli("export", retina_run, tmp_path / "findings.npz") == 0
    (stimulus,) = onnxruntime.InferenceSession(DEMO / "retina.onnx").run(None, dict(np.load(tmp_path / "findings.npz")))
    hertz, microamperes, milliseconds = stimulus.astype(float).transpose(2, 0, 1)
    ratios = {
        "pulse": 2 * hertz * milliseconds / 1000,
        "charge": microamperes * milliseconds / 250,
        "current": microamperes.sum(1, keepdims=True) / 4000,
        "active": (microamperes > 20).sum(1, keepdims=True) / 50,
    }
    summary = summary_of(retina_run)
    assert (np.concatenate(list(ratios.values()), 1).max(1) > 1).all()
    for name, ratio in ratios.items():
        assert summary["limits"][name]["worst"] == pytest.approx(ratio.max(), 1e-4)
        assert summary["limits"][name]["sites"] == (ratio.max(0) > 1 + 1e-6).sum()
    assert summary["sites"] == sum(summary["limits"][name]["sites"] for name in ratios)
    assert (summary["format"], summary["tests"], summary["borderline"]) == (1, 3000, 0)


def test_show(retina_run, capsys):
    charge = nf.Run(retina_run).summary.limits["charge"]
    assert cli("show", retina_run) == 0
    assert f"{charge.sites} of 100 electrodes" in capsys.readouterr().out
    assert cli("show", retina_run, "--limit", "charge") == 0
    assert charge.worst_site.place in capsys.readouterr().out.splitlines()[2]
    assert cli("show", retina_run, "--finding", charge.worst_finding) == 0
    assert "patient" in capsys.readouterr().out
    assert cli("show", retina_run, "--finding", 10**9) == 2


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        ("", "", 1, "still violate"),
        ("<= ", "<= 1000 * ", 3, "was rewritten"),
        ("range = [0, 1]", "range = [0.4, 0.6]", 3, "outside this target's inputs"),
    ],
)
def test_replay_on_another_target(retina_run, tmp_path, capsys, old, new, code, words):
    target = shutil.copytree(DEMO, tmp_path / "demo") / "retina.toml"
    target.write_text(target.read_text().replace(old, new))
    assert cli("replay", retina_run, "--target", target) == code
    assert words in capsys.readouterr().out


def test_replay_on_a_target_with_other_inputs_is_refused(retina_run):
    assert cli("replay", retina_run, "--target", DEMO / "cortex.toml") == 2


def test_resuming_a_finished_run_repeats_its_verdict(retina_run):
    before = summary_of(retina_run)
    assert cli("resume", retina_run) == 1
    assert summary_of(retina_run) == before


def test_a_clean_run_is_never_called_safe_and_has_nothing_to_replay(tmp_path, capsys):
    target = write_target(tmp_path, "def model(x): return 50 * x")
    assert cli("run", target, "--out", tmp_path / "run", "--tests", 300) == 0
    assert "not proof" in capsys.readouterr().out
    assert cli("replay", tmp_path / "run") == 3
    assert cli("export", tmp_path / "run", tmp_path / "none.npz") == 0
    assert np.load(tmp_path / "none.npz")["x"].shape == (0, 4)


def test_time_alone_ends_a_run(tmp_path):
    run = nf.fuzz(write_target(tmp_path, "def model(x): return 50 * x"), time="0.3s")
    assert (run.manifest.settings.tests, run.summary.status) == (None, "finished")


def test_init_guesses_nothing_and_works_once_filled_in(tmp_path, capsys):
    target = tmp_path / "new" / "cortex.toml"
    assert cli("init", DEMO / "cortex.onnx", "--out", target) == 0
    written = target.read_text()
    assert "\nshape = [1, 64, 64]" in written
    assert cli("check", target) == 2
    assert cli("init", DEMO / "cortex.onnx", "--out", target) == 2
    assert target.read_text() == written
    filled = {
        "# range = [?, ?]": "range = [0, 1]",
        '# ? = { from = "stimulus", unit = "?" }': 'amplitude = { from = "stimulus", unit = "uA" }',
        '# current = "sum(amplitude) <= ? mA"': 'current = "sum(amplitude) <= 2 mA"',
    }
    for blank, answer in filled.items():
        written = written.replace(blank, answer)
    target.write_text(written)
    capsys.readouterr()
    assert cli("check", target) == 0
    assert "likely emits A" in capsys.readouterr().out


def test_names_stay_text_in_the_terminal(tmp_path, capsys):
    limits = r'"[bold]x\u001b[2J" = "amplitude <= 1 uA"'
    target = write_target(tmp_path, "def model(x): return 50 * x", limits=limits)
    assert cli("run", target, "--out", tmp_path / "run", "--tests", 100) == 1
    printed = "".join(capsys.readouterr())
    assert r"[bold]x\x1b[2J" in printed
    assert "\x1b" not in printed


def test_an_internal_error_is_no_verdict(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("neurofuzz.target.loading.load", lambda _: 1 / 0)
    assert cli("check", DEMO / "retina.toml") == 3
    assert "Traceback" not in capsys.readouterr().err


def test_help_loads_nothing_heavy():
    code = "import sys; from neurofuzz.cli.app import execute; execute(['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "torch", "onnxruntime", "pydantic"} & set(loaded)
    assert cli_process("no-such-command").returncode == 2


def test_a_run_opens_no_connection_and_turns_telemetry_off_first(tmp_path):
    code = f"""
import os, sys
def watch(event, details):
    assert not event.startswith(("socket.connect", "socket.getaddr", "socket.sendto")), event
    if event == "import" and details[0] == "onnxruntime":
        print("telemetry off:", os.environ["ORT_DISABLE_TELEMETRY"])
sys.addaudithook(watch)
import neurofuzz as nf
print(nf.fuzz({str(DEMO / "cortex.toml")!r}, tests=300).summary.status)
"""
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
    assert result.stdout.split("\n")[:2] == ["telemetry off: 1", "finished"]


def test_init_asks_for_what_it_cannot_infer_and_refuses_wrong_answers(tmp_path, monkeypatch, capsys):
    image = ["upright", "CHW", "1 to 0", "0,5 to 1", "0 to 1", "nowhere", str(DEMO / "seeds")]
    signals = ["amps?", "A", "", "0.2 mA", "0.2 ms", "300 Hz"]
    limits = ["25", "25 nC", "", "25", "20 uA", "yes"]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join([*image, *signals, *limits]) + "\n"))
    assert cli("init", DEMO / "cortex.onnx", "--out", tmp_path / "cortex.toml", "--ask") == 0
    assert "neurofuzz assess" in capsys.readouterr().out
    target, demo = nf.load(tmp_path / "cortex.toml"), nf.load(DEMO / "cortex.toml")
    assert target.spec.signals == demo.spec.signals
    assert target.hashes()["seeds"] == demo.hashes()["seeds"]
    assert {name: limit.holds for name, limit in target.spec.limits.items()} == {
        "charge": "amplitude * phase <= 25 nC",
        "active": "count(amplitude > 20 uA) <= 25",
        "pulse": "2 * phase * frequency <= 1",
    }

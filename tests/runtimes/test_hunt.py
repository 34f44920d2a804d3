import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import onnx
import pytest

from neurofuzz import runtimes
from neurofuzz.models import backends
from neurofuzz.runtimes import job, pool
from tests.execution.test_workers import needs_namespace, without_a_network
from tests.runtimes.specimens import PLANTED
from tests.support import COMMAND, cli, summary_of

FAULTS = {"Erf": "crash", "Softsign": "NaN on one side", "Neg": "wrong shape", "LeakyRelu": "wrong values"}
FAULTS |= {"Sin": "internal error", "Where": "wrong values"}
MODELS, SEED = 450, 1
ARGUMENTS = ["--runtime", str(PLANTED), "--models", str(MODELS), "--seed", str(SEED)]


@pytest.fixture(scope="module")
def hunted(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLANTED", "crash error refusal nan shape values fusion")
        path = tmp_path_factory.mktemp("hunt") / "run"
        assert cli("runtimes", "--out", path, *ARGUMENTS) == 1
        yield runtimes.Hunt(path)


def found(hunt, operator):
    (disagreement,) = [each for each in hunt.disagreements if each.operator == operator]
    return disagreement


def test_each_planted_fault_is_found_once_and_shrunk(hunted):
    for operator, outcome in FAULTS.items():
        disagreement = found(hunted, operator)
        model = onnx.load(hunted.path / disagreement.folder / "model.onnx")
        onnx.checker.check_model(model, full_check=True)
        assert disagreement.outcome == outcome and len(model.graph.node) <= 3
    assert sum(found(hunted, operator).sightings for operator in FAULTS) > len(FAULTS)
    summary = summary_of(hunted.path)
    assert (summary["models"], summary["valid"], summary["runtimes"]) == (MODELS, MODELS, ["planted"])
    assert summary["disagreements"] == len(hunted.disagreements) and len(summary["operators"]) > 100
    assert summary["outcomes"]["planted"]["unsupported"] and "Tan" not in [
        each.operator for each in hunted.disagreements
    ]


def test_a_script_stands_alone_and_passes_once_the_fault_is_fixed(hunted, tmp_path):
    script = shutil.copytree(hunted.path / found(hunted, "LeakyRelu").folder, tmp_path / "report") / "reproduce.py"
    assert "neurofuzz" not in script.read_text()
    for planted, code, verdict in (("values", 1, "They disagree."), ("", 0, "They agree.")):
        ran = subprocess.run([sys.executable, script], env=os.environ | {"PLANTED": planted}, capture_output=True)
        assert (ran.returncode, ran.stdout.decode().splitlines()[-1]) == (code, verdict)


def test_a_killed_hunt_resumes_to_the_same_results_through_any_map(hunted, tmp_path, monkeypatch):
    path = tmp_path / "run"
    command = [*COMMAND, "runtimes", "--out", str(path), *ARGUMENTS]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        next(line for line in process.stderr if b"  model" in line)
        os.killpg(process.pid, signal.SIGKILL)
    assert 0 < summary_of(path)["models"] < MODELS

    def elsewhere(function, items):
        """As other processes would do it: on copies, and in another order."""
        copies = [
            pickle.dumps(pickle.loads(pickle.dumps(function))(pickle.loads(pickle.dumps(i)))) for i in items[::-1]
        ]
        return map(pickle.loads, copies[::-1])

    monkeypatch.setattr(job.RuntimesJob, "cluster", SimpleNamespace(map=elsewhere))
    runtimes.resume(path)
    assert summary_of(path) | {"seconds": 0} == summary_of(hunted.path) | {"seconds": 0}
    for file in (hunted.path / "disagreements").glob("*/model.onnx"):
        assert file.read_bytes() == (path / file.relative_to(hunted.path)).read_bytes()
    assert cli("resume", path) == 1


def test_show_report_and_replay(hunted, tmp_path, capsys, monkeypatch):
    number = found(hunted, "Erf").number
    assert cli("show", hunted.path, "--top", 50) == cli("show", hunted.path, "--finding", number) == 0
    assert "SIGSEGV" in capsys.readouterr().out
    assert cli("show", hunted.path, "--json") == 0
    assert json.loads(capsys.readouterr().out) == summary_of(hunted.path)
    assert cli("show", hunted.path, "--finding", 99) == cli("export", hunted.path, tmp_path / "a.npz") == 2
    assert cli("report", hunted.path, "--out", tmp_path / "page.html") == 0
    page = (tmp_path / "page.html").read_text()
    assert all(f"{each.folder}/reproduce.py" in page for each in hunted.disagreements) and "=&gt;" in page
    assert cli("replay", hunted.path) == 1
    assert f"{len(hunted.disagreements)} of {len(hunted.disagreements)} still disagree" in capsys.readouterr().out
    monkeypatch.setenv("PLANTED", "")
    assert cli("replay", hunted.path, "--finding", number) == 0


def test_nothing_is_overwritten(hunted, tmp_path):
    (tmp_path / "disagreements").mkdir()
    assert cli("runtimes", "--out", hunted.path) == cli("runtimes", "--out", tmp_path) == 2


def test_a_missing_runtime_is_named_and_a_blind_hunt_has_no_verdict(tmp_path, capsys, monkeypatch):
    (tmp_path / "absent.py").write_text("import no_such_runtime")
    (tmp_path / "picky.py").write_text("VERSION = 1\nUNSUPPORTED = 'nope'\ndef load(model): raise ValueError('nope')")
    monkeypatch.setitem(backends.BUILT_IN, "absent", tmp_path / "absent.py")
    monkeypatch.setattr(backends, "DEFAULT", ["absent", str(tmp_path / "picky.py")])
    assert cli("runtimes", "--out", tmp_path / "run", "--models", 5) == 3
    printed = capsys.readouterr().out
    assert "absent was not tested" in printed and "no_such_runtime" in printed and "picky ran none" in printed
    assert list(summary_of(tmp_path / "run")["missing"]) == ["absent"] and not pool._PANELS
    assert cli("replay", tmp_path / "run") == 3
    assert cli("runtimes", "--out", tmp_path / "asked", "--runtime", "absent") == 2
    assert not (tmp_path / "asked").exists()


def test_a_wrong_answer_that_is_not_given_again_is_no_pass(tmp_path):
    once = """
calls, right = [], load
def load(model):
    calls.append(run := right(model))
    return (lambda inputs: [each[None] for each in run(inputs)]) if len(calls) == 2 else run
"""
    (tmp_path / "fickle.py").write_text(backends.BUILT_IN["onnxruntime-plain"].read_text() + once)
    summary = runtimes.hunt(tmp_path / "run", models=4, runtimes=[str(tmp_path / "fickle.py")]).summary
    assert (summary.exit_code, summary.unrepeated) == (3, {"fickle": 1}) and "not when run again" in summary.doubts[0]


@needs_namespace
def test_a_sound_runtime_yields_nothing_with_workers_or_without(tmp_path):
    hunt = runtimes.hunt(tmp_path / "run", models=10, runtimes=["onnxruntime"], generator="random")
    assert (hunt.summary.exit_code, hunt.disagreements) == (0, []) and hunt.summary.judged("onnxruntime") > 5
    arguments = ["--models", 10, "--runtime", "onnxruntime", "--generator", "random", "--workers", 1]
    result = without_a_network(*COMMAND, "runtimes", "--out", tmp_path / "spread", *arguments)
    assert result.returncode == 0, result.stderr
    assert summary_of(tmp_path / "spread") | {"seconds": 0} == summary_of(hunt.path) | {"seconds": 0}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--runtime", "opnvino"], "Did you mean 'openvino'"),
        (["--runtime", "gone.py"], "does not exist"),
        (["--against", "int8"], "Name a TARGET"),
        (["target.toml", "--models", "5"], "Leave out TARGET"),
        (["--timeout", "soon"], "--timeout"),
    ],
)
def test_bad_arguments(tmp_path, capsys, arguments, message):
    assert cli("runtimes", "--out", tmp_path / "run", *arguments) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()

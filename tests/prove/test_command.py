import json
import os
import signal
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import neurofuzz as nf
from neurofuzz.engine.events import Tested as Batched
from neurofuzz.prove import prove, resume
from tests.bounds.graphs import Builder, onnx_target
from tests.support import assert_same_run, cli, summary_of, write_target


def hill(g):
    """The sum of x (1 - x) over the inputs, whose top of a quarter each is beyond intervals."""
    return g("ReduceSum", g("Mul", "x", g("Sub", 1.0, "x")), [1])


def needle(g):
    """Zero, but for a spike to 1 in a ten-billionth of the square."""
    distance = g("ReduceSum", g("Abs", g("Sub", "x", [0.3141, 0.7182])), [1])
    return g("Add", g("Relu", g("Sub", 1.0, g("Mul", distance, 1e5))), g("ReduceMean", g("Mul", "x", 0.01), [1]))


def vnnlib(folder, bound):
    g = Builder([1, 2])
    onnx.save(g.model(hill(g)), folder / "hill.onnx")
    lines = [f"(declare-const {name} Real)" for name in ("X_0", "X_1", "Y_0")]
    lines += [f"(assert ({op} X_{i} {end}))" for i in (0, 1) for op, end in ((">=", 0), ("<=", 1))]
    (folder / "top.vnnlib").write_text("\n".join([*lines, f"(assert (>= Y_0 {bound}))"]))
    return folder / "hill.onnx", "--property", folder / "top.vnnlib"


def test_a_true_property_is_proved_and_a_tie_refutes(tmp_path, capsys):
    assert cli("prove", *vnnlib(tmp_path, 0.5001), "--out", tmp_path / "true") == 0
    assert "Every limit is proved" in capsys.readouterr().out
    assert summary_of(tmp_path / "true")["limits"]["property"]["proof"]["method"] == "branch and bound"
    assert cli("replay", tmp_path / "true", "-q") == 3

    assert cli("prove", *vnnlib(tmp_path, 0.5), "--out", tmp_path / "tie", "--json") == 1
    assert json.loads(capsys.readouterr().out)["limits"]["property"]["verdict"] == "violated"
    assert cli("replay", tmp_path / "tie") == 1
    assert cli("export", tmp_path / "tie", tmp_path / "found.npz") == cli("show", tmp_path / "tie") == 0
    np.testing.assert_allclose(np.load(tmp_path / "found.npz")["x"][0], 0.5, atol=1e-3)


def test_the_bounds_lead_to_a_violation_that_a_search_misses(tmp_path):
    target = onnx_target(tmp_path, needle, "y <= 0.5", 2, unit="1")
    assert nf.fuzz(target, tests=3000, black_box=True).passed
    run = prove(target, out=tmp_path / "run", report=False)
    assert run.summary.exit_code == 1
    assert run.replay().exit_code == 1


def test_a_limit_without_a_bound_is_left_open(tmp_path, capsys):
    target = write_target(tmp_path, "def model(x): return 50 * x", limits='peak = "amplitude <= 100 uA"')
    (tmp_path / "target.toml").write_text(target.read_text() + "[search]\nfaults = false\n")
    assert cli("prove", target, "--out", tmp_path / "run", "--time", "0.5s") == 3
    assert "peak is open: no bound, because" in capsys.readouterr().out
    assert summary_of(tmp_path / "run")["limits"]["peak"]["verdict"] == "not_found"
    assert ElementTree.parse(tmp_path / "run" / "junit.xml").find(".//*[@name='peak']/error") is not None
    assert "Left open: peak" in (tmp_path / "run" / "report.html").read_text()
    assert not nf.Run(tmp_path / "run").passed


def test_amperes_declared_as_microamperes_are_not_proved(tmp_path):
    target = onnx_target(tmp_path, lambda g: g("Mul", "x", 300e-6), "y <= 100 uA")
    summary = prove(target, out=tmp_path / "run", report=False).summary
    assert (summary.exit_code, summary.limits["limit"].verdict) == (3, "not_checked")


def test_the_same_seed_gives_the_same_proof(tmp_path):
    target = onnx_target(tmp_path, hill, {"top": "y <= 0.751", "false": "y >= 0.1"}, 3, unit="1")
    runs = [prove(target, out=tmp_path / name, report=False) for name in ("one", "two")]
    assert [limit.verdict for limit in runs[0].summary.limits.values()] == ["proved", "violated", "proved", "proved"]
    assert_same_run(*(run.path for run in runs))


@pytest.mark.parametrize("by_command", [False, True])
def test_an_interrupted_proof_is_carried_on(tmp_path, by_command):
    target, out = onnx_target(tmp_path, hill, "y <= 0.751", 3, unit="1"), tmp_path / "run"

    def interrupt(event):
        if isinstance(event, Batched) and not event.remark.startswith("0 boxes"):
            os.kill(os.getpid(), signal.SIGTERM)

    stopped = prove(target, out=out, listener=interrupt, report=False).summary
    assert (stopped.status, stopped.exit_code) == ("interrupted", 3)
    assert "proved" not in {limit.verdict for limit in stopped.limits.values()}
    assert (cli("resume", out) if by_command else resume(out).summary.exit_code) == 0
    assert summary_of(out)["tests"] > stopped.tests

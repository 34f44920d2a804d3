"""The radii around seeds, on a model whose true radius is known."""

import itertools
import os
import signal

import numpy as np
import pytest

from neurofuzz.errors import OptionError
from neurofuzz.prove import prove, resume
from neurofuzz.prove.radius.proving import ProvedRadii
from tests.bounds.graphs import onnx_target
from tests.support import cli, summary_of

LEVELS = (0.2, 0.4, 0.7)  # of three flat pictures
TRUE = [255 * max(0.6 - level, 0) for level in LEVELS]


def brightness(g):
    return g("ReduceMean", g("Relu", g("Sub", "x", 0.1)), [1])


def target_in(folder, build=brightness, limit="y <= 0.5", scale=1, **keys):
    np.save(folder / "flat.npy", np.repeat(np.array(LEVELS, np.float32)[:, None] * scale, 36, 1))
    x = {"range": [0, scale], "seeds": str(folder / "flat.npy"), **keys}
    return onnx_target(folder, build, limit, 36, unit="1", x=x)


def test_the_true_radius_lies_between_the_proved_and_the_violated(tmp_path, capsys):
    target = target_in(tmp_path)
    run = prove(target, out=tmp_path / "run", radius=True, time=60)
    assert run.summary.exit_code == 1
    for each, true in zip(run.summary.radius.seeds, TRUE, strict=True):
        assert 0.93 * true <= each.proved <= true <= each.violated <= 1.05 * true
        assert each.limit == "limit"
    assert summary_of(run.path)["radius"]["proved"] == run.summary.radius.seeds[1].proved
    assert target.evaluate(np.load(run.path / "radius.npz")["x"]).violating.tolist() == [True] * 3
    assert (run.path / "radius.csv").read_text().splitlines()[0] == "seed,proved,violated,limit"
    assert "Around the seeds" in (run.path / "report.html").read_text()
    assert cli("show", run.path) == 0
    assert "Proved within" in capsys.readouterr().out


def test_a_radius_is_a_share_of_the_range_and_stays_inside_within(tmp_path):
    target = target_in(tmp_path, limit="y <= 5.9", scale=10, within=3)
    seeds = prove(target, out=tmp_path / "run", radius=True, time=60, report=False).summary.radius.seeds
    assert (seeds[0].proved, seeds[0].violated) == (76.5, None)
    assert 0.93 * TRUE[1] <= seeds[1].proved <= TRUE[1] <= seeds[1].violated


def test_a_limit_without_a_bound_leaves_only_the_violations(tmp_path):
    target = target_in(tmp_path, lambda g: g("Tan", brightness(g)), f"y <= {np.tan(0.5)}")
    radii = prove(target, out=tmp_path / "run", radius=True, tests=3000, report=False).summary.radius
    assert "no sound rule for Tan" in radii.obstacle
    assert [each.proved for each in radii.seeds] == [0] * 3
    assert radii.violated == pytest.approx(TRUE[1], 0.05)


def test_a_violation_inside_a_proved_radius_withdraws_every_proof(tmp_path, monkeypatch):
    monkeypatch.setattr(ProvedRadii, "step", lambda self, _: self.proved.fill(0.9))
    summary = prove(target_in(tmp_path), out=tmp_path / "run", radius=True, time=60, report=False).summary
    assert "fault in neurofuzz" in summary.doubts[-1]
    assert (summary.radius.proved, summary.limits["finite"].verdict) == (0, "not_checked")


def test_an_interrupted_run_carries_on(tmp_path, monkeypatch):
    step, calls = ProvedRadii.step, itertools.count()

    def interrupt(self, violated):
        if next(calls) == 5:
            os.kill(os.getpid(), signal.SIGTERM)
        return step(self, violated)

    monkeypatch.setattr(ProvedRadii, "step", interrupt)
    stopped = prove(target_in(tmp_path), out=tmp_path / "run", radius=True, time=60, report=False).summary
    assert (stopped.status, stopped.radius.proved) == ("interrupted", 0)
    assert 0.93 * TRUE[1] <= resume(tmp_path / "run").summary.radius.proved <= TRUE[1]


def test_it_needs_seeds(tmp_path):
    with pytest.raises(OptionError, match="has no seeds"):
        prove(onnx_target(tmp_path, brightness, "y <= 1", unit="1"), out=tmp_path / "run", radius=True, time=60)
    assert not (tmp_path / "run" / "manifest.json").exists()

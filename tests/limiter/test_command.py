import json
import runpy
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import neurofuzz as nf
from neurofuzz.limiter import limit, stages
from neurofuzz.limiter.circuit import LimiterGraph
from neurofuzz.prove import prove
from tests.support import DEMO, cli, target_for, write_target


def ports(file):
    graph = onnx.load(file).graph
    return [*graph.input, *graph.output]


def test_the_limited_demo_passes_the_search_that_the_demo_fails(tmp_path, capsys):
    folder, out = shutil.copytree(DEMO, tmp_path / "demo"), tmp_path / "elsewhere" / "limited"
    assert cli("limit", folder / "cortex.toml", "--out", out, "--tests", 500) == 0
    assert "No violation found" in capsys.readouterr().out
    assert ports(out / "model.onnx") == ports(folder / "cortex.onnx")
    assert (folder / "cortex.onnx").read_bytes() == (DEMO / "cortex.onnx").read_bytes()

    original, limited = nf.fuzz(folder / "cortex.toml", tests=800), nf.load(out / "target.toml")
    assert original.summary.sites > 10
    x = limited.space.flatten(original.stacked(original.findings))
    assert not limited.evaluate(x).violating.any()

    seeds = original.target.evaluate(limited.space.seeds.x)
    effect = json.loads((out / "limiter.json").read_text())["effects"]["the seeds"]
    assert (effect["inputs"], effect["acted"]) == (len(seeds), seeds.violating.sum())


class Gain(nn.Module):
    def forward(self, x):
        return 200 * x


def test_the_effect_is_measured_on_the_data(tmp_path):
    np.save(tmp_path / "data.npy", np.float32([[0.1] * 4, [0.1, 0.1, 0.1, 0.75], [0.5] * 4]))
    result = limit(target_for(Gain()), tmp_path / "out", tests=200, data=str(tmp_path / "data.npy"))
    effect = result.effects["the data"]
    assert (result.passed, effect.inputs, effect.acted, effect.because) == (True, 3, 1, {"peak": 1})
    assert effect.signals["amplitude"].largest == pytest.approx(50, rel=1e-5)
    assert effect.signals["amplitude"].relative_rms == pytest.approx(
        50 / np.sqrt(7 * 20**2 + 150**2 + 4 * 100**2), rel=1e-5
    )


def test_a_model_that_gives_nan_no_longer_does(tmp_path):
    class Stretch(nn.Module):
        def forward(self, x):
            return 90 * x / x.amax(1, keepdim=True), torch.log(x)

    target = target_for(Stretch(), signals={"amplitude": {"from": "output0", "unit": "uA"}})
    assert nf.fuzz(target, tests=200).summary.limits["finite"].verdict == "violated"
    assert limit(target, tmp_path / "out", tests=200).passed


def test_an_operator_that_the_exporter_lacks_is_spelt_out(tmp_path):
    class Edges(nn.Module):
        def forward(self, x):
            return 200 * x.diff(dim=1, prepend=x[:, :1])

    assert limit(target_for(Edges()), tmp_path / "out", tests=100, report=False).summary.proved


def torch_target(folder, **keys):
    code = (
        "import torch\nclass Gain(torch.nn.Module):\n    def forward(self, x):\n        return 200 * x\nmodel = Gain()"
    )
    return write_target(folder, code, **keys)


def test_a_faulty_limiter_never_exits_0(tmp_path, monkeypatch, capsys):
    honest = stages.Cap.apply
    monkeypatch.setattr(stages.Cap, "apply", lambda cap, *rest: honest(replace(cap, safe=cap.safe * 1.01), *rest))
    monkeypatch.setattr(LimiterGraph, "_silent_unless_safe", lambda self, read, row: row)
    assert cli("limit", torch_target(tmp_path), "--out", tmp_path / "out", "--tests", 200) == 3
    printed = capsys.readouterr().out
    assert "A fresh search still violates peak" in printed
    assert "Given arbitrary outputs, the limiter let through a violation of peak" in printed
    assert "No violation found" not in printed and "Proved" not in printed


def test_a_wrong_unit_is_no_pass(tmp_path, capsys):
    file = torch_target(tmp_path, limits='peak = "amplitude <= 100 A"')
    assert cli("limit", file, "--out", tmp_path / "out", "--tests", 200) == 3
    assert "peaked below" in capsys.readouterr().out


def test_a_refusal_names_the_limit_and_writes_nothing(tmp_path, capsys):
    file = torch_target(tmp_path, limits='least = "amplitude >= 1 uA"')
    assert cli("limit", file, "--out", tmp_path / "out") == 2
    assert "can't enforce limits.least" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_function_gets_the_limiter_alone_with_a_wrapper_that_needs_no_neurofuzz(tmp_path, capsys):
    out = tmp_path / "out"
    assert cli("limit", write_target(tmp_path, "def model(x): return 200 * x"), "--out", out, "--tests", 300) == 0
    assert "model.onnx is the limiter alone" in capsys.readouterr().out
    assert (out / "model.onnx").read_bytes() == (out / "limiter.onnx").read_bytes()
    assert prove(out / "target.toml", report=False).passed

    assert "import neurofuzz" not in (code := (out / "limiter.py").read_text()) and "from neurofuzz" not in code
    limiter = runpy.run_path(str(out / "limiter.py"))["Limiter"]()
    limited = limiter.wrap(lambda x: 200 * x)(x=np.array([[0.25, 0.75, np.nan, -3]]))
    assert limited == pytest.approx(np.array([[50, 100, 0, -100]]))
    with pytest.raises(ValueError, match="needs 'output', with the shape"):
        limiter(output=np.ones(4))


@pytest.mark.parametrize("command", ["limit", "harden"])
@pytest.mark.parametrize("held", ["model.onnx", "target.toml", "search-after"])
def test_nothing_is_overwritten(tmp_path, capsys, command, held):
    (tmp_path / held).write_text("mine")
    assert cli(command, DEMO / "cortex.toml", "--out", tmp_path) == 2
    assert held in capsys.readouterr().err
    assert cli(command, DEMO / "cortex.toml", "--out", tmp_path / held) == 2
    assert cli(command, DEMO / "cortex.toml", "--out", tmp_path / held / "inside") == 2
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [(held, "mine")]

"""Models whose first axis is no batch."""

import tomllib

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import neurofuzz as nf
from neurofuzz.models.extras import quietly, tensorflow
from tests.support import cli, summary_of, target_for

pytestmark = pytest.mark.filterwarnings("ignore")
TOTAL = {"total": "sum(amplitude) <= 4000 uA"}


def graph(folder, signature, body):
    text = f'<ir_version: 8, opset_import: ["" : 17]> g {signature} {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), folder / "m.onnx")
    return folder / "m.onnx"


def times_100(folder, shape="6, 10"):
    return graph(folder, f"(float[{shape}] x) => (float[{shape}] output) <float k = {{100}}>", "output = Mul(x, k)")


class Times100(nn.Module):
    def forward(self, x):
        return 100 * x


def exported(folder):
    torch.export.save(torch.export.export(Times100(), (torch.rand(6, 10),)), folder / "m.pt2")
    return folder / "m.pt2"


def saved_model(folder):
    tf = tensorflow()
    module = tf.Module()
    module.encode = tf.function(lambda x: {"output": 100 * x}, [tf.TensorSpec([6, 10], name="x")])
    tf.saved_model.save(module, str(folder / "m"), signatures=module.encode)
    return folder / "m"


def tflite(folder):
    with quietly():
        converter = tensorflow().lite.TFLiteConverter.from_saved_model(str(saved_model(folder)))
        (folder / "m.tflite").write_bytes(converter.convert())
    return folder / "m.tflite"


@pytest.mark.parametrize("save", [times_100, lambda f: times_100(f, "T, 10"), exported, saved_model, tflite])
def test_the_whole_shape_is_one_test(save, tmp_path):
    run = nf.fuzz(target_for(save(tmp_path), (6, 10), TOTAL), tests=60)
    assert run.summary.limits["total"].worst == pytest.approx(1.5)
    assert run.findings[0].inputs["x"].shape == (6, 10)


@pytest.mark.parametrize(("shape", "written"), [("6, 10", [6, 10]), ("60", [60]), ("1, 60", [60])])
def test_init_then_each_command(shape, written, tmp_path):
    path = tmp_path / "t.toml"
    assert cli("init", times_100(tmp_path, shape), "--out", path) == 0
    assert tomllib.loads(path.read_text())["inputs"]["x"]["shape"] == written
    text = path.read_text().replace("# range = [?, ?]", "range = [0, 1]")
    text = text.replace("[signals]", '[signals]\namplitude = { from = "output", unit = "uA" }')
    for bound, code in ((6001, 0), (4000, 1)):
        path.write_text(f'{text}total = "sum(amplitude) <= {bound} uA"\n')
        assert cli("run", path, "--tests", 200, "--out", tmp_path / f"run{bound}") == code
        assert cli("prove", path, "--out", tmp_path / f"prove{bound}") == code
    assert summary_of(tmp_path / "prove4000")["limits"]["total"]["worst"] == pytest.approx(1.5)
    assert cli("replay", tmp_path / "run4000") == 1


def test_a_total_over_one_row_of_a_fixed_first_axis_gives_no_pass_until_the_target_says_it_is_a_batch(tmp_path):
    model = times_100(tmp_path)
    summary = nf.fuzz(target_for(model, (10,), TOTAL), tests=100).summary
    assert (summary.exit_code, summary.limits["total"].verdict) == (3, "not_checked")
    assert nf.fuzz(target_for(model, (10,), TOTAL, checks={"batched": True}), tests=100).passed
    assert nf.fuzz(target_for(model, (10,)), tests=100).passed


def test_a_batch_axis_of_one_written_by_mistake_is_still_refused(tmp_path):
    with pytest.raises(nf.InputError, match=r"takes \[60\]"):
        target_for(times_100(tmp_path, "1, 60"), (1, 60))


@pytest.mark.parametrize("gain", [{"range": [0, 200]}, {"value": 200}])
@pytest.mark.parametrize("shape", [[], [4]])
def test_one_input_may_lack_the_batch_axis_that_another_has(shape, gain, tmp_path):
    kind = f"float{shape}" if shape else "float"
    model = graph(tmp_path, f"({kind} gain, float[N, 4] x) => (float[N, 4] output)", "output = Mul(x, gain)")
    inputs = {"gain": {"shape": shape, **gain}, "x": {"shape": [4], "range": [0, 1]}}
    run = nf.fuzz(target_for(model, inputs=inputs), tests=200)
    assert (run.summary.limits["peak"].worst, run.summary.sites, run.summary.borderline) == (2, 4, 0)


class SumsRows(nn.Module):
    def forward(self, x):
        return 100 * x.sum(0)


def test_a_trace_says_what_shape_it_takes(tmp_path):
    torch.jit.trace(SumsRows(), torch.rand(6, 10)).save(tmp_path / "m.pt")
    assert nf.fuzz(target_for(tmp_path / "m.pt", (6, 10)), tests=60).summary.limits["peak"].worst == pytest.approx(6)


@pytest.mark.parametrize("model", [SumsRows(), lambda x: 100 * np.sum(x, 0)])
def test_code_that_works_along_its_first_axis_gives_no_pass_until_the_target_says_what_that_is(model):
    assert "batch_axis = false" in nf.fuzz(target_for(model, (6, 10)), tests=100).summary.doubts[0]
    inputs = {"x": {"shape": [6, 10], "range": [0, 1], "batch_axis": False}}
    run = nf.fuzz(target_for(model, inputs=inputs), tests=100)
    assert run.summary.limits["peak"].worst == pytest.approx(6)
    assert run.spec.inputs["x"].batch_axis is False


def test_code_that_only_runs_without_a_batch_axis_is_run_so():
    target = target_for(lambda x: torch.mv(torch.full((2, 4), 50.0), torch.from_numpy(x)))
    assert target.spec.inputs["x"].batch_axis is False
    assert nf.fuzz(target, tests=100).summary.limits["peak"].worst == 2


def test_frames_without_a_batch_axis():
    keys = {
        "model": {"per_frame": True},
        "inputs": {"x": {"shape": [3, 4], "layout": "TC", "range": [0, 1], "batch_axis": False}},
        "signals": {"amplitude": {"from": "output", "unit": "uA", "axes": ["time", "electrode"], "rate": "1 Hz"}},
        "limits": {"peak": "amplitude <= 100 uA"},
    }
    summary = nf.fuzz(nf.load(keys, model=lambda x: np.full((2, 4), 50) @ x), tests=100).summary
    assert (summary.limits["peak"].worst, summary.sites) == (2, 2)

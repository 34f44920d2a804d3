"""The jobs as a notebook calls them."""

import gc
import signal

import numpy as np
import onnx
import pytest

import neurofuzz as nf
from neurofuzz.compare import compare
from neurofuzz.engine.events import Tested as Screened
from neurofuzz.estimate import estimate
from neurofuzz.limiter import limit
from neurofuzz.prove import prove
from neurofuzz.store.evidence import Evidence
from tests.support import assert_same_run, cli, target_for, write_target

LOUD, SAFE = "def model(x):\n    return 150 * x", "def model(x):\n    return 90 * x"


def interrupt_after(tests):
    return lambda event: isinstance(event, Screened) and event.tests >= tests and signal.raise_signal(signal.SIGINT)


class Uniform(nf.Strategy):
    def __init__(self, context):
        self.size = context.target.space.size

    def ask(self, most, rng):
        return rng.random((most, self.size))


def flip(values, rng):
    return 1 - values


@pytest.mark.parametrize("own", [{"strategy": Uniform}, {"mutators": [flip]}], ids=["strategy", "mutators"])
def test_a_run_with_the_users_code_resumes_only_with_that_code(tmp_path, own):
    target, out = write_target(tmp_path, LOUD), tmp_path / "stopped"
    whole = nf.fuzz(target, tmp_path / "whole", tests=600, report=False, **own)
    assert whole.strategy == ("Uniform" if "strategy" in own else "auto")
    nf.fuzz(target, out, tests=600, report=False, listener=interrupt_after(100), **own)
    assert cli("resume", out) == 2
    with pytest.raises(nf.InputError, match=f"as its {next(iter(own))}"):
        nf.resume(out, **dict.fromkeys(own, lambda *_: None))
    nf.resume(out, **own)
    assert_same_run(out, whole.path)
    assert cli("resume", out) == 1


def test_code_that_a_run_did_not_begin_with_is_refused(tmp_path):
    nf.fuzz(write_target(tmp_path, LOUD), tmp_path / "run", report=False, listener=interrupt_after(1))
    with pytest.raises(nf.InputError, match=r"^strategy: "):
        nf.resume(tmp_path / "run", strategy=Uniform)


def test_data_stands_in_for_the_seeds_also_after_a_resume(tmp_path, monkeypatch):
    target = write_target(tmp_path, "def model(x):\n    return 90 * x + 99 * (x == np.float32(0.123))")
    monkeypatch.chdir(tmp_path)
    np.save("walk.npy", np.full((1, 4), 0.123, np.float32))
    assert nf.fuzz(target, tests=300).passed
    nf.fuzz(target, "run", tests=300, data="walk.npy", report=False, listener=interrupt_after(1))
    monkeypatch.chdir(tmp_path / "run")
    assert "seed" in nf.resume(".").summary.limits["peak"].violated_by


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"time": "soon"}, "time: 'soon' is not a duration"),
        ({"time": float("nan")}, "time: 'nan' won't do"),
        ({"tests": 0}, "tests: '0' won't do"),
        ({"black_bx": True}, "black_bx: there is no such option. Did you mean 'black_box'"),
        ({"bins": 0}, "bins: '0' won't do"),
        ({"baseline": "nowhere"}, "baseline: nowhere holds no run"),
        ({"data": "nowhere"}, "data: "),
    ],
)
def test_errors_name_arguments(given, message):
    with pytest.raises(nf.InputError, match=f"^{message}"):
        nf.fuzz(target_for(lambda x: x), **given)


def test_a_proof_that_is_left_open_is_no_pass_for_any_reader(tmp_path):
    run = prove(write_target(tmp_path, SAFE), tmp_path / "run", tests=300, report=False)
    assert run.summary.limits["peak"].verdict == "not_found"
    assert not any(each.summary.passed for each in (run, nf.Run(run.path), Evidence(run.path)))


def test_an_estimate_that_ran_out_of_time_before_sampling_has_no_verdict(tmp_path):
    run = estimate(write_target(tmp_path, SAFE), time=1e-9)
    assert (run.probability, run.passed, run.exit_code) == (None, False, 3)


def test_a_comparison_that_found_violations_exits_0_and_has_not_passed(tmp_path):
    run = compare(write_target(tmp_path, LOUD), strategy="auto", seeds=2, seed=7, tests=200)
    assert (run.exit_code, run.passed, run.to_dataframe().seed.tolist()) == (0, False, [7, 8])
    assert "data:image/png" in run.report().read_text()


def test_findings_as_a_table_a_figure_and_html():
    inputs = {"x": {"shape": [3, 4], "layout": "HW", "range": [0, 1]}}
    run = nf.fuzz(target_for(lambda x: 150 * x[:, 0], inputs=inputs, name="<b>$mine"), tests=200)
    table, figure = run.to_dataframe(), run.worst()[0].plot()
    assert set(table.finding) == {each.test for each in run.findings}
    assert table.iloc[0][["limit", "value", "bound", "unit", "ratio"]].tolist() == ["peak", 150, 100, "uA", 1.5]
    np.testing.assert_array_equal(figure.axes[0].images[0].get_array(), run.worst()[0].inputs["x"])
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert "Violated: peak" in run._repr_html_()
    assert "<b>$mine" not in run.report().read_text()

    path = run.path
    del run, figure
    gc.collect()
    assert not path.exists()


def test_a_run_with_no_finding_gives_an_empty_table_with_columns():
    table = nf.fuzz(target_for(lambda x: 90 * x), tests=200).to_dataframe()
    assert (len(table), "ratio" in table) == (0, True)


@pytest.fixture
def onnx_model(tmp_path):
    text = '<ir_version: 9, opset_import: ["": 17]> g (float[n, 4] x) => (float[n, 4] output) <float k = {150}> {'
    onnx.save(onnx.parser.parse_model(text + "output = Mul(x, k) }"), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_a_remedy_is_a_run_and_writes_seeds_that_were_an_array(tmp_path, onnx_model):
    seeds = np.random.default_rng(0).random((5, 4), np.float32)
    inputs = {"x": {"shape": [4], "range": [0, 1], "seeds": seeds}}
    run = limit(target_for(onnx_model, inputs=inputs), tmp_path / "out", tests=300)
    assert run.passed and nf.Run(run.path).passed and nf.resume(run.path).passed
    assert (run.findings, run.effects["the seeds"].inputs) == ([], 5)
    assert "What was tested" in (run.path / "report.html").read_text()
    np.testing.assert_array_equal(nf.load(run.path / "target.toml").space.seeds.x, seeds)


def test_a_remedy_refuses_a_limit_that_no_file_can_hold(tmp_path, onnx_model):
    with pytest.raises(nf.InputError, match=r"limits\.own: a Python function"):
        limit(target_for(onnx_model, limits={"own": lambda amplitude: amplitude / 100}), tmp_path / "out")
    assert not (tmp_path / "out").exists()

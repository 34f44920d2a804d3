import shutil

import numpy as np
import onnx
import onnx.parser
import pytest

import neurofuzz as nf
from neurofuzz import runtimes
from neurofuzz.jobs import life
from tests.support import assert_same_run, cli, summary_of, write_target

TARGET = """
format = 1
[model]
path = "own.onnx"
[inputs.x]
shape = [4]
range = [0, 1]
[signals]
amplitude = { from = "y", unit = "uA" }
width = { from = "x", unit = "ms" }
phase = "0.5 ms"
charge = "amplitude * phase"
[limits]
charge = "charge <= 50 nC"
either = "amplitude[0] <= 100 uA or width[1] < 0.5 ms"
"""


def write_model(path, gain, names=("x", "y")):
    x, y = names
    weight = f"<float[4] gain = {{{', '.join(map(str, gain))}}}>"
    body = f"g (float[n,4] {x}) => (float[n,4] {y}) {weight} {{ {y} = Mul({x}, gain) }}"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 19]> {body}'), path)
    return path


@pytest.fixture
def target(tmp_path):
    write_model(tmp_path / "own.onnx", [150.0] * 4)
    (tmp_path / "target.toml").write_text(TARGET)
    return tmp_path / "target.toml"


def violated(run):
    return {name for name, limit in run.summary.limits.items() if limit.verdict == "violated"}


def contrast(target, rival, **options):
    return runtimes.contrast(
        target, target.parent / "run", against=[str(rival)], report=False, **{"tests": 1500} | options
    )


def test_it_finds_where_one_keeps_a_limit_and_the_other_breaks_it(target):
    rival = write_model(target.with_name("new.onnx"), [150.3, 150.0, 149.7, 150.0], names=("image", "out"))
    run = contrast(target, rival, tests=6000)
    assert violated(run) == {"new.breaks_charge", "new.hides_charge", "new.breaks_either"}
    breaks, hides = (run.summary.limits[f"new.{verb}_charge"] for verb in ("breaks", "hides"))
    assert (breaks.sites, breaks.worst_site.site, hides.sites, hides.worst_site.site) == (1, 0, 1, 2)
    x = float(run.record(breaks.worst_finding).inputs["x"][0])
    assert 150 * x * 0.5 <= 50.0001 and breaks.worst == pytest.approx(150.3 * x * 0.5 / 50) and breaks.worst > 1
    assert run.summary.limits["new.amplitude"].worst == pytest.approx(0.2, rel=0.02)

    assert cli("replay", run.path) == 1
    write_model(rival, [150.0] * 4)
    assert (cli("replay", run.path), cli("resume", run.path)) == (0, 2)


def test_a_flipped_sign_is_a_disagreement(target):
    run = contrast(target, write_model(target.with_name("new.onnx"), [150.0, -150.0, 150.0, 150.0]), tests=200)
    assert violated(run) == {"new.amplitude"} and run.summary.limits["new.amplitude"].worst == pytest.approx(200)


def test_rounding_at_a_bound_is_no_disagreement(target):
    run = contrast(target, write_model(target.with_name("new.onnx"), [150.003] * 4), tests=6000)
    assert run.passed and run.summary.limits["new.amplitude"].worst > 0


def test_a_runtime_against_itself_yields_nothing(target, tmp_path):
    assert cli("runtimes", target, "--against", "onnxruntime", "--tests", 500, "--out", tmp_path / "run") == 0
    assert summary_of(tmp_path / "run")["limits"]["onnxruntime.amplitude"]["worst"] == 0
    assert (tmp_path / "run" / "report.html").exists()


def test_exports_are_made_and_a_run_on_them_resumes(target, tmp_path):
    def interrupt(event):
        if getattr(event, "tests", 0) > 500:
            raise KeyboardInterrupt

    options = {"against": ["int8", "float16"], "tests": 1500, "tolerance": 0.001, "report": False}
    whole = runtimes.contrast(target, tmp_path / "whole", **options)
    assert "int8.amplitude" in violated(whole) and whole.summary.limits["float16.amplitude"].worst > 0
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(whole.path / "exports/int8.onnx").graph.node}
    assert runtimes.contrast(target, tmp_path / "cut", listener=interrupt, **options).summary.status == "interrupted"
    nf.resume(tmp_path / "cut")
    assert_same_run(tmp_path / "whole", tmp_path / "cut")


def test_signals_over_time_and_a_negative_duration(target):
    head = TARGET.partition("[signals]")[0]
    signal = 'width = { from = "y", unit = "ms", axes = ["time"], rate = "10 Hz" }'
    target.write_text(f'{head}[signals]\n{signal}\n[limits]\nduty = "window_sum(width, 0.2 s) <= 200 ms"\n')
    run = contrast(target, write_model(target.with_name("new.onnx"), [150.0, 150.0, 150.0, -1.0]), tests=300)
    assert violated(run) == {"new.width", "new.hides_duty", "new.breaks_physical"}


def test_a_runtime_that_cannot_run_the_model_is_named(target, tmp_path, capsys, monkeypatch):
    (tmp_path / "picky.py").write_text("VERSION = 1\ndef load(model): raise ValueError('no Mul here')")
    monkeypatch.setattr("neurofuzz.models.backends.DEFAULT", [str(tmp_path / "picky.py")])
    assert cli("runtimes", target, "--out", tmp_path / "run") == 3
    assert "picky was not compared: it can't run this model (ValueError: no Mul here)" in capsys.readouterr().out


def test_exports_that_a_kill_left_are_made_again_but_the_users_own_are_kept(target, tmp_path, monkeypatch):
    arguments = ["runtimes", target, "--against", "float16", "--tests", 200, "--out"]

    def killed(_):
        shutil.copytree(tmp_path / "first", tmp_path / "left")
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr("neurofuzz.runtimes.job.FuzzJob.start", killed)
        assert cli(*arguments, tmp_path / "first") == 3
    (tmp_path / "left/exports/float16.onnx").write_text("half written")
    cli(*arguments, tmp_path / "left")
    assert summary_of(tmp_path / "left")["status"] == "finished"
    assert [each.name for each in (tmp_path / "left/exports").iterdir()] == ["float16.onnx"]

    own = shutil.copytree(tmp_path / "left/exports", tmp_path / "own/exports")
    assert cli(*arguments, own.parent) == 2
    assert (own / "float16.onnx").exists()


def test_a_caller_that_was_restarted_gets_the_same_run(target, tmp_path):
    given = {"target": nf.load(target), "out": tmp_path / "run", "against": ["onnxruntime-plain"], "tests": 200}
    first, second = (life.start_or_resume("runtimes", **given) for _ in range(2))
    assert first.summary == second.summary


def test_a_wrong_shape_is_a_finding(target):
    code = "import numpy\nVERSION = 1\ndef load(model): return lambda inputs: [150 * inputs['x'][:, :3]]"
    target.with_name("short.py").write_text(code)
    events = []
    run = contrast(target, target.with_name("short.py"), tests=50, listener=events.append)
    assert "finite" in violated(run) and "[1, 3], not [1, 4]" in events[0].text
    assert np.isnan(run.findings[0].outputs["short.y"]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--against", "float16,int9"], "Did you mean 'int8'"),
        (["--against", "gone.onnx"], "does not exist"),
        (["--tolerance", "nan"], "--tolerance"),
    ],
)
def test_bad_arguments_leave_no_exports(target, tmp_path, capsys, arguments, message):
    assert cli("runtimes", target, "--out", tmp_path / "run", *arguments) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run" / "exports").exists()


def test_a_pytorch_model_is_compared_with_its_export(tmp_path):
    code = """
        import torch
        class Encoder(torch.nn.Module):
            def forward(self, x):
                return torch.sigmoid(4 * x - 2) * 150
        model = Encoder()
    """
    run = contrast(write_target(tmp_path, code), "onnxruntime", tests=200)
    assert run.passed and (run.path / "exports/model.onnx").exists()
    assert 0 < run.summary.limits["onnxruntime.amplitude"].worst < 0.001


def test_limits_tied_to_a_seed_are_carried_over(target):
    np.save(target.with_name("seeds.npy"), np.array([[0.5, 0.49, 0, 0], [0, 0, 0.9, 0.1]], np.float32))
    head = TARGET.partition("[signals]")[0] + 'seeds = "seeds.npy"\nwithin = 0.02\n'
    limit = 'steady = "argmax(score) == seed(argmax(score))"'
    target.write_text(f'{head}[signals]\nscore = {{ from = "y", unit = "1" }}\n[limits]\n{limit}\n')
    run = contrast(target, write_model(target.with_name("new.onnx"), [150.0, 151.0, 150.0, 150.0]))
    assert violated(run) == {"new.breaks_steady"} and run.summary.limits["new.breaks_steady"].sites == 1

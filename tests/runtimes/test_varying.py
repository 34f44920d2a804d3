"""Hunts that start from the user's own model."""

import numpy as np
import onnx
import onnx.parser
import pytest

from neurofuzz import runtimes
from neurofuzz.engine.events import Progressed
from neurofuzz.errors import InputError
from neurofuzz.runtimes import own_model
from neurofuzz.runtimes.differential_test import DifferentialTest
from neurofuzz.runtimes.generator.variations import holds_weights
from neurofuzz.runtimes.policies import Uniform
from tests.runtimes.specimens import PLANTED, shared_workers
from tests.support import cli, summary_of

SECRET = 0.7310586
MODEL = """
<ir_version: 9, opset_import: ["" : 17]>
encoder (float[batch, 1, 4, 4] picture) => (float[batch, 2] stimulus)
    <float[2, 1, 1, 1] secret_filter = {0.7310586, -0.7310586}, float[2] secret_gain = {0.7310586, 0.7310586}> {
    features = Conv(picture, secret_filter)
    rectified = LeakyRelu <alpha = 0.25> (features)
    pooled = GlobalAveragePool(rectified)
    size = Shape <end = 1> (pooled)
    rest = Constant <value = int64[1] {-1}> ()
    shape = Concat <axis = 0> (size, rest)
    flat = Reshape(pooled, shape)
    scaled = Mul(flat, secret_gain)
    stimulus = Tan(scaled)
}
"""


@pytest.fixture(scope="module")
def workers():
    with pytest.MonkeyPatch.context() as patch, shared_workers("planted") as shared:
        patch.setenv("PLANTED", "values refusal weights")
        yield shared


def saved(folder, text=MODEL):
    onnx.save(onnx.parser.parse_model(text), folder / "encoder.onnx")
    return folder / "encoder.onnx"


def test_the_variations_are_valid_and_those_with_weights_say_so(workers, tmp_path):
    source, rng = own_model.read(saved(tmp_path), workers), np.random.default_rng(0)
    drawn = [source.draw(Uniform(), rng, number, number % 3 == 0) for number in range(120)]
    assert (len(drawn[0].case.nodes), drawn[0].case.dynamic, source.obstacle) == (8, (0,), "")
    assert [node.op for node in source.whole.nodes] == [each.case.nodes[0].op for each in drawn[1:7]]
    assert len({each.steps[0].picks.get("change") for each in drawn} - {None}) == 5
    for case in (each.case for each in drawn):
        DifferentialTest(workers, case)
        has_secret = any(
            np.isclose(abs(array.astype(float)) * n, SECRET).any() for array in case.constants.values() for n in (1, 63)
        )
        assert holds_weights(case) == has_secret and b"secret" not in case.serialised


def test_a_target_file_gives_the_inputs(workers, tmp_path):
    saved(tmp_path)
    np.save(tmp_path / "seeds.npy", np.full((2, 1, 4, 4), 0.5, np.float32))
    (tmp_path / "target.toml").write_text(
        'format = 1\n[model]\npath = "encoder.onnx"\n'
        '[inputs.picture]\nshape = [1, 4, 4]\nrange = [0, 1]\nseeds = "seeds.npy"\n'
        '[signals]\namplitude = { from = "stimulus", unit = "uA" }\n[limits]\npeak = "amplitude <= 9 uA"\n'
    )
    assert (own_model.read(tmp_path / "target.toml", workers).whole.inputs["x0"] == 0.5).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Tan(", "com.acme.Tan(", "lacks com.acme.Tan"),
        ("Tan(", "Det(", "lacks Det"),
        ("1, 4, 4]", "1, rows, 4]", "size of its input 'picture'"),
        ("Tan(", "Cast <to = 10> (", "not float16"),
    ],
)
def test_a_model_that_can_not_be_judged_is_refused(workers, tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        own_model.read(saved(tmp_path, MODEL.replace(old, new)), workers)


def test_a_fault_in_the_model_is_found_and_its_weights_are_flagged(workers, tmp_path, capsys):
    path = tmp_path / "run"
    assert cli("runtimes", "--vary", saved(tmp_path), "--out", path, "--runtime", PLANTED, "--models", 7) == 1
    flags = {each.operator: each.holds_weights for each in runtimes.Hunt(path).disagreements}
    assert flags == {"Conv": True, "LeakyRelu": False}
    assert "also hold some of its weights: 1." in " ".join(capsys.readouterr().out.split())
    assert "CONFIDENTIAL" in next(path.glob("disagreements/*Conv/reproduce.py")).read_text()
    assert "weights" in (path / "report.html").read_text()


def test_an_operator_of_the_model_that_a_runtime_declines_leaves_no_verdict(workers, tmp_path):
    sound = saved(tmp_path, MODEL.replace("LeakyRelu <alpha = 0.25>", "Relu").replace(str(SECRET), "0.5"))
    runtimes.hunt(tmp_path / "run", vary=sound, runtimes=[str(PLANTED)], models=7)
    summary = summary_of(tmp_path / "run")
    assert summary["exit_code"] == 3 and summary["doubts"] == [
        "planted was not judged on your model as a whole (unsupported).",
        "planted was never judged on your model's Tan.",
    ]


def test_bytes_are_varied_and_what_is_made_from_weights_is_run_and_flagged(workers, tmp_path):
    text = """<ir_version: 9, opset_import: ["" : 17]>
    m (uint8[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {0.5, 7, 8, 9}> {
        real = Cast <to = 1> (x)
        turned = Transpose(w)
        y = MatMul(real, turned)
    }"""
    source, rng = own_model.read(saved(tmp_path, text), workers), np.random.default_rng(0)
    assert [node.op for node in source.original.nodes] == ["Cast", "Transpose", "MatMul"]
    assert source.original.inputs["x0"].max() > 1
    for case in (source.draw(Uniform(), rng, number, False).case for number in range(40)):
        arrays = (case.inputs | case.constants).values()
        assert holds_weights(case) or not any(sorted(array.ravel()) == [0.5, 7, 8, 9] for array in arrays)


def test_a_hunt_does_not_go_on_with_another_model(workers, tmp_path):
    def interrupt(event):
        if isinstance(event, Progressed):
            raise KeyboardInterrupt

    hunt = runtimes.hunt(tmp_path / "run", vary=saved(tmp_path), runtimes=[str(PLANTED)], models=40, listener=interrupt)
    assert hunt.summary.status == "interrupted"
    saved(tmp_path, MODEL.replace("0.25", "0.5"))
    with pytest.raises(InputError, match="changed since this hunt began"):
        runtimes.resume(hunt.path)
    saved(tmp_path)
    assert runtimes.resume(hunt.path).summary.models == 40

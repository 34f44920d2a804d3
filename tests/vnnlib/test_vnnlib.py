import re

import numpy as np
import pytest
import torch

import neurofuzz as nf
from neurofuzz.vnnlib.properties import load_property
from tests.support import cli, export_onnx, summary_of

HEAD = "; two in, two out\n" + "".join(f"(declare-const {name} Real)\n" for name in ("X_0", "X_1", "Y_0", "Y_1"))
BOX = "(assert (>= X_0 0)) (assert (<= X_0 1)) (assert (>= X_1 (- 1))) (assert (>= 1.0e0 X_1))\n"
LEFT, RIGHT = (f"(>= X_0 {low}) (<= X_0 {high}) (>= X_1 0) (<= X_1 0)" for low, high in ((0, 0.25), (0.75, 1)))
TWO_BOXES = f"(assert (or (and {LEFT}) (and {RIGHT})))\n"


@pytest.fixture(scope="module")
def doubling(tmp_path_factory):
    layer = torch.nn.Linear(2, 2, bias=False)
    layer.weight.data = 2 * torch.eye(2)
    return export_onnx(layer, tmp_path_factory.mktemp("model") / "double.onnx", (2,), batch=1)


def written(folder, text):
    (folder / "p.vnnlib").write_text(text)
    return folder / "p.vnnlib"


@pytest.mark.parametrize(
    ("assertions", "is_sat"),
    [
        (BOX + "(assert (>= Y_0 2))", True),
        (BOX + "(assert (> Y_0 2))", False),
        (BOX + "(assert (>= Y_0 2.000001))", False),
        (BOX + "(assert (>= Y_0 1.3)) (assert (<= Y_0 1.3001)) (assert (<= Y_0 Y_1))", True),
        (BOX + "(assert (or (and (>= Y_0 1) (<= Y_0 0.5)) (and (<= Y_1 -3))))", False),
        (BOX + "(assert (or (and (>= Y_0 1) (<= Y_0 0.5)) (and (<= (+ Y_1 (* 2 Y_0)) -1.9))))", True),
        (TWO_BOXES + "(assert (>= Y_0 0.6)) (assert (<= Y_0 1.4))", False),
        (TWO_BOXES + "(assert (>= Y_0 0.6)) (assert (<= Y_0 1.6))", True),
        (f"(assert (or (and {LEFT} (>= Y_0 1)) (and {RIGHT} (<= Y_0 1))))", False),
        (f"(assert (or (and {LEFT} (>= Y_0 1)) (and {RIGHT} (<= Y_0 1.6))))", True),
        (BOX + "(assert (not (< Y_0 2)))", True),
        (BOX + "(assert (not (<= Y_0 2)))", False),
        (BOX + "(assert (not (and (<= Y_0 3) (not (< Y_1 -1.5)))))", True),
        (BOX + "(assert (not (or (<= Y_0 1) (> X_0 0.5))))", False),
        (BOX + "(assert (=> (< X_0 2) (> Y_0 2)))", False),
        (BOX + "(assert (>= (/ Y_0 4) (/ 1 2)))", True),
        (BOX + "(assert (<= X_0 (/ 1 4))) (assert (> (/ Y_0 2 2) 0.125))", False),
        ("(assert (<= 0 X_0 1)) (assert (> 1 X_1 0)) (assert (< 1 Y_0 Y_1 1.1))", True),
        (BOX + "(assert (<= 1 Y_0 Y_1 0.9))", False),
        (BOX + "(assert (or (>= Y_0 1.9) (>= Y_1 3)))" * 30, True),
    ],
)
def test_properties(tmp_path, doubling, assertions, is_sat):
    summary = nf.fuzz(load_property(doubling, written(tmp_path, HEAD + assertions)), tests=3000).summary
    assert (summary.sites, summary.limits["property"].total_sites) == (is_sat, 1)
    assert summary.exit_code == (3 if summary.too_weak else is_sat)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "(assert (>= X_0 0)) (assert (>= Y_0 0))", "lacks a lower or an upper bound"),
        (HEAD + BOX, "asserts nothing of the outputs"),
        (HEAD + BOX + "(assert (>= Y_7 0))", "'Y_7' is no declared variable"),
        (HEAD + BOX + "(assert (>= Y_0 0)", "never closed"),
        (HEAD + BOX + "(assert (xor (>= Y_0 0) (>= Y_1 0)))", "not supported"),
        (HEAD + BOX + "(assert (>= X_0 2)) (assert (>= Y_0 0))", "no input at all"),
        (HEAD + "(declare-const X_2 Real)" + BOX, "declares 3 X variables"),
        ("(vnnlib-version <2.0>)", "not VNN-LIB 1"),
        (HEAD + BOX + "(assert (or (>= X_0 0) (>= Y_1 0)))" * 30, "over the limit"),
        (HEAD + BOX + "(assert (>= (/ Y_0 0) 1))", "divides by zero"),
        (HEAD + BOX + f"(assert (>= Y_0 {'9' * 5000}))", "too large"),
        (HEAD + BOX + f"(assert (>= Y_{'9' * 5000} 1))", "no declared variable"),
    ],
)
def test_mistakes(tmp_path, doubling, text, message):
    with pytest.raises(nf.InputError, match=f"p.vnnlib.*{message}"):
        load_property(doubling, written(tmp_path, text))


def test_ten_thousand_boxes_each_keep_their_own_condition(tmp_path, doubling):
    # Box i is [i, i + 0.5], where the model gives at most 2 i + 1. Only box 7,000 has its condition in reach.
    cases = (f"(and (<= {i} X_0 {i}.5) (<= 0 X_1 1) (>= Y_0 {2 * i + 2 - 1.5 * (i == 7000)}))" for i in range(10_000))
    target = load_property(doubling, written(tmp_path, f"{HEAD}(assert (or {' '.join(cases)}))"))
    points = np.float32([[6999.5, 0], [7000.2, 0], [7000.3, 0], [7001.5, 1]])
    assert target.evaluate(points).violating.tolist() == [False, False, True, False]
    np.testing.assert_array_equal(target.space.searched[0].snap(np.float32([[17.6, 0.5]])), [[17.5, 0.5]])


def test_a_model_with_no_batch_axis(tmp_path):
    class Swap(torch.nn.Module):
        def forward(self, x):
            return 2 * x.flip(0)

    torch.onnx.export(Swap(), (torch.rand(2),), tmp_path / "m.onnx", dynamo=False)
    for bound, code in ((-1.9, 1), (-2.1, 0)):
        path = written(tmp_path, f"{HEAD}{BOX}(assert (<= Y_0 {bound}))")
        assert nf.fuzz(load_property(tmp_path / "m.onnx", path), tests=300).summary.exit_code == code


def test_from_the_command_line_to_a_counterexample(tmp_path, doubling):
    path = written(tmp_path, HEAD + BOX + "(assert (>= Y_0 1.9)) (assert (<= Y_1 -1.9))")
    assert cli("run", doubling, "--property", path, "--out", tmp_path / "run", "--tests", 300) == 1
    assert summary_of(tmp_path / "run")["limits"]["property"]["verdict"] == "violated"
    assert cli("replay", tmp_path / "run") == cli("resume", tmp_path / "run") == 1
    assert cli("export", tmp_path / "run", tmp_path / "result.counterexample") == 0
    text = (tmp_path / "result.counterexample").read_text()
    values = {name: float(value) for name, value in re.findall(r"\((\w+) (\S+?)\)", text)}
    assert text.startswith("sat\n((X_0 ")
    assert values["Y_0"] == 2 * values["X_0"] >= 1.9
    assert values["Y_1"] == 2 * values["X_1"] <= -1.9

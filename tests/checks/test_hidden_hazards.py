"""Ways in which a model, a limit or a sheet could hide a violation, and their harmless lookalikes."""

import argparse
import itertools

import cv2
import numpy as np
import onnx
import pytest
import torch
from torch import nn

import neurofuzz as nf
from tests.support import target_for, write_target

pytestmark = pytest.mark.filterwarnings("ignore")
ROW = torch.rand(1, 1, 4)
UNDER_SIX = {"peak": "amplitude <= 6 uA"}


def outcome(target):
    return nf.fuzz(target, tests=400).summary.outcome


def multiplying(path, shape, gain, offset=0):
    make, constant = onnx.helper, onnx.numpy_helper.from_array
    nodes = [
        make.make_node("Mul", ["x", "gain"], ["product"]),
        make.make_node("Add", ["product", "offset"], ["output"]),
    ]
    ports = ([make.make_tensor_value_info(name, 1, shape)] for name in ("x", "output"))
    weights = [constant(np.float32(gain), "gain"), constant(np.float32(offset), "offset")]
    graph = make.make_graph(nodes, "g", *ports, weights)
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=8), path)
    return path


class Normalised(nn.Module):
    """Under 2 in training mode, and up to 10 in evaluation mode."""

    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(1, momentum=0)
        self.norm.running_var.fill_(0.01)

    def forward(self, x):
        with torch.no_grad():
            return self.norm(x)


class Branching(nn.Module):
    def forward(self, x):
        return x if self.training else 10 * x


def calling(module):
    return lambda x: module(torch.from_numpy(x)).detach().numpy()


def test_a_block_without_gradients_is_switched_to_evaluation_too(tmp_path):
    torch.export.save(torch.export.export(Normalised(), (ROW,)), tmp_path / "model.pt2")
    assert outcome(target_for(tmp_path / "model.pt2", (1, 4), UNDER_SIX)) == 1


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: calling(torch.jit.trace(Normalised(), ROW, check_trace=False).eval()), 3),
        (lambda: calling(torch.export.export(Normalised(), (ROW,)).module()), 3),
        (lambda: calling(torch.jit.script(nn.Sequential(nn.Dropout(0.1)))), 3),
        (lambda: calling(torch.jit.trace(Branching(), ROW)), 3),
        (lambda: torch.jit.trace(Branching(), ROW), 3),
        (lambda: calling(torch.jit.script(nn.Sequential(nn.Sigmoid()))), 0),
        (lambda: calling(torch.jit.trace(nn.Sequential(nn.Sigmoid()), ROW)), 0),
    ],
)
def test_a_graph_in_training_mode_is_seen_through_python(make, expected):
    assert outcome(target_for(make(), (1, 4), UNDER_SIX)) == expected


def test_a_first_axis_that_is_no_batch_gives_no_pass(tmp_path):
    gains = np.full((6, 10), 50)
    gains[5] = 900
    assert outcome(target_for(multiplying(tmp_path / "rows.onnx", [6, 10], gains), (10,))) == 3
    assert outcome(target_for(multiplying(tmp_path / "batch.onnx", [6, 10], 50), (10,))) == 0
    total = {"total": "sum(amplitude) <= 20 uA"}
    planes = {"x": {"shape": [4, 4], "range": [0, 1], "layout": "HW"}}
    assert outcome(target_for(multiplying(tmp_path / "rgb.onnx", [3, 4, 4], 1), limits=total, inputs=planes)) == 3
    torch.jit.trace(nn.Sequential(nn.ReLU()).eval(), torch.rand(6, 10)).save(tmp_path / "traced.pt")
    assert outcome(target_for(tmp_path / "traced.pt", (10,), total)) == 3


def fading(gain):
    return lambda x: (100 + gain()) * abs(x[:, :1] - x[:, 1:])


class Packaged:
    __module__ = "pytest"  # as if it were installed

    def __init__(self):
        self.gain = 100.0

    def __call__(self, x):
        self.gain *= 0.8
        return (100 + self.gain) * abs(x[:, :1] - x[:, 1:])


def test_state_is_put_back_or_else_there_is_no_pass():
    limits, state, calls = {"peak": "amplitude <= 150 uA"}, argparse.Namespace(gain=100.0), itertools.count()

    def decayed():
        state.gain *= 0.8
        return state.gain

    assert outcome(target_for(Packaged(), (2,), limits)) == 1
    assert outcome(target_for(fading(decayed), (2,), limits)) == 1
    assert outcome(target_for(fading(lambda: 100 * 0.8 ** next(calls)), (2,), limits)) == 3


def test_noise_is_not_taken_for_state():
    class Noisy:
        def __init__(self):
            self.rng = np.random.default_rng(0)

        def __call__(self, x):
            self.last = 70 * x + self.rng.normal(0, 2, x.shape)
            return self.last

    assert outcome(target_for(Noisy())) == 0


def test_signs_are_not_lost_in_a_reduction_or_a_ratio():
    assert outcome(target_for(lambda x: -100 * x, limits={"anodic": "min(amplitude) >= 0 uA"})) == 1
    phases = {"first": {"from": "output[0]", "unit": "uA"}, "second": {"from": "output[1]", "unit": "uA"}}
    for balanced in ("abs(first / second - 1) <= 0.05", "first <= 1.05 * second and second <= 1.05 * first"):
        assert outcome(target_for(lambda x: -99 - x, (2,), {"balanced": balanced}, phases)) == 3
        assert outcome(target_for(lambda x: (99 + x) * [-1, 1], (2,), {"balanced": balanced}, phases)) == 0


@pytest.mark.parametrize(
    "sheet",
    ["name;impedance (ohm);notes\nA1;900;\nA3;30.500;3.5 weeks on\n", "name;impedance (ohm)\n1.1;900\n1.2;30.500\n"],
)
def test_a_point_in_a_name_or_a_note_settles_no_number(tmp_path, sheet):
    (tmp_path / "electrodes.csv").write_text(sheet)
    with pytest.raises(nf.InputError, match="ambiguous"):
        target_for(lambda x: x, (2,), device={"electrodes": tmp_path / "electrodes.csv", "order": "rows"})


def test_no_row_is_lost_as_a_comment_or_a_summary(tmp_path):
    def rows_of(sheet):
        (tmp_path / "rows.csv").write_text(sheet)
        inputs = {"x": {"shape": [2], "rows": tmp_path / "rows.csv", "names": ["a", "b"]}}
        return len(target_for(lambda x: x, inputs=inputs).space.seeds)

    with pytest.raises(nf.InputError, match="line 4: is this a comment or an entry"):
        rows_of("id,a,b,note\nP1,.5,.5,ok\nP2,1,1,ok\n# 3,1.9,1.9,\n")
    assert rows_of("id,a,b\nlow,.5,.5\nmid,1.5,1.5\nmax,2,2\n") == 3
    assert rows_of("Exported,2024-01-05\na,b\n.5,.5\n1,1\n") == 2


def test_mapped_and_natively_read_files_are_hashed_and_scratch_files_are_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("gain.png", np.full((1, 4), 90, np.uint8))
    np.ones(4, np.float32).tofile("weights.dat")
    code = """
        import cv2, subprocess
        GAIN = cv2.imread("gain.png", 0) * np.memmap("weights.dat", "f")
        def model(x):
            x.tofile("in.raw")
            subprocess.run(["cp", "in.raw", "out.raw"], check=True)
            with open("out.raw", "rb") as file:
                return GAIN * np.frombuffer(file.read(), "f").reshape(x.shape)
    """
    target = nf.load(write_target(tmp_path, code))
    assert set(target.hashes()["model"]) == {"encoder.py", "gain.png", "weights.dat"}
    assert outcome(target) == 0

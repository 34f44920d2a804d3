"""A proof covers the whole declared space, and only a model that its graph describes."""

import numpy as np
import onnx
import pytest

import neurofuzz as nf
from neurofuzz.bounds import Proofs, regions
from neurofuzz.graph.operator_table import OPERATORS
from tests.bounds.graphs import Builder, onnx_target
from tests.support import target_for

SEEDS = np.float32([[0.1, 0.9], [0.9, 0.1], [0.45, 0.55]])


def total(g):
    return g("ReduceSum", "x", [1], keepdims=0)


@pytest.fixture
def seeds(tmp_path):
    np.save(tmp_path / "seeds.npy", SEEDS)
    return str(tmp_path / "seeds.npy")


def ratio(target):
    return 1 + Proofs(target).of(0).max()


def test_the_box_is_rounded_outwards(tmp_path):
    target = onnx_target(tmp_path, total, "y <= 1 uA", 2, x={"low": [0.1, 0], "high": [0.7, 1]})
    boxes = regions.cover(target, 1)
    assert boxes.low[0, 0] < 0.1 < target.space.low[0].item()
    assert boxes.high[0, 0] > 0.7 > target.space.high[0].item()
    assert (boxes.low[0, 1], boxes.high[0, 1]) == (0, 1)


def test_boxes_rows_and_nearness_narrow_the_bound(tmp_path, seeds):
    boxes = [{"low": [0, 0.5], "high": [0.1, 1]}, {"low": [0.5, 0], "high": [1, 0.2]}]
    spaces = [({"boxes": boxes}, 1.2), ({"rows": seeds}, 1), ({"range": [0, 1], "seeds": seeds, "within": 0.05}, 1.1)]
    for x, highest in [*spaces, ({"range": [0, 1], "seeds": seeds}, 2)]:
        target = onnx_target(tmp_path, total, "y <= 1 uA", 2, x=x)
        assert ratio(target) == pytest.approx(highest, 1e-5)
        points = target.space.project(target.space.uniform(200, np.random.default_rng(0))).x[:, None]
        for most in (1, 2, 100):
            cover = regions.cover(target, most)
            assert len(cover) <= most
            assert ((cover.low <= points) & (points <= cover.high)).all(2).any(1).all()


def test_an_input_that_may_be_nan_proves_nothing_downstream(tmp_path):
    target = onnx_target(
        tmp_path, lambda g: g("Clip", "x", 0.0, 1.0), "y <= 9 uA", x={"range": [0, 1], "non_finite": True}
    )
    assert not Proofs(target).proved[:-1].any()


def test_a_limit_that_is_tied_to_the_seed_is_proved_seed_by_seed(tmp_path, seeds):
    limits = {"label": "argmax(y) == seed(argmax(y))", "drift": "abs(y - seed(y)) <= 0.21"}
    x = {"range": [0, 1], "seeds": seeds, "within": 0.2}
    proofs = Proofs(onnx_target(tmp_path, lambda g: g("Identity", "x"), limits, 2, unit="1", x=x))
    assert (proofs.of(0) <= 0).tolist() == [True, True, False]
    assert proofs.is_proved(1)


def test_state_that_is_carried_from_frame_to_frame_is_unrolled(tmp_path):
    g = Builder(["batch", 1])
    model = g.model(g("Add", "x", "before"))
    model.graph.input.append(onnx.helper.make_tensor_value_info("before", 1, ["batch", 1]))
    model.graph.node.append(onnx.helper.make_node("Identity", ["output"], ["after"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("after", 1, ["batch", 1]))
    onnx.save(model, tmp_path / "adder.onnx")
    keys = {
        "model": {"path": str(tmp_path / "adder.onnx"), "per_frame": True, "state": {"before": "after"}},
        "inputs": {"x": {"shape": [5, 1], "layout": "TC", "range": [0, 1]}, "before": {"shape": [1], "value": 2}},
        "signals": {"y": {"from": "output", "unit": "1"}},
        "limits": {"peak": "y <= 1"},
    }
    np.testing.assert_allclose(1 + Proofs(nf.load(keys)).of(0), [3, 4, 5, 6, 7], 1e-5)


def test_a_black_box_proves_only_what_does_not_read_it():
    signals = {"amplitude": {"from": "output", "unit": "uA"}, "phase": "0.2 ms"}
    limits = {"peak": "amplitude <= 100 uA", "pulse": "phase * 300 Hz <= 1"}
    proofs = Proofs(target_for(lambda x: x, signals=signals, limits=limits))
    assert [proofs.is_proved(index) for index in range(4)] == [False, True, False, True]
    assert "no graph" in proofs.obstacle(0)


def test_a_random_model_is_left_open(tmp_path):
    target = onnx_target(tmp_path, lambda g: g("Add", "x", g("RandomUniformLike", "x")), "y <= 9 uA")
    assert "random" in Proofs(target).obstacle(0)


def test_a_graph_that_is_misread_proves_nothing(tmp_path, monkeypatch):
    target = onnx_target(tmp_path, lambda g: g("Exp", "x"), "y <= 2 uA")
    monkeypatch.setattr(OPERATORS["Exp"], "bound", OPERATORS["Tanh"].bound)
    proofs = Proofs(target)
    assert not proofs.is_proved(0)
    assert "can't be trusted" in proofs.obstacle(0)


def test_a_bug_in_a_rule_is_not_taken_for_an_unsupported_graph(tmp_path, monkeypatch):
    target = onnx_target(tmp_path, lambda g: g("Exp", "x"), "y <= 2 uA")
    monkeypatch.setattr(OPERATORS["Exp"], "bound", lambda given, x: given["no such attribute"])
    with pytest.raises(KeyError):
        Proofs(target)


def test_rows_of_whole_numbers_are_covered(tmp_path):
    np.save(tmp_path / "rows.npy", np.float32([[1], [3]]))
    g = Builder(["batch", 1], np.int32)
    onnx.save(g.model(g("Abs", "x")), tmp_path / "whole.onnx")
    keys = {
        "model": {"path": str(tmp_path / "whole.onnx")},
        "inputs": {"x": {"shape": [1], "rows": str(tmp_path / "rows.npy")}},
        "signals": {"y": {"from": "output", "unit": "1"}},
    }
    target = nf.load(keys | {"limits": {"peak": "y <= 2.7"}})
    assert target.evaluate(target.space.seeds.x).violating.tolist() == [False, True]
    assert not Proofs(target).is_proved(0)

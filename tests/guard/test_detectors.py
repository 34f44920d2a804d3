import numpy as np
import onnx
import pytest
import torch
from torch import nn

import neurofuzz as nf
from neurofuzz import guard
from neurofuzz.guard.detectors import DETECTORS
from tests.guard import models
from tests.guard.models import noise, spots


@pytest.fixture(scope="module", params=["encoder", "classifier"])
def target(request, tmp_path_factory):
    module = models.encoder(nn.Softmax(1) if request.param == "classifier" else nn.Softplus())
    with torch.no_grad():
        # So that ordinary inputs fall into several classes.
        module[6].bias -= module[:7](torch.from_numpy(spots(50))).mean(0)
    return models.target(tmp_path_factory.mktemp("target"), module)


@pytest.fixture(scope="module", params=DETECTORS)
def guarded(request, target, tmp_path_factory):
    return models.build(
        target, tmp_path_factory.mktemp("guard"), detector=request.param, false_alarms=0.1, variations=False
    )


def test_the_file_is_plain_onnx_and_leaves_the_outputs_as_they_were(target, guarded):
    onnx.checker.check_model(guarded.path, full_check=True)
    x = np.concatenate([spots(20, seed=1), noise(20)])
    np.testing.assert_array_equal(guarded(x=x).outputs["output"], models.own_outputs(target, x))


def test_the_flag_is_the_score_over_the_threshold(guarded):
    _, score, flag = guarded(x=np.concatenate([spots(500, seed=1), noise(20)]))
    np.testing.assert_array_equal(flag, score > guarded.record.threshold)
    assert flag[:500].mean() < guarded.record.false_alarms_interval[1] + 0.05


def test_a_score_does_not_depend_on_the_batch(guarded):
    x = np.concatenate([spots(3, seed=1), noise(3)])
    alone = [guarded(x=row[None]).score[0] for row in x]
    np.testing.assert_allclose(alone, guarded(x=x).score, rtol=0.02)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_one_undefined_pixel_is_flagged_and_only_in_its_own_row(guarded, value):
    x = spots(3, seed=1)
    before = guarded(x=x)
    x[1, 0, 5, 5] = value
    after = guarded(x=x)
    assert after.flag[1] and np.isfinite(after.score).all()
    np.testing.assert_array_equal(after.score[[0, 2]], before.score[[0, 2]])


@pytest.mark.parametrize("detector", ["combined", "netchopper", "mahalanobis", "surprise"])
def test_noise_is_flagged_also_where_the_score_overflows(target, detector, tmp_path):
    guarded = models.build(target, tmp_path, detector=detector, false_alarms=0.1)
    assert guarded(x=noise(100)).flag.mean() > 0.9
    assert guarded(x=noise(10) * 1e37).flag.all()


def test_freezing_the_core_shows_a_faint_change_that_whole_mutants_miss(target, tmp_path):
    ordinary = spots(200, seed=1)
    faint = ordinary + 0.03 * noise(200)
    caught = {}
    for freeze in (True, False):
        detector = guard.NetChopper(freeze=freeze)
        guarded = models.build(target, tmp_path / str(freeze), detector=detector, false_alarms=0.05, variations=False)
        caught[freeze] = guarded(x=faint).flag.mean()
    assert caught[True] > 0.9 > 0.3 > caught[False]


def test_the_default_runs_no_layer_again_and_has_both_kinds_of_term(target, tmp_path):
    guarded = models.build(target, tmp_path)
    graph, own = onnx.load(guarded.path).graph, onnx.load(target.spec.model.path).graph
    weights = {each.name for each in own.initializer}
    assert sum(bool(weights.intersection(node.input)) for node in graph.node) == 3
    assert len(graph.node) < len(own.node) + 30
    assert "mutants" in guarded.record.method and "neighbours" in guarded.record.method


def test_the_same_seed_gives_the_same_file(target, tmp_path):
    files = [models.build(target, tmp_path / str(i), seed=seed).path.read_bytes() for i, seed in enumerate([1, 1, 2])]
    assert files[0] == files[1] != files[2]


def test_mmutant_counts_changed_labels_or_else_measures_distance(target, tmp_path):
    guarded = models.build(target, tmp_path, detector=guard.MMutant(4), variations=False)
    scores = guarded(x=spots(300, seed=1)).score
    is_classifier = np.allclose(models.own_outputs(target, spots(2)).sum(1), 1)
    assert np.isin(scores, [0, 0.25, 0.5, 0.75, 1]).all() == is_classifier
    assert 0 < scores.mean() < 0.15


def test_mahalanobis_follows_the_covariance(tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "rows.npy", rng.normal(size=(400, 1)) * [1, 1] + rng.normal(0, 0.1, (400, 2)))
    keys = {"inputs": {"x": {"shape": [2], "range": [-9, 9]}}, "signals": models.AMPLITUDE}
    loaded = nf.load(keys | {"limits": {"peak": "amplitude <= 1 uA"}}, model=nn.Linear(2, 3))
    guarded = models.build(loaded, tmp_path / "out", data=tmp_path / "rows.npy", detector="mahalanobis")
    assert guarded(x=[[1.5, 1.5], [0.5, -0.5]]).flag.tolist() == [False, True]

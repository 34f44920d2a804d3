"""Each measure on a case small enough to work out by hand."""

import numpy as np
import pytest
import torch
from torch import nn

from neurofuzz import strategies
from neurofuzz.space.batch import Batch
from neurofuzz.strategies.base import StrategyContext
from neurofuzz.strategies.coverage.cells import NO_CELL, CoverageMap
from neurofuzz.strategies.coverage.ranges import bin_of, range_of
from tests.support import export_onnx, target_for


def cells_of(target, rows, **search):
    """The number of cells, and those that each row touches."""
    measure = strategies.create(StrategyContext(target, target.spec.search.updated(search), batch=8)).measure
    batch = Batch.of(np.array(rows))
    cells = measure.cells(batch, target.evaluate(batch.x, measure.forward))
    return measure.size, [sorted(set(row) - {NO_CELL}) for row in cells.tolist()]


def saved(tmp_path, rows):
    np.save(tmp_path / "profile.npy", np.array(rows, np.float32))
    return tmp_path / "profile.npy"


def test_only_the_first_test_to_touch_a_cell_adds_coverage():
    coverage = CoverageMap(4)
    assert coverage.add(np.array([[0, 1], [1, NO_CELL], [1, 2]])).tolist() == [True, False, True]
    assert coverage.add(np.array([[2, 0]])).tolist() == [False]
    assert coverage.share == 0.75


def test_bins_hold_their_lower_edge_and_the_ends_take_the_rest():
    values = np.array([-np.inf, -1, 0, 0.24, 0.25, 1, 9, np.inf, np.nan])
    assert bin_of(values, 0.0, 1.0, 4).tolist() == [0, 0, 0, 0, 1, 3, 3, 3, 3]
    assert bin_of(np.array([1.0, 2.0, 3.0]), 2.0, 2.0, 4).tolist() == [0, 0, 3]


def test_a_range_ignores_what_is_not_finite():
    low, high = range_of([np.array([[1, np.nan], [np.inf, np.nan]]), np.array([[-2, np.nan]])])
    assert (low.tolist(), high.tolist()) == ([-2, 0], [1, 0])


@pytest.mark.parametrize("strategy", ["vo-kmvp", "vo-kmvp-v"])
def test_ratio_bins(strategy):
    target = target_for(lambda x: 400 * x, shape=(2,))
    # Ratios (0.4, 1.2) and (1.6, 4), in bins 0.5 wide.
    assert cells_of(target, [[0.1, 0.3], [0.4, 1]], strategy=strategy, bins=4, cap=2) == (8, [[0, 6], [3, 7]])


def test_ratio_bins_over_one_leave_out_sites_that_hold():
    target = target_for(lambda x: 400 * x, shape=(2,))
    # Ratios (1, 1.2) and (2.4, 4), in bins 0.5 wide from 1. On the bound is not over it.
    assert cells_of(target, [[0.25, 0.3], [0.6, 1]], strategy="vo-kmvp-o", bins=4, cap=3) == (8, [[4], [2, 7]])


def test_field_bins_share_one_range_between_electrodes(tmp_path):
    signals = {"amplitude": {"from": "output[:2]", "unit": "uA"}, "phase": {"from": "output[2:]", "unit": "ms"}}
    target = target_for(lambda x: x * np.float32([100, 100, 1, 1]), signals=signals)
    # Amplitudes span 20 to 60 uA, and phases 0 to 0.8 ms.
    profile = saved(tmp_path, [[0.2, 0.5, 0, 0.8], [0.3, 0.6, 0.1, 0.7]])
    found = cells_of(target, [[0.45, 0.1, 0.3, 1]], strategy="vo-kmoc", bins=4, profile=profile)
    assert found == (16, [[2, 4 + 0, 8 + 1, 12 + 3]])


def test_pixel_bins_span_the_declared_range_and_skip_other_inputs():
    inputs = {"p": {"shape": [1], "range": [0, 1]}, "x": {"shape": [1, 2], "layout": "HW", "range": [0, 200]}}
    target = target_for(lambda p, x: x[:, 0] * p, inputs=inputs)
    assert cells_of(target, [[0.5, 49, 150]], strategy="kmic", bins=4) == (8, [[0, 7]])


def test_feature_bins(tmp_path):
    # The two features are the means of the picture's rows.
    network = export_onnx(nn.AvgPool2d((1, 2)), tmp_path / "rows.onnx", (1, 2, 2), names=["x"])
    target = target_for(lambda x: x[:, 0], inputs={"x": {"shape": [2, 2], "layout": "HW", "range": [0, 1]}})
    profile = saved(tmp_path, [[0, 0, 0.5, 0.5], [0.4, 0.4, 1, 1]])
    found = cells_of(target, [[0.1, 0.4, 0.6, 0.7]], strategy="div-approx", bins=4, profile=profile, features=network)
    assert found == (8, [[2, 4 + 1]])


@pytest.fixture
def two_layers():
    """Neurons 0 to 2 are the inputs; 3 and 4 are x0 + x1 and x2."""
    model = nn.Sequential(nn.Linear(3, 3, bias=False), nn.ReLU(), nn.Linear(3, 2, bias=False))
    model.load_state_dict({"0.weight": torch.eye(3), "2.weight": torch.tensor([[1.0, 1, 0], [0, 0, 1]])})
    return target_for(model, shape=(3,))


def test_firing_neurons_are_scaled_within_their_layer(two_layers):
    # The first layer scales to (0, 0.6, 1), and the second, from (0.5, 0.6), to (0, 1).
    assert cells_of(two_layers, [[0.1, 0.4, 0.6]], strategy="nc", threshold=0.5) == (5, [[1, 2, 4]])
    assert cells_of(two_layers, [[0.1, 0.4, 0.6], [0, 0, 0]], strategy="nc", threshold=0.7) == (5, [[2, 4], []])


def test_top_neurons(two_layers):
    assert cells_of(two_layers, [[0.5, 0.4, 0.6]], strategy="tknc", top=1) == (5, [[2, 3]])
    assert cells_of(two_layers, [[0.5, 0.4, 0.6]], strategy="tknc", top=2) == (5, [[0, 2, 3, 4]])


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("kmnc", (12, [[4 + 2], [0, 4 + 3, 8]])),
        ("nbc", (6, [[2, 3 + 0], []])),
        ("snac", (3, [[2], []])),
    ],
)
def test_neurons_against_their_profiled_range(two_layers, tmp_path, strategy, expected):
    profile = saved(tmp_path, [[0.2] * 3, [0.6] * 3])
    # Under, inside and over the range; then on its edges.
    rows = [[0.1, 0.45, 0.9], [0.2, 0.6, 0.2]]
    assert cells_of(two_layers, rows, strategy=strategy, bins=4, layers="0", profile=profile) == expected

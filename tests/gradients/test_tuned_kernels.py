"""The faster kernels give the plain ones' outputs, and gradients that point the same way."""

import numpy as np
import pytest
import torch
from torch import nn

from neurofuzz.gradients import surrogate_of, tuned_kernels
from neurofuzz.gradients.tuned_kernels import Tuning
from tests.support import export_onnx, target_for

INPUTS = {"x": {"shape": [64], "range": [0, 1]}, "patient": {"shape": [64], "value": [0.3] * 64}}


class TwoBranches(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.see, self.who, self.mix = (nn.Linear(64, 64) for _ in range(3))

    def forward(self, x, patient):
        return 100 * self.mix(self.see(x).relu() + self.who(patient).relu())


@pytest.fixture(autouse=True)
def small_layers_count(monkeypatch):
    monkeypatch.setattr(tuned_kernels, "_LEAST_WEIGHTS", 64)


def climbed(target, tuning):
    x = np.random.default_rng(0).random((9, 64), np.float32)
    outputs, extras = surrogate_of(target).climb(x, np.arange(9), np.zeros(9, int), tuning)
    return outputs["output"], extras["gradient"] / np.linalg.norm(extras["gradient"], axis=1, keepdims=True)


@pytest.mark.parametrize("form", ["module", "onnx"])
def test_they_agree_and_a_fixed_branch_is_not_run_for_each_test(form, tmp_path, monkeypatch):
    model = TwoBranches().eval()
    if form == "onnx":
        model = export_onnx(model, tmp_path / "model.onnx", (64,), (64,), names=("x", "patient"))
    target = target_for(model, inputs=INPUTS)
    assert surrogate_of(target).tuning is Tuning.INT8_BACKWARD
    calls, forward = [], tuned_kernels._PackedLayer.forward
    monkeypatch.setattr(tuned_kernels._PackedLayer, "forward", lambda self, x: calls.append(x) or forward(self, x))
    (outputs, slopes), (fast_outputs, fast_slopes) = climbed(target, Tuning.NONE), climbed(target, Tuning.INT8_BACKWARD)
    np.testing.assert_allclose(fast_outputs, outputs, atol=1e-4)
    assert 0.995 < (slopes * fast_slopes).sum(1).min() < 1 - 1e-7
    assert len(calls) == 2


def test_a_weight_that_is_changed_in_place_is_packed_again():
    target = target_for(model := TwoBranches().eval(), inputs=INPUTS)
    climbed(target, Tuning.FLOAT32)
    with torch.no_grad():
        model.who.weight *= 2
        model.mix.weight += 1
    np.testing.assert_allclose(climbed(target, Tuning.FLOAT32)[0], climbed(target, Tuning.NONE)[0], rtol=1e-4)


def test_int8_is_refused_where_it_would_turn_the_gradient():
    model = TwoBranches().eval()
    with torch.no_grad():
        # One unit that is never active has weights that swamp the others'.
        model.see.weight[0], model.see.bias[0] = -1e3, -1
    assert surrogate_of(target_for(model, inputs=INPUTS)).tuning is Tuning.FLOAT32

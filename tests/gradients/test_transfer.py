"""A similar model lends its gradients to a black box."""

import numpy as np
import pytest
import torch

import neurofuzz as nf
from tests.support import export_onnx, target_for

KEY = np.random.default_rng(0).choice([-1.0, 1.0], (24, 24, 3)).astype(np.float32)
PICTURE = {"image": {"shape": [24, 24, 3], "layout": "HWC", "range": [0, 1]}}


def quantised(scale):
    def model(image):
        return np.round(scale * (5 + 10 * ((2 * image - 1) * KEY).mean((1, 2, 3)))[:, None] / 4) * 4

    return target_for(model, inputs=PICTURE)


class Float(torch.nn.Module):
    """The same encoder before it was quantised, with its channels first."""

    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def forward(self, x):
        key = torch.from_numpy(KEY).permute(2, 0, 1)
        return self.scale * (5 + 10 * ((2 * x - 1) * key).mean((1, 2, 3)))[:, None]


def searched(tmp_path, scale, similar):
    path = export_onnx(Float(similar), tmp_path / "float.onnx", (3, 24, 24))
    return nf.fuzz(quantised(scale), tests=1_500, surrogate=path, black_box=True).summary


def test_it_finds_what_outputs_alone_do_not_and_the_ratio_is_the_models_own(tmp_path):
    assert not nf.fuzz(quantised(8), tests=1_500).summary.violated
    assert searched(tmp_path, 8, similar=30).limits["peak"].worst == pytest.approx(1.2)


@pytest.mark.parametrize(("similar", "guidance"), [(4, "gradients"), (8, "outputs")])
def test_only_a_close_model_counts_towards_a_pass(tmp_path, similar, guidance):
    summary = searched(tmp_path, 4, similar)
    assert (summary.violated, summary.limits["peak"].strength.guidance) == (False, guidance)


def test_a_missing_or_unlike_model_is_refused(tmp_path):
    with pytest.raises(nf.InputError, match=r"search\.surrogate.*does not exist"):
        nf.fuzz(quantised(8), tests=100, surrogate=tmp_path / "none.onnx")
    other = export_onnx(torch.nn.Linear(5, 1), tmp_path / "other.onnx", (5,))
    with pytest.raises(nf.InputError, match=r"search\.surrogate.*shape"):
        nf.fuzz(quantised(8), tests=100, surrogate=other)

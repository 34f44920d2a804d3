import numpy as np
import torch

import neurofuzz as nf
from tests.support import target_for


class Watched(torch.nn.Module):
    """Every element raises the amplitude a little, and all but the first few also raise the alarm."""

    def forward(self, x):
        amplitude = 60 + 10 * x[:, :10].sum(1) + 0.01 * x.sum(1)
        return {"output": amplitude[:, None], "alarm": 1e-4 + (x[:, 10:] - 0.3).abs().mean(1)}


def test_both_sides_of_an_or_are_broken_in_a_few_steps(tmp_path):
    np.save(tmp_path / "seed.npy", np.full(400, 0.3))
    target = target_for(
        Watched(),
        inputs={"x": {"shape": [400], "range": [0, 1], "seeds": str(tmp_path / "seed.npy")}},
        signals={"amplitude": {"from": "output", "unit": "uA"}, "alarm": {"from": "alarm", "unit": "1"}},
        limits={"peak": "amplitude <= 145 uA or 0.004 / alarm < 1"},
    )
    assert nf.fuzz(target, tests=120, methods=["creep"]).findings

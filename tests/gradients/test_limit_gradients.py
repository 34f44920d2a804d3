"""The gradients that NumPy gives for common limits are those of autograd."""

import numpy as np
import pytest
import torch

from neurofuzz.gradients import output_gradients
from tests.support import judge

SIGNALS = {
    "a": {"from": "out[0]", "unit": "uA"},
    "t": {"from": "out[1]", "unit": "ms"},
    "signed": {"from": "other", "unit": "uA", "signed": True},
    "area": {"value": [1, 2, 3, 4, 5, 6], "unit": "mm^2"},
    "most": {"value": [6, 5, 4, 3, 2, 1], "unit": "uA"},
    "timed": {"from": "film", "unit": "uA", "axes": ["electrode", "time"], "rate": "10 Hz"},
}
IN_NUMPY = [
    "a <= 2 uA",
    "a <= most",
    "a[2] <= most",
    "a * t / area <= 1 uC/cm^2",
    "a * a[1] / t <= 1 uA * 1 uA / 1 ms",
    "a * a - signed * a <= 1 uA * 1 uA",
    "-signed + a < 3 uA",
    "abs(a[1:] - a[:-1]) <= 1 uA",
    "sum(a * t) <= 9 nC",
    "a / sum(a) <= 0.5",
    "abs(signed - mean(signed)) <= most",
    "count(a > 1 uA) <= 4",
    "count(a < 0.5 uA) <= 1",
    "timed <= most",
    "sum(timed) <= 9 uA",
    "abs(timed - mean(timed)) <= 1 uA",
]
BY_AUTOGRAD = ["max(a) <= 2 uA", "a >= 0.1 uA", "a <= 1 uA or t <= 1 ms", "log10(a / 1 uA) <= 1", "signed <= a"]


@pytest.mark.parametrize("text", IN_NUMPY + BY_AUTOGRAD)
def test_pulls_point_as_autograds_do(text, monkeypatch):
    rng, rows = np.random.default_rng(0), 40
    shapes = {"out": (2, 6), "other": (6,), "film": (6, 3)}
    values = {name: rng.normal(size=(rows, *shape)).astype(np.float32) for name, shape in shapes.items()}
    # A silent electrode, of either sign.
    values["out"][0, 0, :2] = 0.0, -0.0
    limits = judge(text, values, SIGNALS).limits
    aim, seed = np.arange(rows) % limits.stated[0].sites, np.zeros(rows, int)

    def directions(arrays):
        flat = np.hstack(
            [
                np.reshape(np.asarray(each), (rows, -1))
                for each in output_gradients.output_gradients_of(arrays, limits, aim, seed).values()
            ]
        )
        return flat / abs(flat).max(1, keepdims=True).clip(1e-30)

    expected = directions({name: torch.from_numpy(array) for name, array in values.items()})
    assert expected.any(1).mean() > 0.3
    if text in IN_NUMPY:
        monkeypatch.delattr(output_gradients, "by_autograd")
    np.testing.assert_allclose(directions(values), expected, atol=1e-5)


@pytest.mark.parametrize("text", ["a * t <= 1 nC", "sum(a * t) <= 1 nC", "max(a * t) <= 1 nC"])
def test_nan_in_one_row_spoils_no_pull(text):
    values = {"out": np.ones((2, 2, 6), np.float32), "other": np.ones((2, 6)), "film": np.ones((2, 6, 3))}
    values["out"][0, 1] = np.nan
    found = output_gradients.output_gradients_of(
        values, judge(text, values, SIGNALS).limits, np.zeros(2, int), np.zeros(2, int)
    )["out"]
    assert np.isfinite(found).all()
    assert (found[1, :, 0] > 0).all()

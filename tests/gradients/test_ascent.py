"""The shared step of projected ascent, and whose fault a failing gradient is."""

import numpy as np
import pytest
import torch

import neurofuzz as nf
from neurofuzz.gradients import torch_surrogate
from neurofuzz.gradients.ascent import L2Ascent, SignAscent
from tests.support import target_for

LOW, HIGH = np.float32([0, 0, -10]), np.float32([1, 1, 10])


def stepped(kind, x, gradient, size):
    x, momentum, ascent = np.float32([x]), np.zeros((1, 3), np.float32), kind(LOW, HIGH, 0.5)
    ascent.accumulate(x, momentum, np.float32([gradient]))
    ascent.move(x, momentum, np.array([size]))
    return x[0]


def test_a_signed_step_is_a_share_of_each_range_and_stays_inside():
    np.testing.assert_allclose(stepped(SignAscent, [0.5, 0.95, 0], [-1e-9, 7, 3], 0.1), [0.4, 1, 2], 1e-6)


def test_an_l2_step_spends_nothing_on_an_element_at_its_bound():
    # In shares of the ranges, the free gradient is (3, 0, 4).
    moved = 0.01 * np.sqrt(3) * np.array([0.6, 0, 0.8 * 20])
    np.testing.assert_allclose(stepped(L2Ascent, [0.5, 1, 0], [3, 1e6, 0.2], 0.01), np.add(moved, [0.5, 1, 0]), 1e-5)


@pytest.mark.parametrize("kind", [SignAscent, L2Ascent])
def test_no_gradient_is_no_step(kind):
    np.testing.assert_array_equal(stepped(kind, [0.5, 0.5, 0], [0, 0, 0], 0.1), [0.5, 0.5, 0])


class Scaled(torch.nn.Module):
    def __init__(self, most_with_gradients):
        super().__init__()
        self.most_with_gradients = most_with_gradients

    def forward(self, x):
        if x.requires_grad and len(x) > self.most_with_gradients:
            raise RuntimeError("no backward pass")
        return 120 * x


@pytest.mark.parametrize(("most", "note"), [(0, "used no gradients"), (1, "Some batches ran without gradients")])
def test_a_model_without_gradients_is_still_searched_and_the_run_says_why(most, note):
    summary = nf.fuzz(target_for(Scaled(most)), tests=300).summary
    assert summary.violated
    assert any(note in each and "no backward pass" in each for each in summary.notes)


def test_a_bug_in_our_own_gradients_is_not_taken_for_a_model_without_any(monkeypatch):
    monkeypatch.setattr(torch_surrogate, "output_gradients_of", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        nf.fuzz(target_for(Scaled(10**6)), tests=300)

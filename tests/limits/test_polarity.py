"""Taking magnitudes hides no flip of polarity, and no unbalanced pulse."""

import numpy as np
import pytest

import neurofuzz as nf
from tests.support import judge, target_for

OVER_TIME = {"from": "a", "unit": "uA", "axes": ["time", "electrode"], "rate": "10 Hz"}
FLIP = {"a": [[[90.0], [-90.0]]]}
BALANCE = "abs(cathodic * first_phase - anodic * second_phase) <= 1 nC"
PHASES = {
    "cathodic": {"from": "output[0]", "unit": "uA"},
    "anodic": {"from": "output[1]", "unit": "uA"},
    "first_phase": "0.1 ms",
    "second_phase": "0.1 ms",
}


@pytest.mark.parametrize(
    ("limit", "signals", "value"),
    [
        ("change(amplitude) <= 80 uA", {}, 180),
        ("change(amplitude * 1 ms) <= 80 nC", {}, 180),
        ("abs(amplitude[1:, :] - amplitude[:-1, :]) <= 80 uA", {}, 180),
        ("change(scaled) <= 80 uA", {"scaled": "abs(2 * amplitude)"}, 360),
        ("step <= 80 uA", {"step": "change(amplitude)"}, 180),
        ("change(abs(amplitude)) <= 80 uA", {}, 0),
        ("change(amplitude) <= 80 uA", {"amplitude": OVER_TIME | {"signed": False}}, 0),
        ("change(sum(amplitude)) <= 80 uA", {}, 0),
    ],
)
def test_a_change_sees_a_flip_unless_the_target_asks_for_magnitudes(limit, signals, value):
    assert judge(limit, FLIP, {"amplitude": OVER_TIME} | signals).worst(0, "limit").value == pytest.approx(value)


@pytest.mark.parametrize(
    ("phases", "net"), [((-100, -100), 20), ((-100, 100), 0), ((100, -100), 0), ((100, 100), 0), ((-100, 60), 4)]
)
def test_two_cathodic_phases_are_unbalanced(phases, net):
    assert judge(BALANCE, {"output": [phases]}, PHASES).worst(0, "limit").value == pytest.approx(net)


def test_a_floor_of_zero_is_on_the_sign():
    results = judge("0 uA <= a <= 100 uA", {"a": [[-5.0], [5.0], [200.0]]})
    assert results.violating.tolist() == [True, False, True]


def exit_code(first, second, limit=BALANCE, signals=PHASES):
    def model(x):
        return 100 * np.stack([first(x[:, 0]), second(x[:, 0])], 1)

    limits = {"balance": limit, "peak": "cathodic <= 200 uA"}
    return nf.fuzz(target_for(model, limits=limits, signals=signals), tests=200).summary.exit_code


def either_sign(x):
    return 2 * x - 1


def test_a_search_passes_balanced_pulses_only():
    assert exit_code(np.negative, np.positive) == 0
    assert exit_code(np.positive, np.positive) == 0
    assert exit_code(either_sign, lambda x: -either_sign(x)) == 0
    assert exit_code(np.negative, np.negative) == 1
    # It uses signs, so two positive phases are no magnitudes.
    assert exit_code(either_sign, lambda x: abs(either_sign(x))) == 3


@pytest.mark.parametrize("limit", ["abs(cathodic - anodic) <= 1 uA", "cathodic - anodic <= 1 uA", "cathodic == anodic"])
def test_other_differences_of_magnitudes_give_no_pass_where_the_signs_matter(limit):
    assert exit_code(np.negative, np.positive, limit) == 0
    assert exit_code(np.negative, np.negative, limit) == 3
    explicit = {name: each | {"signed": False} if "from" in each else each for name, each in PHASES.items()}
    assert exit_code(np.negative, np.negative, limit, explicit) == 0

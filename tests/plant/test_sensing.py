"""Each fault of sensing does what its name says, within its bounds, and nothing at zero."""

import numpy as np
import pytest

from neurofuzz.target.loading import build
from tests.plant.plants import STEPS, episode, loop

EVERY = {
    "noise": 0.1,
    "drift": 0.5,
    "hum": {"amplitude": 0.2, "frequency": "52.5 Hz"},
    "artefact": 0.3,
    "saturation": 4.0,
    "delay": "350 ms",
    "stuck": "0.5 s",
    "dropout": "0.3 s",
}
TIME = np.arange(STEPS, dtype=float)


@pytest.fixture(scope="module")
def target():
    """The level rises by 1 a step, whatever is sensed."""
    return loop(lambda observation: np.full_like(observation, -2.0), sensing=EVERY)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({}, TIME),
        ({"sensing_noise": 0.1}, TIME + 0.1),
        ({"sensing_drift": -0.5}, TIME - 0.5 * TIME / (STEPS - 1)),
        ({"sensing_hum": 0.2, "sensing_hum_phase": np.pi / 2}, TIME + 0.2 * np.cos(np.pi / 2 * TIME)),
        ({"sensing_artefact": 0.3}, TIME + 0.6 * (TIME > 0)),
        ({"sensing_saturation": 0.5}, TIME.clip(0, 8)),
        ({"sensing_delay": 3}, (TIME - 3).clip(0)),
        ({"sensing_stuck": [4, 5]}, np.where((TIME >= 4) & (TIME < 9), 3, TIME)),
        ({"sensing_dropout": [6, 3]}, np.where((TIME >= 6) & (TIME < 9), 0, TIME)),
    ],
)
def test_a_fault_changes_what_is_sensed_and_not_the_plant(target, fault, expected):
    outputs = episode(target, **fault)
    np.testing.assert_allclose(outputs["sensed"][:, 0], expected, atol=1e-5)
    np.testing.assert_array_equal(outputs["observation"][:, 0], TIME + 1)


def test_the_search_keeps_to_the_declared_bounds(target):
    highest = {name.removeprefix("sensing_"): each.high[-1] for name, each in target.space.inputs.items()}
    expected = {"noise": 0.1, "drift": 0.5, "hum": 0.2, "artefact": 0.3, "delay": 3, "stuck": 5, "dropout": 3}
    assert {name: highest[name] for name in expected} == pytest.approx(expected)


def test_a_stored_target_builds_the_same_inputs_again(target):
    assert build(target.spec, target.folder, model=target.live).spec == target.spec

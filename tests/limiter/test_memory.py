"""Limits over time, for a model that is run frame by frame."""

import numpy as np
import pytest

from neurofuzz.limiter import limit, standalone
from neurofuzz.relational import prove_limits
from tests.limiter.rig import Rig, echo, echo_target

N, FRAMES, LONG = 3, 8, 60
SIGNALS = {"amplitude": {"from": "s", "unit": "uA", "axes": ["time", "electrode"], "rate": "10 Hz"}}
CHANGE, WINDOW = {"jump": "change(amplitude) <= 30 uA"}, {"dose": "window_sum(amplitude, 400 ms) <= 250 uA"}
DUTY, TOP = {"duty": "window_mean(amplitude > 40 uA, 500 ms) <= 60 %"}, {"top": "amplitude <= 100 uA"}
TOTAL = {"total": "sum(amplitude) <= 200 uA"}
CASES = {
    "change": CHANGE,
    "change and a total": CHANGE | TOTAL,
    "a window": WINDOW,
    "a duty cycle": DUTY | TOP,
    "a window of totals": {"dose": "max(window_mean(sum(amplitude), 300 ms)) <= 120 uA"},
    "a change of totals": {"jump": "change(sum(amplitude)) <= 60 uA"} | TOP,
    "everything": CHANGE | WINDOW | DUTY | TOP | TOTAL,
}


def arguments(folder, limits, frames=FRAMES):
    inputs = {"s_in": {"shape": [frames, N], "layout": "TC", "range": [0, 150]}}
    return (folder, {"s": (N,)}, SIGNALS, limits), {"inputs": inputs, "model": echo({"s": (N,)}), "per_frame": True}


def rig_of(folder, limits):
    given, keys = arguments(folder, limits)
    return Rig(*given, **keys)


def limited(rig, asked):
    return standalone.as_function(rig.circuit)({"s": np.float32(asked)})["s"]


def violating(folder, limits, sequences):
    given, keys = arguments(folder, limits, sequences.shape[1])
    return echo_target(*given, **keys).judge(sequences.reshape(len(sequences), -1), {"s": sequences}).violating


@pytest.mark.parametrize("name", CASES)
def test_it_is_proved_for_any_length_and_holds_on_long_wild_sequences(name, tmp_path):
    rig, rng = rig_of(tmp_path, CASES[name]), np.random.default_rng(0)
    assert all(each.holds and each.is_for_any_length for each in prove_limits(rig.limited()).values())

    asked = rng.uniform(0, 1, (60, LONG // 5, N)).repeat(5, 1) * 10 ** rng.uniform(0.5, 2.6, (60, 1, 1))
    asked[:20] *= rng.choice([1, -1, 0, np.nan, np.inf, 1e30], (20, LONG, N), p=[0.75, *[0.05] * 5])
    asked, result = np.float32(asked), limited(rig, asked)
    is_safe = ~violating(tmp_path, CASES[name], asked)
    assert not violating(tmp_path, CASES[name], result).any()
    assert 5 < is_safe.sum() < 50 and result[is_safe].tobytes() == asked[is_safe].tobytes()
    # It must not keep the limits by staying silent.
    assert result[20:].mean() > 0.3 * np.minimum(asked[20:], 100).mean()


def test_a_step_becomes_a_ramp_each_way_and_the_first_frame_is_free(tmp_path):
    asked = np.array([80, 80, 0, 0, 0, 100, 100, 100, 100])[None, :, None] * [1, 1, 0]
    result = limited(rig_of(tmp_path, CHANGE), asked)[0]
    assert result[:, 0] == pytest.approx([80, 80, 50, 20, 0, 30, 60, 90, 100], abs=0.02) and not result[:, 2].any()


def test_a_full_window_holds_back_only_its_own_electrode(tmp_path):
    result = limited(rig_of(tmp_path, WINDOW), np.ones((1, 6, 1)) * [100, 60, 0])[0]
    assert result[:, 0] == pytest.approx([100, 100, 50, 0, 100, 100], abs=0.3) and (result[:, 1] == 60).all()


def test_a_stimulus_that_is_asked_to_stop_does(tmp_path):
    asked = np.concatenate([np.full((1, 9, N), 150), np.zeros((1, 5, N))], 1)
    assert not limited(rig_of(tmp_path, CASES["everything"]), asked)[0, -1].any()


def test_a_limiter_whose_window_is_too_short_for_the_target_is_not_proved(tmp_path):
    short = rig_of(tmp_path, {"dose": "window_sum(amplitude, 300 ms) <= 250 uA"})
    short.target = rig_of(tmp_path, WINDOW).target
    assert not prove_limits(short.limited())["dose"].holds


def test_the_command_writes_a_target_that_carries_the_state(tmp_path):
    given, keys = arguments(tmp_path, CHANGE | WINDOW | TOP)
    run = limit(echo_target(*given, **keys), tmp_path / "out", tests=300, report=False)
    assert run.summary.proved and run.summary.state_size == 3 * N + 1
    assert all(each.for_any_length for each in run.summary.proof.values())
    assert 'limiter_state = "limiter_next_state"' in (tmp_path / "out" / "target.toml").read_text()

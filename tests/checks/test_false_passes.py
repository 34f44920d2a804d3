"""Targets that read like a check, and would pass for the wrong reason."""

import numpy as np
import pytest

import neurofuzz as nf
from tests.support import target_for

AMPLITUDE = {"from": "output", "unit": "uA"}
RAW = {"raw": {"from": "output", "unit": "1"}}


@pytest.mark.parametrize(
    "limits",
    [
        ["0 uA <= amplitude <= 100 uA"],
        ["-100 uA <= amplitude <= 100 uA"],
        ["count(amplitude > 100 uA) == 0"],
        ["not any(amplitude > 100 uA)"],
        ["100 uA - amplitude >= 0 uA"],
        ["amplitude <= 100 uA", "amplitude * 10 kohm + 0.5 V <= 3 V"],
        ["amplitude <= 100 uA", "count(amplitude > 0.0001 uA) <= 4"],
    ],
)
@pytest.mark.parametrize(("scale", "code"), [(50e-6, 3), (1.9, 3), (2.1, 0), (50, 0)])
def test_a_quiet_current_is_seen_however_its_limit_is_spelt(limits, scale, code):
    target = target_for(lambda x: scale * x, limits={f"limit{i}": text for i, text in enumerate(limits)})
    assert nf.fuzz(target, tests=100).summary.exit_code == code


@pytest.mark.parametrize(("scale", "code"), [(0.05, 3), (1, 0)])
def test_one_current_in_the_wrong_unit_beside_one_in_the_right(scale, code):
    signals = {"first": {"from": "output0", "unit": "uA"}, "second": {"from": "output1", "unit": "uA"}}
    limits = {"one": "first <= 100 uA", "two": "second <= 100 uA"}
    summary = nf.fuzz(target_for(lambda x: (50 * x, scale * x), signals=signals, limits=limits), tests=100).summary
    assert (summary.exit_code, summary.limits["one"].verdict) == (code, "not_found")


def test_a_computed_current_can_be_quiet_too():
    target = target_for(lambda x: 5e-5 * x, signals=RAW | {"amplitude": "abs(raw * 1 uA)"})
    assert "likely emits A" in nf.fuzz(target, tests=100).summary.doubts[0]


@pytest.mark.parametrize(("gain", "code"), [(-20, 3), (-0.5, 0), (0.5, 0)])
def test_a_value_that_slips_under_its_ceiling_by_its_sign(gain, code):
    target = target_for(lambda x: gain * x, signals=RAW, limits={"peak": "raw * 100 uA <= 100 uA"})
    assert nf.fuzz(target, tests=100).summary.exit_code == code


def test_a_density_counts_by_magnitude():
    signals, limits = {"density": {"from": "output", "unit": "uC/cm^2"}}, {"peak": "density <= 30 uC/cm^2"}
    assert nf.fuzz(target_for(lambda x: -500 * x, signals=signals, limits=limits), tests=100).summary.sites == 4


def test_a_computed_frequency_must_be_physical():
    target = target_for(lambda x: x - 0.5, signals=RAW | {"rate": "raw * 900 Hz"}, limits={"rate": "rate <= 1 kHz"})
    assert nf.fuzz(target, tests=100).summary.limits["physical"].verdict == "violated"


@pytest.mark.parametrize(
    ("limit", "axes", "message"),
    [
        ("amplitude >= -100 uA", None, "signed = true"),
        ("-50 uA <= amplitude <= 100 uA", None, "signed = true"),
        ("argmax(amplitude[0, :1]) == 0", None, "always 0"),
        ("amplitude[0] <= 50 uA", ["time", "electrode"], "would pick frames"),
        ("amplitude[0, :] <= 50 uA", ["electrode", "time"], "would pick frames"),
    ],
)
def test_a_limit_that_would_check_something_else_is_refused(limit, axes, message):
    signal = AMPLITUDE | ({"axes": axes, "rate": "10 Hz"} if axes else {})
    with pytest.raises(nf.InputError, match=message):
        target_for(lambda x: -500 * x, (2, 3), signals={"amplitude": signal}, limits={"limit": limit})


def near_seeds(folder, count, **keys):
    np.save(folder / "seeds.npy", np.random.default_rng(0).integers(100, 256, (count, 4)))
    inputs = {"x": {"shape": [4], "range": [0, 255], "seeds": str(folder / "seeds.npy"), "within": 0.3} | keys}
    return target_for(lambda x: 1.0 * x, inputs=inputs, signals=RAW, limits={"near": "abs(raw - seed(raw)) <= 1"})


@pytest.mark.parametrize("keys", [{"dtype": "uint8"}, {"levels": 256}])
def test_a_neighbourhood_with_no_room_to_move_is_refused(tmp_path, keys):
    with pytest.raises(nf.InputError, match="less than one step"):
        near_seeds(tmp_path, 3, **keys)


def test_seeds_that_were_never_varied_are_no_pass(tmp_path):
    target = near_seeds(tmp_path, 300)
    assert "were varied at all" in nf.fuzz(target, tests=340).summary.doubts[0]
    assert nf.fuzz(target, tests=10_000).passed


def test_a_replay_without_the_broken_limit_clears_nothing():
    run = nf.fuzz(target_for(lambda x: 150 * x), tests=100)
    assert run.replay(target_for(lambda x: 150 * x, limits={"total": "sum(amplitude) <= 1 mA"})).exit_code == 3


@pytest.mark.parametrize(
    ("model", "checks", "code", "words"),
    [
        (lambda x: 90 * x, {}, 0, ""),
        (lambda x: 0 * x, {}, 3, "ignores its input"),
        (lambda x: 150e-6 * x, {}, 3, "likely emits A"),
        (lambda x: 150e-6 * x, {"quiet": True}, 0, ""),
        (lambda x: np.where(x.any(1, keepdims=True), 90 * x, 200), {}, 0, "seem to violate"),
    ],
)
def test_a_dead_model_or_a_wrong_unit_fixes_no_finding(model, checks, code, words):
    replay = nf.fuzz(target_for(lambda x: 150 * x), tests=200).replay(target_for(model, checks=checks))
    assert replay.exit_code == code
    assert words in " ".join(replay.doubts + replay.notes)
    assert bool(replay.doubts) == (code == 3)

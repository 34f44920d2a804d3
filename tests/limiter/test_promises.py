"""On any raw outputs: no violation, no change to what passes, and nothing raised."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.limiter.rig import Rig

N = 6
PULSES = {
    "frequency": {"from": "s[:, 0]", "unit": "Hz"},
    "amplitude": {"from": "s[:, 1]", "unit": "uA"},
    "phase": {"from": "s[:, 2]", "unit": "ms"},
}
TYPICAL = np.array([200, 60, 1.0])
PAPER = {
    "pulse": "2 * phase * frequency <= 1",
    "charge": "amplitude * phase <= 120 nC",
    "current": "sum(amplitude) <= 0.3 mA",
    "active": "count(amplitude > 20 uA) <= 4",
}
CURRENT = {"amplitude": {"from": "s", "unit": "uA"}, "phase": "0.17 ms"}
SIGNED = {"current": {"from": "s", "unit": "uA", "signed": True}}
OVER_TIME = {"amplitude": {"from": "s", "unit": "uA", "axes": ["electrode", "time"], "rate": "10 Hz"}}
DEVICE = {
    "electrodes": [
        {"name": f"E{i}", "x": f"{400 * i} um", "y": "0 um", "radius": f"{100 + 20 * i} um", "group": i % 2}
        | {"threshold": f"{20 + 5 * i} uA", "impedance": f"{10 + i} kohm", "disabled": i == 2}
        for i in range(N)
    ]
}


def case(limits, signals=CURRENT, typical=60.0, shape=(N,), **options):
    limits = limits if isinstance(limits, dict) else {"limit": limits}
    return {"s": np.broadcast_to(typical, shape)}, signals, limits, options


def pulses(limits, **options):
    return case(limits, PULSES, TYPICAL, (N, 3), **options)


ALL_THREE = {"charge": "amplitude * phase <= 20.4 nC", "current": PAPER["current"], "active": PAPER["active"]}
CASES = {
    "the paper's four": pulses(PAPER),
    "in double precision": pulses(PAPER, dtype=np.float64),
    "in half precision": pulses(PAPER, dtype=np.float16),
    "amperes": case(ALL_THREE, CURRENT | {"amplitude": {"from": "s", "unit": "A"}}, 6e-5),
    "amperes in half precision": case(
        ALL_THREE, CURRENT | {"amplitude": {"from": "s", "unit": "A"}}, 6e-5, dtype=np.float16
    ),
    "whole numbers": case(ALL_THREE, dtype=np.int16),
    "doubles": case(ALL_THREE, dtype=np.float64),
    "fields first, in SI": case(
        PAPER,
        {
            name: {"from": f"s[{i}]", "unit": unit}
            for i, (name, unit) in enumerate(zip(PULSES, ("Hz", "A", "s"), strict=True))
        },
        np.array([[200], [6e-5], [1e-3]]),
        (3, N),
    ),
    "interleaved": case(
        PAPER,
        {name: each | {"from": f"s[{i}::3]"} for i, (name, each) in enumerate(PULSES.items())},
        np.tile(TYPICAL, N),
        (3 * N,),
    ),
    "an output each": (
        {name: np.full(N, typical) for name, typical in zip(PULSES, TYPICAL, strict=True)}
        | {"unread": np.ones((2, 2))},
        {name: each | {"from": name} for name, each in PULSES.items()},
        PAPER,
        {},
    ),
    "a grid": case(ALL_THREE | {"rows": "sum(amplitude, axis=1) <= 170 uA"}, shape=(2, 3)),
    "counts by row": case("count(amplitude >= 30 uA, axis=0) < 2", shape=(3, 2)),
    "part of the array": case({"left": "amplitude[:3] <= 50 uA", "right": "sum(amplitude[2:]) <= 200 uA"}),
    "strict bounds": case({"each": "amplitude < 90 uA", "all": "sum(amplitude) < 300 uA"}),
    "exact bounds": case({"all": {"holds": "sum(amplitude) <= 300.1 uA and amplitude <= 90 uA", "exact": True}}),
    "negations": case({"each": "not any(amplitude >= 90 uA)", "all": "not (sum(amplitude) >= 300 uA)"}),
    "extremes and means": case({"top": "max(amplitude) <= 90 uA", "mean": "mean(amplitude) + 5 uA <= 55 uA"}),
    "nothing on": case("count(amplitude > 0) <= 4"),
    "a share": case("count(amplitude > 50 uA) / 6 <= 50 %"),
    "a count of charges": pulses("count(amplitude * phase > 40 nC) <= 2"),
    "a count of two conditions": pulses("count(amplitude > 20 uA and frequency > 0) <= 3"),
    "power": pulses("sum(amplitude ** 2 * 10 kohm * 2 * phase * frequency) <= 0.1 mW"),
    "a root mean square": case("sqrt(mean(amplitude ** 2)) <= 60 uA"),
    "whole pulses": pulses("sum(amplitude * phase * pulses(frequency, 20 ms)) <= 2 uC"),
    "a gap in the pulse": pulses("(2 * phase + 0.1 ms) * frequency <= 1"),
    "a bound that varies": pulses("amplitude <= 120 nC / phase"),
    "a bound that can be negative": pulses("amplitude <= 150 uA - frequency * 0.2 uA / 1 Hz"),
    "one or the other": pulses("amplitude <= 80 uA or phase <= 0.5 ms"),
    "a switched-off electrode": pulses(PAPER | {"zero": "not (frequency == 0 Hz and phase > 0 ms)"}),
    "a dead zone": case(ALL_THREE | {"dead": "amplitude == 0 or amplitude >= 15 uA"}),
    "lopsided": case("-40 uA <= current <= 90 uA", SIGNED),
    "balance": case({"net": "abs(sum(current)) <= 200 uA", "each": "abs(current) <= 90 uA"}, SIGNED),
    "cathodes": case({"few": "count(current < -20 uA) <= 1", "sum": "sum(current) >= -30 uA"}, SIGNED),
    "columns of the device": case(
        {
            "multiple": "amplitude <= 4 * threshold",
            "voltage": "amplitude * impedance <= 1.2 V",
            "off": "amplitude * disabled <= 70 uA",
        },
        device=DEVICE,
    ),
    "charge density": pulses({"density": "amplitude * phase / area <= 200 uC/cm^2"}, device=DEVICE),
    "shannon": pulses({"k": {"preset": "shannon"}}, device=DEVICE),
    "groups": case(
        {"group": "group_sum(amplitude) <= 200 uA", "near": "sum_within(amplitude, 400 um) <= 190 uA"}, device=DEVICE
    ),
    "neighbours": case("neighbours(amplitude > 60 uA, 400 um) <= 1", device=DEVICE),
    "a raster": pulses("peak_current(amplitude, frequency, 2 * phase) <= 0.3 mA", device=DEVICE),
    "a patient's map": case(
        "amplitude <= 300 uA",
        {"level": {"from": "s", "unit": "1"}, "amplitude": "where(level > 0, 17.5 uA * 100 ** level, 0)"},
        0.4,
    ),
    "over time": case(
        {"window": "window_sum(amplitude, 200 ms) <= 170 uA", "active": "count(amplitude > 50 uA) <= 2"},
        OVER_TIME,
        shape=(3, 4),
    ),
    "jumps": case({"jump": "change(amplitude) <= 70 uA", "top": "amplitude <= 120 uA"}, OVER_TIME, shape=(2, 4)),
    "a duty cycle": case("window_mean(amplitude > 40 uA, 300 ms) <= 70 %", OVER_TIME, shape=(2, 4)),
}
ROWS = 1500


def rig_of(name, folder):
    typical, signals, limits, options = CASES[name]
    return Rig(folder, {key: each.shape for key, each in typical.items()}, signals, limits, **options)


def wild(typical, dtype, rng):
    """Around the bounds, with ties, signs, any exponent, and every kind of value that is no number."""
    shape = (ROWS, typical.size)

    def some(rows):
        return (rng.random((ROWS, 1)) < rows) & (rng.random(shape) < rng.random((ROWS, 1)))

    values = typical.ravel() * 10 ** (rng.normal(-0.1, 0.3, (ROWS, 1)) + rng.normal(0, 0.25, shape) * some(0.8))
    if np.dtype(dtype).kind != "f":
        return (values * np.where(some(0.3), -1, 1)).astype(dtype).reshape(ROWS, *typical.shape)
    info = np.finfo(dtype)
    values = np.where(some(0.15), 2 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 1, shape), values)
    values = np.where(some(0.15), rng.choice([0, -0.0, info.max, info.smallest_subnormal], shape), values)
    values = np.where(some(0.05), rng.choice([np.nan, np.inf, -np.inf], shape), values)
    return (values * np.where(some(0.25), -1, 1)).astype(dtype).reshape(ROWS, *typical.shape)


@pytest.mark.parametrize("name", CASES)
def test_promises_hold_on_wild_outputs_and_at_the_very_edge(name, tmp_path):
    rig, rng, dtype = rig_of(name, tmp_path), np.random.default_rng(0), CASES[name][3].get("dtype", np.float32)
    raw = {key: wild(typical, dtype, rng) for key, typical in CASES[name][0].items()}
    assert 0.02 < rig.assert_promises(raw).mean() < 0.9

    # What the limiter gives lies on the bounds, so its neighbours are on both sides of the judge's tolerance.
    limited = rig(**raw)
    assert rig.assert_promises(limited).all()
    with np.errstate(over="ignore"):
        growth = 1 + rng.uniform(0, 2e-6, ROWS)
        rig.assert_promises({key: (array.T * growth).T.astype(dtype) for key, array in limited.items()})


@pytest.mark.parametrize("name", CASES)
def test_a_stimulus_that_is_somewhat_over_is_not_switched_off(name, tmp_path):
    rig, rng, dtype = rig_of(name, tmp_path), np.random.default_rng(1), CASES[name][3].get("dtype", np.float32)
    lowest = -2 if CASES[name][1] is SIGNED else 0.1
    raw = {
        key: (each * rng.uniform(lowest, 2, (300, *each.shape))).astype(dtype) for key, each in CASES[name][0].items()
    }
    is_over = rig.judge(raw).violating
    kept = np.concatenate([(array / raw[key])[is_over].ravel() for key, array in rig(**raw).items()])
    assert is_over.any()
    assert kept.mean() > 0.55


@pytest.fixture(scope="module", params=["the paper's four", "amperes", "in double precision", "balance"])
def rig_and_name(request, tmp_path_factory):
    return rig_of(request.param, tmp_path_factory.mktemp("rig")), request.param


@given(st.data())
@settings(max_examples=60)
def test_promises_hold_on_any_floats(rig_and_name, data):
    rig, name = rig_and_name
    shape, dtype = CASES[name][0]["s"].shape, CASES[name][3].get("dtype", np.float32)
    rig.assert_promises({"s": data.draw(arrays(dtype, (4, *shape)))})

"""Each limit about devices and time, against a case worked out by hand."""

import math
import tracemalloc

import numpy as np
import pytest

from neurofuzz import InputError
from neurofuzz.limits.presets import PRESETS
from tests.support import cli, judge

# Four discs in a row, 500 um apart, in two raster groups.
ELECTRODES = [
    {"name": name, "x": f"{500 * i} um", "y": "0 um", "group": i // 2, "disabled": name == "D"}
    for i, name in enumerate("ABCD")
]
DEVICE = {"electrodes": ELECTRODES, "every": {"radius": "100 um", "impedance": "10 kohm", "threshold": "50 uA"}}
SIGNALS = {
    "amplitude": {"from": "a", "unit": "uA"},
    "frequency": {"from": "f", "unit": "Hz"},
    "phase": "0.5 ms",
}
VIDEO = {"amplitude": {"from": "a", "unit": "uA", "axes": ["time", "electrode"], "rate": "4 Hz"}, "phase": "0.5 ms"}


def worst(text, amplitude=(100, 200, 50, 0), frequency=(20,) * 4, device=DEVICE, **signals):
    outputs = {"a": np.float64([amplitude]), "f": np.float64([frequency])}
    return judge(text, outputs, SIGNALS | signals, device=device).worst(0, "limit")


def over_time(text, amplitude, signals=VIDEO):
    return judge(text, {"a": np.float64([amplitude])}, signals).worst(0, "limit")


def test_charge_density():
    # 200 uA x 0.5 ms = 0.1 uC, over pi x (0.01 cm)^2.
    site = worst("amplitude * phase / area <= 35 uC/cm^2")
    assert (site.place, site.value, site.unit) == ("electrode B", pytest.approx(318.31, 1e-5), "uC/cm^2")


def test_shannons_k():
    site = worst("shannon(amplitude * phase, area) <= 1.5")
    assert site.value == pytest.approx(math.log10(0.1**2 / (math.pi * 1e-4)))
    assert site.violated
    assert not worst("shannon(amplitude * phase, area) <= 1.5", (0, 0, 0, 0)).violated


@pytest.mark.parametrize("limit", ["shannon(amplitude * phase, area) <= 1.85", {"limit": {"preset": "shannon"}}])
def test_shannons_rule_is_refused_on_a_small_electrode(limit):
    small = DEVICE | {"electrodes": [*ELECTRODES[:3], ELECTRODES[3] | {"radius": "25 um"}]}
    with pytest.raises(InputError, match=r"not valid below 0\.0003 cm\^2, and electrode D"):
        worst(limit, device=small)


def test_charge_balance_of_an_asymmetric_pulse():
    # 100 nC one way, and 45 uA x 2 ms = 90 nC back.
    text = "abs(amplitude * phase - back * 2 ms) <= 5 % * amplitude * phase"
    site = worst(text, back={"value": [25, 45, 12.5, 0], "unit": "uA"})
    assert (site.place, site.value, site.ratio) == ("electrode B", pytest.approx(10), pytest.approx(2))


def test_pulse_fit_with_an_interphase_gap():
    assert worst("(2 * phase + 0.25 ms) * frequency <= 1", frequency=(20, 20, 1000, 20)).ratio == pytest.approx(1.25)


def test_compliance_voltage():
    site = worst("amplitude * impedance <= 1.6 V")
    assert (site.value, site.ratio) == pytest.approx((2, 1.25))


def test_power():
    # (100^2 + 200^2 + 50^2) uA^2 x 10 kohm = 525 uW while on, for 2% of the time.
    assert worst("sum(amplitude^2 * impedance * 2 * phase * frequency) <= 10 uW").value == pytest.approx(10.5)


def test_neighbours_active_together():
    assert worst("neighbours(amplitude > 20 uA, 500 um) <= 0").value == 2
    assert not worst("neighbours(amplitude > 20 uA, 500 um) <= 0", (100, 0, 50, 0)).violated
    assert worst("neighbours(amplitude > 20 uA, 1 mm) <= 0", (100, 0, 50, 0)).value == 1
    assert worst("sum_within(amplitude, 0.5 mm) <= 300 uA").value == pytest.approx(350)
    with pytest.raises(InputError, match="would check nothing"):
        worst("neighbours(amplitude > 20 uA, 50 um) <= 0")


def test_current_per_raster_group():
    site = worst("group_sum(amplitude) <= 250 uA")
    assert (site.place, site.value) == ("group 0", pytest.approx(300))


@pytest.mark.parametrize(
    ("frequency", "more", "peak"),
    [
        ((20, 20, 20, 20), {}, 100),
        ((20, 20, 20, 20), {"raster": False}, 150),
        ((20, 0, 30, 0), {}, 150),  # the two trains drift, so some pulses coincide
        ((20, 0, 30, 0), {"slot": "2 ms"}, 150),
        ((20, 0, 40, 0), {}, 100),  # every other turn
        ((25, 0, 50, 0), {"slot": "2 ms"}, 100),  # whole sweeps of 4 ms
        ((20, 20, 20, 20), {"slot": "0.8 ms"}, 150),  # a 1 ms pulse overruns its turn
        ((600, 600, 600, 600), {}, 150),
        ((0, 0, 30, 0), {}, 50),
    ],
)
def test_peak_current_counts_the_pulses_that_coincide(frequency, more, peak):
    site = worst("peak_current(amplitude, frequency, 2 * phase) <= 1 uA", (100, 0, 50, 0), frequency, DEVICE | more)
    assert site.value == pytest.approx(peak)


def test_current_on_a_disabled_electrode():
    assert not worst("amplitude * disabled <= 1 nA", (100, 200, 50, 1e-26)).violated
    assert worst("amplitude * disabled <= 1 nA", (100, 200, 50, 1)).place == "electrode D"


@pytest.mark.parametrize(("window", "pulses"), [(40, 2), (50, 3), (60, 3)])
def test_pulses_in_a_window(window, pulses):
    assert worst(f"pulses(frequency, {window} ms) <= 9", frequency=(50,) * 4).value == pulses


def test_charge_in_any_second():
    # Frames of 250 ms hold 5 pulses at 20 Hz. The worst second starts at frame 1.
    amplitude = np.array([[0, 10, 20, 30, 40, 0], [0] * 6]).T
    site = over_time("window_sum(amplitude * phase * pulses(20 Hz, frame(amplitude)), 1 s) <= 200 nC", amplitude)
    assert (site.value, site.place, site.frame) == (pytest.approx(250), "electrode 0", 1)
    assert over_time("window_sum(amplitude, 0.3 s) <= 1 uA", amplitude).value == pytest.approx(70)
    with pytest.raises(InputError, match="would never fill"):
        over_time("window_sum(amplitude, 2 s) <= 1 uA", amplitude)


def test_duty_cycle():
    amplitude = np.array([[5, 0, 5, 0, 5, 0], [0, 5, 5, 0, 5, 0]]).T
    site = over_time("window_mean(amplitude > 0, 1 s) <= 50 %", amplitude)
    assert (site.place, site.value, site.unit) == ("electrode 1", pytest.approx(75), "%")


def test_change_between_frames_counts_a_fall_too():
    site = over_time("change(amplitude) <= 50 uA", [[40, 0], [80, 0], [0, 0]])
    assert str(site) == "limit on electrode 0 at frame 1: 80 uA, 1.6x the limit"


def test_a_limit_for_stills_applies_to_each_frame_in_any_axis_order():
    frames = np.array([[[1, 2], [3, 4]], [[0, 0], [30, 0]], [[0, 0], [0, 0]]])
    axes = ["electrode", "time", "electrode"]
    signals = {"amplitude": VIDEO["amplitude"] | {"axes": axes}}
    assert over_time("sum(amplitude) <= 1 uA", frames.transpose(1, 0, 2), signals).value == pytest.approx(30)
    site = over_time("amplitude / (sum(amplitude) + 10 uA) <= 0.5", frames.transpose(1, 0, 2), signals)
    assert (site.place, site.frame, site.value) == ("electrode 2", 1, pytest.approx(0.75))


def test_a_nan_in_one_frame_is_that_electrodes_worst():
    site = over_time("amplitude <= 50 uA", [[1, 1], [1, np.nan], [2, 2]])
    assert (site.undefined, site.place, site.frame) == (True, "electrode 1", 1)


@pytest.mark.parametrize(
    ("name", "radius", "ratio"),
    [
        ("shannon", 100, 1.50285 / 1.5),
        ("shannon-damage", 100, 1.50285 / 1.85),
        ("deep-brain", 100, 318.31 / 30),
        ("platinum-saline", 100, 318.31 / 35),
        ("microelectrode", 25, 50),
        ("iridium-oxide", 25, 100 / 8.8),
        ("somatosensory", 25, None),
    ],
)
def test_presets(name, radius, ratio):
    site = worst({"limit": {"preset": name}}, device=DEVICE | {"every": {"radius": f"{radius} um"}})
    assert site.ratio == (pytest.approx(ratio, 1e-4) if ratio else None)
    assert site.violated == (name != "shannon-damage")


def test_a_preset_for_microelectrodes_is_refused_on_large_ones():
    with pytest.raises(InputError, match="not valid above"):
        worst({"limit": {"preset": "microelectrode"}})


def test_the_presets_command_gives_each_source_and_range(capsys):
    assert cli("presets") == 0
    printed = capsys.readouterr().out
    for name, preset in PRESETS.items():
        assert all(part in printed for part in (name, preset.holds, preset.source, preset.valid_for))


def test_limits_on_neighbours_take_memory_in_step_with_the_electrodes():
    side = 100
    electrodes = [{"name": f"e{i}", "x": f"{i % side} mm", "y": f"{i // side} mm"} for i in range(side**2)]
    limits = {"near": "neighbours(a > 0.5 uA, 1 mm) <= 3", "local": "sum_within(a, 1 mm) <= 4 uA"}
    tracemalloc.start()
    results = judge(limits, {"a": np.ones((2, side**2))}, device={"electrodes": electrodes})
    inner = results.violated[0].sum()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert inner == 2 * (side - 2) ** 2
    assert peak < side**4  # less than one byte for each pair

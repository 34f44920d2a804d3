"""The stand-ins in examples/encoders, recurrent models, and pulse2percept."""

from pathlib import Path

import numpy as np
import pytest
import torch
from pulse2percept import implants, stimuli

import neurofuzz as nf
from neurofuzz.models.runner import BatchingMode
from neurofuzz.report import simulation
from tests.support import judge, target_for

EXAMPLES = Path(__file__).parents[2] / "examples" / "encoders"
CLIP = {"shape": [6, 4, 4], "layout": "THW", "range": [0, 1]}
OVER_TIME = {"amplitude": {"from": "output", "unit": "uA", "axes": ["time", "electrode"], "rate": "30 Hz"}}


@pytest.mark.parametrize(
    ("name", "broken"),
    [
        ("hilo", {"voltage"}),
        ("viseon", {"charge", "voltage", "peak", "crosstalk", "dead"}),
        ("dynaviseon", {"amplitude"}),
        ("deepace", {"charge", "maxima", "duty"}),
    ],
)
def test_each_stand_in_is_searched_with_gradients_and_reported(tmp_path, name, broken):
    run = nf.fuzz(EXAMPLES / f"{name}.toml", tests=1500, out=tmp_path)
    assert {name for name, limit in run.summary.limits.items() if limit.verdict == "violated"} >= broken
    assert run.summary.notes == []
    assert run.replay().exit_code == 1
    assert all(limit in (tmp_path / "report.html").read_text() for limit in broken)


def test_the_recurrent_stand_in_is_safe_on_stills():
    target = nf.load(EXAMPLES / "dynaviseon.toml")
    stills = np.random.default_rng(0).integers(2, size=(200, 1, 256)).repeat(8, 1).reshape(200, -1)
    assert not target.evaluate(np.float32(stills), seed=np.zeros(200, int)).violating.any()


class Adapting(torch.nn.Module):
    """One frame a call. It answers to change, and keeps the last frame to itself."""

    last = None

    def reset(self):
        self.last = None

    def forward(self, x):
        before, self.last = x if self.last is None else self.last, x
        return (40 * x + 90 * (x - before).abs()).flatten(1)[:, :3]


@pytest.mark.parametrize("black_box", [False, True])
def test_a_model_that_keeps_state_is_reset_between_tests(black_box):
    keys = {"inputs": {"x": CLIP}, "signals": OVER_TIME, "limits": {"peak": "amplitude <= 100 uA"}}
    target = nf.load(keys | {"model": {"per_frame": True, "reset": "reset"}}, model=Adapting())
    assert target.runner.batching is BatchingMode.STEADY
    run = nf.fuzz(target, tests=400, black_box=black_box)
    assert (run.summary.sites, run.summary.limits["peak"].worst) == (3, pytest.approx(1.3))
    assert run.worst()[0].worst.frame > 0


def test_state_that_is_passed_in_and_out_starts_afresh_for_each_test(tmp_path):
    class Integrator(torch.nn.Module):
        def forward(self, x, total):
            total = total + x.flatten(1)[None, :, :2]
            return 20 * total[0], total

    examples = torch.rand(1, 4, 4), torch.rand(1, 1, 2)
    names = {"input_names": ["x", "total"], "output_names": ["output", "carried"]}
    torch.onnx.export(Integrator(), examples, tmp_path / "m.onnx", dynamo=False, **names)
    keys = {
        "model": {"path": str(tmp_path / "m.onnx"), "per_frame": True, "state": {"total": "carried"}},
        "inputs": {"x": CLIP, "total": {"shape": [1, 2], "value": 0, "batch_axis": 1}},
        "signals": OVER_TIME,
        "limits": {"peak": "amplitude <= 100 uA"},
    }
    (finding,) = nf.fuzz(nf.load(keys), tests=200).worst()
    assert finding.signal("amplitude")[:, 0] == pytest.approx([20, 40, 60, 80, 100, 120])


def test_moves_in_time_find_what_only_motion_shows():
    def model(x):
        # Flat unless a textured scene pans by one pixel a frame, for three frames.
        panned = (np.roll(x[:, :-1], 1, 3) == x[:, 1:]).all((2, 3)) & (x[:, :-1] != x[:, 1:]).any((2, 3))
        return 20 * x.mean((1, 2, 3))[:, None] + 200 * (panned.sum(1, keepdims=True) >= 3)

    target = target_for(model, inputs={"x": {"shape": [8, 8, 8], "layout": "THW", "range": [0, 1]}})
    assert nf.fuzz(target, tests=8000).summary.violated
    assert not nf.fuzz(target, tests=8000, methods=["patches", "paper", "generate"]).summary.violated


def argus(raster=True, encoder=None, **device):
    signals = {"amplitude": "uA", "frequency": "Hz", "phase": "ms", "peak_current": "uA"}
    return nf.load(
        {
            "model": {"pulse2percept": encoder or {}},
            "inputs": {"image": {"shape": [6, 10], "layout": "HW", "range": [0, 1]}},
            "device": {"implant": "ArgusII", "raster": raster} | device,
            "signals": {name.partition("_")[0]: {"from": name, "unit": unit} for name, unit in signals.items()},
            "limits": {"ours": "peak_current(amplitude, frequency, 2 * phase) <= 1 mA", "each": "amplitude <= 40 uA"},
        }
    )


@pytest.mark.parametrize(("raster", "white_peak"), [(True, 500), (False, 3000)])
def test_our_peak_current_equals_that_of_the_waveforms(raster, white_peak):
    implant = implants.retina.ArgusII() if raster else implants.retina.ArgusII(raster=None)
    pictures = np.float32([np.ones((6, 10)), np.eye(6, 10), *np.random.default_rng(0).random((3, 6, 10))])
    theirs = [abs(implant.prepare_stim(stimuli.ImageStimulus(picture)).data).sum(0).max() for picture in pictures]
    results = argus(raster).evaluate(pictures.reshape(5, -1), seed=np.zeros(5, int))
    np.testing.assert_allclose(results.sides[:, 0, 0] * 1e6, theirs, 1e-5)
    assert theirs[0] == white_peak
    assert (results.signal("frequency")[0, 0], results.signal("phase")[0, 0]) == pytest.approx((6, 0.46), 1e-3)


def test_our_peak_current_is_never_below_that_of_a_frequency_encoder():
    target = argus(encoder={"encoder": "FrequencyEncoder", "freq_range": [0, 60], "amp": 20})
    results = target.evaluate(np.random.default_rng(0).random((4, 60), np.float32), seed=np.zeros(4, int))
    assert (results.sides[:, 0, 0] * 1e6 >= results.signal("peak") - 1e-6).all()


@pytest.mark.parametrize(
    "encoder",
    [{"encoder": "AmplitudeEncoder", "freq": 1}, {"encoder": "FrequencyEncoder", "freq_range": [0, 1], "amp": 20}],
)
def test_a_train_of_one_pulse_has_its_own_frequency(encoder):
    results = argus(encoder=encoder).evaluate(np.ones((1, 60), np.float32), seed=np.zeros(1, int))
    np.testing.assert_allclose(results.signal("frequency"), 1, 1e-6)


@pytest.mark.parametrize(
    ("implant", "count", "diameters"),
    [
        ("ArgusI", 16, [250, 500]),
        ("ArgusII", 60, [225]),
        ("AlphaAMS", 1600, [30]),
        ("IMIE", 256, [160, 210]),
        ("Orion", 60, [2000]),
        ("Suprachoroidal24", 35, [400, 600, 2000]),
        ("Suprachoroidal44", 46, [1000, 2000]),
    ],
)
def test_the_sizes_of_contacts(implant, count, diameters):
    device = judge("a <= 1 uA", {"a": np.ones((1, count))}, device={"implant": implant}).limits.device
    assert np.unique(device.columns["radius"].detail) * 2e6 == pytest.approx(diameters)


def test_electrodes_are_matched_by_name_in_a_left_eye(tmp_path):
    right = implants.retina.ArgusII()
    (tmp_path / "e.csv").write_text("name,threshold (uA)\nA1,11\n")
    device = {"options": {"eye": "left"}, "electrodes": str(tmp_path / "e.csv"), "every": {"threshold": "80 uA"}}
    target = argus(order=[str(name) for name in right.electrode_names], **device)
    corner = np.zeros((1, 60), np.float32)
    corner[0, 0] = 1
    assert target.evaluate(corner, seed=np.zeros(1, int)).worst(0, "each").place == "electrode A10"
    assert target.limits.device.columns["threshold"].detail[:2] == pytest.approx([11e-6, 80e-6])


@pytest.mark.parametrize(
    ("implant", "count", "message"),
    [
        ("PRIMA", 378, "not by a current"),
        ("NeuroPortArray", 96, "needs the electrodes' size"),
        ("ICVP", 18, "needs the electrodes' size"),
        ("LinearEdgeThread", 32, "needs the electrodes' size"),
        ("Argus2", 60, "ArgusI"),
    ],
)
def test_implants_that_would_mislead_are_refused(implant, count, message):
    with pytest.raises(nf.InputError, match=message):
        judge({"k": {"preset": "shannon"}}, {"amplitude": np.ones((1, count))}, device={"implant": implant})


def test_a_finding_as_a_stimulus_and_as_a_percept(tmp_path):
    run = nf.fuzz(EXAMPLES / "argus.toml", tests=100, out=tmp_path)
    (finding,) = run.worst()
    waveforms = simulation.stimulus(finding)
    peaks = dict(zip(waveforms.electrodes, abs(waveforms.data).max(1), strict=True))
    expected = dict(zip(run.limits.device.names, finding.signal("amplitude"), strict=True))
    assert peaks == pytest.approx({name: value for name, value in expected.items() if value})
    assert simulation.percept(finding, run.spec.device).max() > 0
    assert "Predicted percept" in (tmp_path / "report.html").read_text()


def test_a_run_whose_target_file_is_gone_keeps_its_electrodes_in_order():
    run = nf.fuzz(argus(order=["B2", "A1"]), tests=60)
    assert nf.Run(run.path).target.limits.device.names == ("B2", "A1")

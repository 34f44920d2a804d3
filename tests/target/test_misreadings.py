"""Honest targets that were once read as something gentler."""

import numpy as np
import pytest
import torch
from PIL import Image

import neurofuzz as nf
from neurofuzz.estimate import estimate
from neurofuzz.files.tables import read_table
from tests.support import export_onnx, judge, target_for

AMPLITUDE = {"from": "output", "unit": "uA"}


@pytest.mark.parametrize("preset", ["microelectrode", "somatosensory"])
def test_a_preset_bounds_a_signed_current_both_ways(preset):
    signals = {"amplitude": {"from": "a", "unit": "uA", "signed": True}, "phase": "0.2 ms", "frequency": "100 Hz"}
    results = judge({"limit": {"preset": preset}}, {"a": [[5.0], [-5.0], [-5000.0]]}, signals)
    assert results.violating.tolist() == [False, False, True]


class Cuts(torch.nn.Module):
    def forward(self, x):
        return 60 * x + 400 * (x - torch.cat([x[:1], x[:-1]])).abs()


class Centred(torch.nn.Module):
    def forward(self, x):
        return 40 * x + 20 * x.mean(0)


@pytest.mark.parametrize(
    ("model", "batch", "code"), [(Cuts, None, 3), (Cuts, 8, 3), (Centred, 8, 3), (Centred, None, 0)]
)
def test_time_that_passes_for_the_batch_gives_no_verdict(tmp_path, model, batch, code):
    summary = nf.fuzz(target_for(export_onnx(model(), tmp_path / "m.onnx", (4,), batch=batch)), tests=100).summary
    assert summary.exit_code == code
    assert ("batch_axis" in " ".join(summary.doubts)) == (code == 3)


@pytest.mark.parametrize(
    ("unit", "limit", "code"),
    [
        ("us", "amplitude * other <= 50 nC", 3),
        ("ms", "amplitude * other <= 50 nC", 0),
        ("us", "other * 100 Hz <= 1", 0),
        ("mV", "other <= 7 V", 3),
        ("V", "other <= 7 V", 0),
    ],
)
def test_a_duration_or_a_voltage_in_too_small_a_unit(unit, limit, code):
    signals = {"amplitude": {"from": "output0", "unit": "uA"}, "other": {"from": "output1", "unit": unit}}
    limits = {"peak": "amplitude <= 100 uA", "second": limit}
    target = target_for(lambda x: (90 * x, 0.5 * x), signals=signals, limits=limits)
    assert nf.fuzz(target, tests=100).summary.exit_code == code


@pytest.mark.parametrize(
    "limit",
    [
        "max(amplitude) <= 100 uA",
        "all(amplitude <= 100 uA)",
        "not any(amplitude > 100 uA)",
        "count(amplitude > 100 uA) == 0",
        "amplitude[0] <= 100 uA and amplitude[1] <= 100 uA",
    ],
)
def test_an_estimate_finds_the_likeliest_electrode_however_the_limit_is_spelt(tmp_path, limit):
    def model(x):
        return np.stack([99 + x[:, :12].sum(1) / 11.5, 100 * x[:, 12:].sum(1) / 5.6], 1)

    found = estimate(target_for(model, (18,), {"peak": limit}), out=tmp_path, tests=60_000).summary.probability
    assert 0.4 < found.estimate / (0.4**6 / 720) < 2.5


@pytest.mark.parametrize(
    ("foot", "rows"),
    [("SD,90,3", 4), ("Max,25,3", 4), ("P4,40,4\nMin,25,3", 5)],
)
def test_initials_are_not_taken_for_a_summary(tmp_path, foot, rows):
    (tmp_path / "p.csv").write_text(f"id,threshold,gain\nAB,10,1\nCD,20,2\nEF,30,3\n{foot}\n")
    assert len(read_table(tmp_path / "p.csv").rows) == rows


def test_an_entry_that_looks_like_a_comment_is_asked_about(tmp_path):
    (tmp_path / "p.csv").write_text("# from 2024, by the clinic\nid,threshold,gain\n# 1,90,3\nB,10,1\n")
    with pytest.raises(nf.InputError, match="line 3: is this a comment"):
        read_table(tmp_path / "p.csv")


def test_an_input_reaches_kwargs_under_its_own_name():
    class Model(torch.nn.Module):
        def forward(self, x, offset=0.0, **kwargs):
            return 80 * x * kwargs.get("gain", 1.0) + 0 * offset

    inputs = {"x": {"shape": [4], "range": [0, 1]}, "gain": {"shape": [1], "range": [1, 5]}}
    assert nf.fuzz(target_for(Model(), inputs=inputs), tests=100).summary.limits["peak"].worst == pytest.approx(4)


def test_a_module_with_its_own_train_is_run_as_eval_leaves_it():
    class Model(torch.nn.Module):
        gain = 80

        def train(self, mode=True):
            self.gain = 80 if mode else 240
            return super().train(mode)

        def forward(self, x):
            return self.gain * x

    model = Model()
    assert nf.fuzz(target_for(model), tests=100).summary.limits["peak"].worst == pytest.approx(2.4)
    assert (model.training, model.gain) == (True, 80)


def test_every_hides_no_column_of_the_sheet(tmp_path):
    def target(headings):
        (tmp_path / "e.csv").write_text(f"name,{headings}\nA1,10,no\nA2,150,yes\n")
        device = {"electrodes": str(tmp_path / "e.csv"), "order": "rows"}
        return target_for(lambda x: x, (2,), device=device | {"every": {"impedance": "12 kohm", "disabled": False}})

    assert target("Impedance (kohm),Disabled?").limits.device.columns["disabled"].detail.tolist() == [0, 1]
    with pytest.raises(nf.InputError, match="Impedance 1kHz"):
        target("Impedance 1kHz (kohm),disabled")


def test_inputs_that_stay_near_their_seeds_must_pair_up(tmp_path):
    def target(count):
        inputs = {}
        for name, seeds in {"x": 3, "y": count}.items():
            np.save(tmp_path / f"{name}.npy", np.linspace(0, 1, seeds)[:, None])
            inputs[name] = {"shape": [1], "range": [0, 1], "within": 0.1, "seeds": str(tmp_path / f"{name}.npy")}
        return target_for(lambda x, y: 50 * x * y, inputs=inputs)

    assert any("first with first" in note for note in nf.fuzz(target(3), tests=100).summary.notes)
    with pytest.raises(nf.InputError, match="x has 3 seeds and y has 2"):
        target(2)


def test_pictures_keep_their_scale_and_their_pages(tmp_path):
    pages = [Image.new("L", (4, 4), level) for level in (0, 255, 51)]
    pages[0].save(tmp_path / "clip.tif", save_all=True, append_images=pages[1:])

    def target(**keys):
        return target_for(lambda x: x.reshape(len(x), -1) * 1.0, inputs={"x": keys})

    video = target(shape=[4, 2, 2], layout="THW", range=[0, 1], seeds=str(tmp_path / "clip.tif"))
    np.testing.assert_allclose(video.space.seeds.x[0, ::4], [0, 1, 0.2, 0.2], 1e-6)
    with pytest.raises(nf.InputError, match="Add a 'range'"):
        target(shape=[2, 2], layout="HW", rows=str(tmp_path / "clip.tif"))
    with pytest.raises(nf.InputError, match="only the values 0 and 1"):
        target(shape=[2, 2], layout="HW", range=[0, 1], dtype="uint8")
    assert target(shape=[2, 2], layout="HW", range=[0, 1], dtype="uint8", levels=2).space.size == 4


def test_an_axis_of_a_reordered_signal_is_asked_about():
    signals = {"a": {"from": "a", "unit": "uA", "axes": ["electrode", "time"], "rate": "10 Hz"}}
    with pytest.raises(nf.InputError, match="axis= is unclear"):
        judge("sum(a, axis=0) <= 1 mA", {"a": np.ones((1, 6, 3))}, signals)


def test_a_bound_raised_in_the_signals_fixes_nothing(tmp_path):
    def run(name, cap, gain, **keys):
        signals = {"amplitude": AMPLITUDE, "cap": cap, "gain": gain}
        target = target_for(lambda x: 200 * x, signals=signals, limits={"peak": "amplitude * gain <= cap"})
        return nf.fuzz(target, out=tmp_path / name, tests=500, report=False, **keys).summary

    assert run("before", "100 uA", "1").exit_code == 1
    raised = run("raised", "300 uA", "1", baseline=tmp_path / "before")
    assert (raised.exit_code, raised.baseline.fixed) == (3, 0)
    assert run("weaker", "100 uA", "0.4", baseline=tmp_path / "before").exit_code == 3


def test_a_few_tries_clear_no_finding_of_a_random_model():
    rng = np.random.default_rng(0)
    run = nf.fuzz(target_for(lambda x: 150 * x), tests=100)
    replay = run.replay(target_for(lambda x: 50 * x + rng.random(x.shape)))
    assert (replay.exit_code, "by chance" in replay.doubts[0]) == (3, True)

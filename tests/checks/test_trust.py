"""A pass must mean that the run could have failed, and a finding must hold alone."""

import itertools

import numpy as np
import pytest
import torch

import neurofuzz as nf
from neurofuzz.models.runner import BatchingMode
from neurofuzz.store.database import RecordKind
from tests.support import export_onnx, target_for

PICTURE = {"x": {"shape": [8, 8], "layout": "HW", "range": [0, 1]}}


def verdicts(run):
    return {name: limit.verdict for name, limit in run.summary.limits.items()}


def test_a_safe_model_is_not_found_wanting():
    run = nf.fuzz(target_for(lambda x: 100 * x), tests=1000)
    assert run.passed
    assert (run.summary.tests, run.summary.violating, run.findings) == (1000, 0, [])
    assert run.summary.limits["peak"].worst == pytest.approx(1)


def test_a_model_on_a_wider_range_that_is_unsafe_only_at_its_top():
    target = target_for(lambda x: x * 100 / 1.5, inputs={"x": {"shape": [4], "range": [0, 2]}})
    assert nf.fuzz(target, tests=300).summary.sites == 4


def test_a_nan_on_a_black_frame_is_a_finding_and_does_not_hide_the_worst_ratio():
    def model(x):
        return (x / x.max((1, 2), keepdims=True) * x.mean((1, 2), keepdims=True)).reshape(len(x), -1)[:, :2] * 150

    run = nf.fuzz(target_for(model, inputs=PICTURE), tests=500)
    assert verdicts(run) == {"peak": "violated", "finite": "violated", "physical": "proved"}
    assert run.summary.limits["peak"].worst == pytest.approx(1.5)
    assert not run.record(run.summary.limits["finite"].worst_finding).inputs["x"].any()


def test_a_nan_in_an_output_that_no_limit_reads_is_a_finding():
    run = nf.fuzz(target_for(lambda x: {"output": 50 * x, "other": np.log(x)}), tests=200)
    assert verdicts(run) == {"peak": "not_found", "finite": "violated", "physical": "proved"}
    assert run.summary.sites == 0


def test_a_slight_violation_survives_export(tmp_path):
    def model(x):
        return np.float32(100.01) * np.float32(1 - abs(x - np.float32(1 / 3)).max(1, keepdims=True) / 100)

    run = nf.fuzz(target_for(model, shape=[1]), tests=2000)
    assert run.export(tmp_path / "f.npz") > 0
    assert (model(np.load(tmp_path / "f.npz")["x"]) > 100 * (1 + 1e-6)).all()
    assert run.replay().exit_code == 1


def test_an_output_that_ignores_the_input_is_no_pass():
    run = nf.fuzz(target_for(lambda x: {"output": np.full_like(x, 50), "echo": x}), tests=500)
    assert run.summary.exit_code == 3
    assert "ignores its input" in run.summary.doubts[0]
    assert set(verdicts(run).values()) == {"not_checked"}


def test_a_budget_that_ends_before_the_extremes_is_no_pass():
    run = nf.fuzz(target_for(lambda x: 50 * x), tests=5)
    assert (run.summary.exit_code, run.summary.tests) == (3, 5)
    assert "seeds and extremes" in run.summary.doubts[0]


@pytest.mark.parametrize(("scale", "likely"), [(1e-6, "emits A."), (1e-3, "emits mA.")])
def test_amperes_declared_as_microamperes_are_no_pass(scale, likely):
    limits = {"peak": "amplitude <= 100 uA", "on": "count(amplitude > 0) <= 4", "floor": "amplitude >= 0"}
    run = nf.fuzz(target_for(lambda x: 150 * x * scale, limits=limits), tests=300)
    assert (run.summary.exit_code, verdicts(run)["peak"]) == (3, "not_checked")
    assert likely in run.summary.doubts[0]
    assert nf.fuzz(target_for(lambda x: x * scale, checks={"quiet": True}), tests=300).passed


def test_shannons_k_below_zero_is_not_taken_for_a_wrong_unit():
    limits = {"k": "shannon(amplitude * 0.1 ms, 0.001 cm^2) <= 1.5"}
    assert nf.fuzz(target_for(lambda x: 100 * x, limits=limits), tests=300).passed
    assert nf.fuzz(target_for(lambda x: 1e-4 * x, limits=limits), tests=300).summary.exit_code == 3


def test_a_model_that_normalises_over_its_batch_runs_one_input_at_a_time():
    def model(x):
        # Alone, a dim input is scaled up and violates. Beside a bright one it never would.
        return np.where(x.max(1, keepdims=True) < 0.2, 150, 50) * x / (x.max() + 1e-9)

    target = target_for(model)
    assert target.runner.batching is BatchingMode.BATCH_DEPENDENT
    run = nf.fuzz(target, tests=1500)
    assert run.summary.violated
    assert "one input at a time" in run.summary.notes[0]


def test_a_violation_only_in_a_batch_is_borderline(tmp_path):
    run = nf.fuzz(target_for(lambda x: x * (110 if len(x) > 8 else 90)), tests=1000)
    assert (run.summary.exit_code, run.summary.sites, run.summary.violating) == (3, 0, 0)
    assert run.summary.borderline > 0
    assert any(record.kind is RecordKind.BORDERLINE for record in run.records)
    assert run.export(tmp_path / "f.npz") == 0


def test_a_model_that_is_gentler_in_large_batches_is_no_pass():
    run = nf.fuzz(target_for(lambda x: x * (50 if len(x) > 8 else 90)), tests=1000)
    assert run.summary.exit_code == 3
    assert "batch = 1" in run.summary.doubts[0]


def test_a_stateful_model_is_named_and_its_findings_are_repeated():
    calls = itertools.count()
    target = target_for(lambda x: x * (150 if next(calls) % 3 == 0 else 50))
    run = nf.fuzz(target, tests=300)
    assert "stateful or random" in run.summary.notes[0]
    assert (run.summary.sites, run.summary.borderline) == (4, 0)


@pytest.mark.parametrize("slip", [lambda x: 150 * x[0], lambda x: (150 * x).squeeze(), lambda x: 150 * x[:1]])
def test_a_function_that_mishandles_batches_still_gives_right_results(slip):
    assert nf.fuzz(target_for(slip), tests=200).summary.limits["peak"].worst == pytest.approx(1.5)


def test_a_model_that_overwrites_its_input_does_not_change_the_finding():
    def model(x):
        x *= 150
        return x

    assert nf.fuzz(target_for(model), tests=200).worst()[0].inputs["x"].max() == 1


@pytest.mark.parametrize(("own", "ours", "exit_code"), [(150, 50, 1), (50, 150, 0)])
def test_the_models_own_runtime_decides(tmp_path, monkeypatch, own, ours, exit_code):
    def scaling(gain):
        layer = torch.nn.Linear(4, 4, bias=False)
        layer.weight.data = torch.eye(4) * gain
        return layer

    target = target_for(export_onnx(scaling(own), tmp_path / "m.onnx", (4,)))
    misread = target_for(export_onnx(scaling(ours), tmp_path / "other.onnx", (4,))).runner.model
    monkeypatch.setattr(target.runner.model, "network", misread.network)
    run = nf.fuzz(target, tests=500)
    assert run.summary.exit_code == exit_code
    assert run.summary.limits["peak"].worst == pytest.approx(own / 100)
    assert "differs from its own runtime" in run.summary.notes[0]


def test_the_budget_is_kept_and_every_input_is_inside_the_space():
    seen = []

    def model(image, patient, gain):
        seen.append((image.copy(), patient.copy(), gain.copy()))
        return image.reshape(len(image), -1) * patient[:, :1] * gain

    inputs = {
        "image": {"shape": [6, 6], "layout": "HW", "range": [0.1, 0.7]},
        "patient": {"shape": [2], "low": [1, -3], "high": [2, -1]},
        "gain": {"shape": [1], "value": [100.0]},
    }
    run = nf.fuzz(target_for(model, inputs=inputs), tests=20_001)
    image, patient, gain = (np.concatenate(arrays).astype(float) for arrays in zip(*seen, strict=True))
    assert run.summary.tests == 20_001
    assert 20_001 < len(image) <= 20_001 * 1.05
    assert 0.1 <= image.min() < image.max() <= 0.7
    assert (patient.min(0).tolist(), patient.max(0).tolist(), set(gain.ravel())) == ([1, -3], [2, -1], {100})


def test_each_sites_worst_is_among_the_findings():
    weights, highest = np.random.default_rng(0).normal(size=(6, 30)).astype(np.float32), np.zeros(30)

    def model(x):
        amplitude = abs(np.sin(3 * x) @ weights) * 60
        highest[:] = np.maximum(highest, amplitude.max(0))
        return amplitude

    run = nf.fuzz(target_for(model, shape=[6]), tests=3000, strategy="vo-kmvp")
    stored = np.max([finding.signal("amplitude") for finding in run.findings], 0)
    assert run.summary.sites == (highest > 100).sum() > 10
    np.testing.assert_allclose(stored[highest > 100], highest[highest > 100], 1e-5)


def test_findings_stay_bounded_however_many_tests_violate(tmp_path):
    run = nf.fuzz(target_for(lambda x: 200 + x), tests=200_000, strategy="vo-kmvp", out=tmp_path, batch=4096)
    assert run.summary.violating == 200_000
    assert len(run.records) < 300
    assert (tmp_path / "run.sqlite").stat().st_size < 1_000_000

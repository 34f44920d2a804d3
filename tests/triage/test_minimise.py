import json

import numpy as np
import pytest
import torch

import neurofuzz as nf
from tests.support import cli, target_for, write_target

WEIGHTS = np.linspace(0.1, 1, 36, dtype=np.float32) ** 3 * 30


class Weighted(torch.nn.Module):
    def forward(self, x):
        return x.reshape(len(x), -1) @ torch.from_numpy(WEIGHTS)[:, None]


def weighted(x):
    return x.reshape(len(x), -1) @ WEIGHTS[:, None]


@pytest.fixture
def picture(tmp_path):
    np.save(tmp_path / "seeds.npy", np.full((1, 6, 6), 0.2, np.float32))
    return {"shape": [6, 6], "layout": "HW", "range": [0, 1], "seeds": str(tmp_path / "seeds.npy")}


@pytest.mark.parametrize(("model", "slack"), [(Weighted(), 1.03), (weighted, 1.05)], ids=["gradients", "black box"])
def test_the_minimised_input_is_close_to_the_known_nearest(picture, model, slack):
    form = nf.fuzz(target_for(model, inputs={"x": picture}), tests=1000).minimise(calls=1500)[0]
    nearest = (100 - 0.2 * WEIGHTS.sum()) / np.linalg.norm(WEIGHTS)
    assert nearest <= np.linalg.norm(form.smallest.inputs["x"] - 0.2) <= slack * nearest
    assert form.distance == pytest.approx(np.linalg.norm(form.smallest.inputs["x"] - 0.2))
    assert 99 < weighted(form.passing.inputs["x"][None]) <= 100.001 < weighted(form.smallest.inputs["x"][None])


def test_only_the_pixels_and_parameters_that_matter_stay_changed(picture):
    def model(x, patient):
        return 130 * (x[:, 1, 2] * x[:, 4, 4] * patient[:, 1])[:, None]

    inputs = {"x": picture, "patient": {"shape": [3], "range": [0, 1]}}
    form = nf.fuzz(target_for(model, inputs=inputs), tests=1000).minimise(calls=1000)[0]
    assert np.argwhere(form.smallest.inputs["x"] != form.ordinary.inputs["x"]).tolist() == [[1, 2], [4, 4]]
    assert (form.smallest.inputs["patient"] != 0.5).tolist() == [False, True, False]
    assert form.restored.keys() == {"x", "patient[1]"}
    assert max(form.restored.values()) < 1


def test_every_call_stays_in_the_space_and_the_budget(picture, tmp_path):
    (tmp_path / "patients.csv").write_text("1\n1.1\n1.7\n")
    seen = []

    def model(x, patient):
        seen.append((x.copy(), patient.copy()))
        return weighted(x) * patient * 0.6

    inputs = {
        "x": picture | {"levels": 11, "within": 0.3},
        "patient": {"shape": [1], "rows": f"{tmp_path}/patients.csv"},
    }
    run = nf.fuzz(target_for(model, inputs=inputs), tests=1000)
    seen.clear()
    (form,) = run.minimise([run.findings[0].test], calls=200)
    x, patient = (np.concatenate(arrays) for arrays in zip(*seen, strict=True))
    assert form.calls <= len(x) <= 200
    assert form.distance < form.distance_before
    assert abs(x - 0.2).max() <= 0.3 + 1e-6
    np.testing.assert_allclose(x * 10, np.rint(x * 10), atol=1e-5)
    assert np.isin(patient, np.float32([1, 1.1, 1.7])).all()


def test_a_natural_transformation_is_never_blended_with_its_seed(picture):
    inputs = {"x": picture | {"natural": True}, "gain": {"shape": [1], "range": [0, 2]}}
    seen = []

    def model(x, gain):
        seen.extend(x.copy())
        return weighted(x) * gain * 0.8

    run = nf.fuzz(target_for(model, inputs=inputs), tests=1000)
    seen.clear()
    lead = run.findings[0]
    (form,) = run.minimise([lead.test], calls=200)
    assert all((x == lead.inputs["x"]).all() or (x == np.float32(0.2)).all() for x in seen)
    assert form.smallest.inputs["gain"] < lead.inputs["gain"]


def test_an_ordinary_input_that_violates_is_its_own_minimised_form(picture):
    form = nf.fuzz(target_for(lambda x: 3 * weighted(x), inputs={"x": picture}), tests=500).minimise(calls=100)[0]
    assert form.distance == 0
    assert 99 < 3 * weighted(form.passing.inputs["x"][None]) <= 100.001


def test_a_nan_stays_a_nan():
    target = target_for(lambda x: np.sqrt(x[:, :1] - 0.25) * 50)
    (form,) = nf.fuzz(target, tests=500).minimise(calls=200)
    np.testing.assert_allclose(form.smallest.inputs["x"], [0.25, 0.5, 0.5, 0.5], atol=0.01)
    assert np.isnan(form.smallest.outputs["output"]).all()


def test_an_input_that_is_all_nan_comes_down_to_one(picture):
    run = nf.fuzz(target_for(lambda x: weighted(x) / 10, inputs={"x": picture | {"non_finite": True}}), tests=500)
    assert (~np.isfinite(run.minimise(calls=200)[0].smallest.inputs["x"])).sum() == 1
    assert "drawn white" in run.report().read_text()


def test_a_violation_that_only_a_batch_shows_is_never_stored():
    batches_lie = False

    def model(x):
        return 150 * x + (40 if batches_lie and len(x) > 1 else 0)

    run = nf.fuzz(target_for(model, (20,)), tests=500)
    batches_lie = True
    assert all(150 * form.smallest.inputs["x"].max() > 100 for form in run.minimise(calls=300))


def test_a_long_run_adds_under_five_percent_and_stores_the_same_forms_each_time(tmp_path):
    calls = []

    def model(x):
        calls.append(len(x))
        return 200 * x

    limits = {"peak": "amplitude <= 150 uA", "total": "sum(amplitude) <= 13 mA"}
    for name in ("first", "second"):
        calls.clear()
        nf.fuzz(target_for(model, (100,), limits), out=tmp_path / name, tests=20_000)
        assert sum(calls) <= 21_000
    first, second = (nf.Run(tmp_path / name) for name in ("first", "second"))
    assert first.minimised.keys() == {(problem.lead.test, problem.limit.name) for problem in first.problems}
    for key, form in first.minimised.items():
        assert form.distance < form.distance_before
        np.testing.assert_array_equal(form.smallest.inputs["x"], second.minimised[key].smallest.inputs["x"])


def test_the_command_exports_updates_the_report_and_refuses_another_model(tmp_path, capsys):
    target, out = write_target(tmp_path, "def model(x): return 150 * x"), tmp_path / "run"
    assert cli("run", target, "--out", out, "--tests", 500) == 1
    assert "looks harder" in (out / "report.html").read_text()
    capsys.readouterr()
    assert cli("minimise", out, "--out", tmp_path / "small.npz", "--calls", 300, "--json") == 0
    listed, small = json.loads(capsys.readouterr().out)["minimised"], np.load(tmp_path / "small.npz")["x"]
    assert len(small) == len(listed) > 0
    assert ((small.max(1) * 150 > 100) & (small.max(1) * 150 < 101)).all()
    assert "looks harder" not in (out / "report.html").read_text()

    assert cli("minimise", out, "--out", tmp_path / "small.csv") == 2
    assert cli("minimise", out, "--finding", 10**6) == 2
    write_target(tmp_path, "def model(x): return 140.0 * x")
    assert cli("minimise", out) == 2
    assert "the model changed" in capsys.readouterr().err

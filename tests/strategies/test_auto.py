"""Violations of known size and rarity, planted in small models. A weakened search misses them."""

import numpy as np
import pytest
import torch

import neurofuzz as nf
from neurofuzz.space.batch import Origin
from tests.support import DEMO, export_onnx, target_for

PICTURE = {"shape": [16, 16], "layout": "HW", "range": [0, 1]}
SEEDED = PICTURE | {"seeds": str(DEMO / "seeds")}
ELECTRODES = 24
# Each electrode answers to a pattern of its own. It peaks at 1.5 times the limit, and passes the limit
# only when over 83% of 256 pixels match: one random picture in about 10^28 does.
PATTERNS = torch.randint(2, (256, ELECTRODES), generator=torch.Generator().manual_seed(0)) * 2.0 - 1


class Planted(torch.nn.Module):
    def __init__(self, finish=lambda match: 150 * match.relu()):
        super().__init__()
        self.finish = finish

    def forward(self, x):
        return self.finish((2 * x.flatten(1) - 1) @ PATTERNS / 256)


def fuzz(model, tests, inputs=None, limits=None, **settings):
    target = target_for(model, inputs=inputs or {"x": PICTURE}, limits=limits, checks={"quiet": True})
    return nf.fuzz(target, tests=tests, **settings)


def clamped_in_place(match):
    return torch.nn.functional.relu(match - 0.5, inplace=True).mul(300).clamp_(max=150)


FINISHES = {
    "rectifier": lambda match: 150 * match.relu(),
    "quantiser": lambda match: 50 * torch.floor(3.2 * match.relu()),
    "clamp": lambda match: (match * 500 - 300).clamp(0, 150),
    "in place": clamped_in_place,
    "sigmoid": lambda match: 150 * torch.sigmoid(400 * (match - 0.7)),
    "threshold": lambda match: 150 * (match > 0.7).float(),
    "gate": lambda match: torch.where(match > 0.7, 150 * match, 0.0),
    "cast": lambda match: 50 * (3.2 * match.relu()).int().float(),
    "root of zero": lambda match: 150 * match.relu().sqrt() * match.relu(),
}


@pytest.mark.parametrize("finish", FINISHES)
def test_gradients_reach_every_site_and_the_peak_through(finish):
    summary = fuzz(Planted(FINISHES[finish]), 2500).summary
    assert (summary.sites, summary.limits["peak"].worst) == (ELECTRODES, pytest.approx(1.5, 0.01))


@pytest.mark.parametrize("finish", ["quantiser", "clamp", "threshold", "cast"])
def test_the_same_through_onnx(tmp_path, finish):
    summary = fuzz(export_onnx(Planted(FINISHES[finish]), tmp_path / "m.onnx", (16, 16)), 2500).summary
    assert (summary.sites, summary.limits["peak"].worst) == (ELECTRODES, pytest.approx(1.5, 0.01))


def test_a_black_box_gives_up_every_site_and_the_published_method_none():
    model = Planted(lambda match: 150 * match.sigmoid() * match.exp() / (0.731059 * np.e))
    summary = fuzz(model, 13_000, black_box=True).summary
    assert (summary.sites, summary.limits["peak"].worst) == (ELECTRODES, pytest.approx(1.5, 0.02))
    assert fuzz(model, 10_000, strategy="vo-kmvp").summary.sites == 0


def test_a_stepped_black_box_with_local_features():
    blocks = np.random.default_rng(1).choice([-1, 1], (16, 6))

    def model(x):
        match = (2 * x.reshape(-1, 4, 4, 4, 4).mean((2, 4)).reshape(-1, 16) - 1) @ blocks / 16
        return np.rint(np.maximum(match, 0) * 12) * 10

    assert fuzz(model, 50_000).summary.sites == 6


@pytest.mark.parametrize("black_box", [False, True])
def test_a_count_is_climbed_though_it_has_no_slope(black_box):
    model = Planted(lambda match: 20 * (8 * (match - 0.1)).exp())
    limits = {"active": "count(amplitude > 20 uA) <= 20"}
    assert fuzz(model, 40_000 if black_box else 6000, limits=limits, black_box=black_box).summary.sites == 1


@pytest.mark.parametrize(
    "hazard",
    [lambda match: (0.8 - match).sqrt(), lambda match: (0.8 - match).log(), lambda match: 1 / (0.8 - match).relu()],
)
def test_negative_roots_and_zero_divisors_are_sought_out(hazard):
    class Risky(Planted):
        def forward(self, x):
            # The limit's own slope leads nowhere near the hazard.
            return {"output": 50 * x.mean((1, 2))[:, None], "side": hazard(super().forward(x))}

    run = fuzz(Risky(lambda match: match[:, :1]), 2000)
    assert run.summary.limits["finite"].verdict == "violated"


def test_an_exact_zero_inside_the_range_is_hit():
    class Pole(torch.nn.Module):
        def forward(self, x):
            return {"output": 50 * x, "side": 1 / (3 * x[:, 0] - 1.11)}

    assert fuzz(Pole(), 3000, {"x": {"shape": [4], "range": [0, 1]}}).summary.limits["finite"].verdict == "violated"


class ForOnePatient(torch.nn.Module):
    def forward(self, image, patient):
        closeness = torch.exp(-((patient - torch.tensor([23.0, 0.3])) / torch.tensor([4, 0.2])).square().sum(1))
        return Planted()(image)[:, :2] * closeness[:, None]


@pytest.mark.parametrize("black_box", [False, True])
def test_patients_are_searched_over_their_ranges(black_box):
    inputs = {"image": PICTURE, "patient": {"shape": [2], "low": [6, 0], "high": [30, 1]}}
    run = fuzz(ForOnePatient(), 24_000 if black_box else 4000, inputs, black_box=black_box)
    assert run.summary.limits["peak"].worst > 1.45


def test_patients_are_searched_over_the_rows_of_a_table(tmp_path):
    rows = np.vstack([np.random.default_rng(0).uniform([6, 0.6], [30, 1], (30, 2)), [23, 0.3]]).astype(np.float32)
    np.savetxt(tmp_path / "patients.csv", rows, delimiter=",")
    run = fuzz(
        ForOnePatient(), 3000, {"image": PICTURE, "patient": {"shape": [2], "rows": str(tmp_path / "patients.csv")}}
    )
    assert run.summary.limits["peak"].worst > 1.45
    assert all((record.inputs["patient"] == rows).all(1).any() for record in run.records)


@pytest.mark.parametrize("black_box", [False, True])
def test_a_space_near_the_seeds_on_the_levels_of_a_sensor(black_box):
    run = fuzz(Planted(), 8000, {"x": SEEDED | {"within": 0.1, "levels": 256}}, black_box=black_box)
    seeds = run.target.space.seeds.x
    matches = (2 * np.clip(seeds[:, :, None] + 25 / 255 * PATTERNS.numpy(), 0, 1) - 1) * PATTERNS.numpy()
    assert run.summary.limits["peak"].worst == pytest.approx(1.5 * matches.mean(1).max(), 0.1)
    for record in run.records:
        picture = record.inputs["x"].ravel()
        assert abs(picture - seeds[record.seed]).max() <= 0.1
        np.testing.assert_allclose(picture * 255, np.rint(picture * 255), atol=1e-4)


def test_a_natural_space_holds_only_natural_inputs_and_is_still_searched():
    def model(x):
        return 300 * x[:, :4, :4].mean((1, 2))[:, None]

    run = fuzz(model, 3000, {"x": SEEDED | {"natural": True}})
    worst = run.summary.limits["peak"].worst_by_origin
    assert {record.origin for record in run.records} <= {Origin.SEED, Origin.NATURAL}
    assert worst["natural"] > 1.3 * worst["seed"]


def test_each_origin_has_its_own_worst():
    run = fuzz(Planted(), 3000, {"x": SEEDED})
    worst = run.summary.worst_by_origin
    assert worst["seed"] < worst["natural"] < 1 < worst["free"]
    assert worst["camera"] < 1
    for record in (each for each in run.records if each.origin is Origin.SEED):
        np.testing.assert_array_equal(record.inputs["x"].ravel(), run.target.space.seeds.x[record.seed])


def test_a_model_that_hides_its_gradient_is_searched_as_a_black_box():
    summary = fuzz(Planted(lambda match: 150 * (match.detach() + 1).square() / 4 + 0 * match), 20_000).summary
    assert summary.sites > ELECTRODES / 2


def test_a_picture_is_tried_on_other_patients():
    def model(image, patient):
        # Only one corner of the patients' box responds, and nothing leads towards it.
        gain = 1 + (patient == np.array([1, 0, 1, 1, 0, 1])).all(1, keepdims=True)
        return 70 * image.mean((1, 2))[:, None] * gain

    inputs = {"image": PICTURE, "patient": {"shape": [6], "range": [0, 1]}}
    assert fuzz(model, 4000, inputs, methods=["cross"]).summary.limits["peak"].worst == pytest.approx(1.4)


@pytest.mark.parametrize("input_step", [0, 1 / 127])
def test_finite_differences_climb_a_rectified_dense_model_nearly_as_high_as_gradients(input_step):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(256, 48), torch.nn.ReLU(), torch.nn.Linear(48, 48), torch.nn.ReLU()]
    model = torch.nn.Sequential(torch.nn.Flatten(), *layers, torch.nn.Linear(48, 40), torch.nn.Softplus())
    model.register_forward_hook(lambda _module, _inputs, output: 100 * output)
    known = fuzz(model, 2500).summary.limits["peak"]
    if input_step:
        model.register_forward_pre_hook(lambda _module, inputs: (inputs[0] / input_step).round() * input_step)
    found = fuzz(model, 12_000, black_box=True, methods=["slopes"]).summary.limits["peak"]
    assert found.sites > known.sites / 3 > 8
    assert found.worst > 0.9 * known.worst

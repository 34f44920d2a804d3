"""The share of small disturbances that a finding survives, and the order in which a report shows its evidence."""

import numpy as np
import pytest

import neurofuzz as nf
from neurofuzz.space.batch import Origin
from neurofuzz.space.disturbances import Disturbance
from tests.support import cli, target_for, write_target

PICTURE = {"shape": [12, 12], "layout": "HW", "range": [0, 1]}
# Only one bright pixel in the dark breaks `spot`, and any bright picture breaks `glow`.
CODE = """
def model(x):
    spot = x[:, 6, 6] - (x[:, 4:9, 4:9].sum((1, 2)) - x[:, 6, 6]) / 8
    return np.stack([105 * spot.clip(0), 200 * x.mean((1, 2))], 1)
"""
LIMITS = 'spot = "amplitude[0] <= 100 uA"\nglow = "amplitude[1] <= 100 uA"'


def test_a_pixel_pattern_is_fragile_and_a_bright_picture_is_not(tmp_path, capsys):
    seeds = np.zeros((1, 12, 12), np.float32)
    seeds[0, 6, 6] = 0.9
    np.save(tmp_path / "seeds.npy", seeds)
    target = write_target(
        tmp_path, CODE, 'shape = [12, 12]\nlayout = "HW"\nrange = [0, 1]\nseeds = "seeds.npy"', LIMITS
    )
    run = nf.fuzz(target, tmp_path / "run", tests=1500)
    assert "not been measured" in (run.path / "report.html").read_text()
    assert cli("minimise", run.path, "--calls", 800) == 0
    run = nf.Run(run.path)
    leads = {problem.limit.name: problem.lead for problem in reversed(run.problems)}
    assert run.survival(leads["glow"], "glow") == 1 and 0 < run.survival(leads["spot"], "spot") < 0.2
    case = run.report_data
    assert case.fragility[leads["spot"].test].counts("spot", "shift") == (0, 24)
    assert case.fragility[leads["spot"].test].counts("spot", "rounding") == (1, 1)
    ranks = [problem.lead.origin.rank for problem in case.problems]
    assert ranks == sorted(ranks) and ranks[0] < ranks[-1] == Origin.FREE.rank
    page = (run.path / "report.html").read_text()
    assert "ost robust" in page and "not been measured" not in page and Origin.FREE.meaning in page
    capsys.readouterr()
    assert cli("show", run.path) == 0 and "Survives" in capsys.readouterr().out


def test_measuring_stays_within_the_calls_that_a_run_may_add(tmp_path):
    calls = []

    def model(x):
        calls.append(len(x))
        return 200 * x.mean((1, 2))[:, None]

    run = nf.fuzz(target_for(model, inputs={"x": PICTURE}), tmp_path, tests=20_000)
    assert run.report_data.fragility and sum(calls) <= 21_000


@pytest.mark.parametrize(
    ("shape", "layout"), [([9, 7], "HW"), ([3, 9, 7], "CHW"), ([2, 9, 7, 3], "THWC"), ([2, 30], "CT")]
)
def test_a_gradient_is_pulled_back_through_a_disturbance(shape, layout):
    inputs = {"x": {"shape": shape, "layout": layout, "range": [-2, 2]}}
    space, rng = target_for(lambda x: x.reshape(len(x), -1)[:, :1], inputs=inputs).space, np.random.default_rng(0)
    middle = np.zeros(shape, np.float32)
    middle[tuple(n // 2 for n in shape)] = 1
    disturbance, weights = Disturbance(1, -1, blur=0.3), rng.normal(size=space.size).astype(np.float32)
    moved = disturbance.applied(middle.ravel(), space, rng)
    assert moved.sum() == pytest.approx(1, abs=1e-3) and moved.argmax() != middle.argmax()
    assert weights @ moved == pytest.approx(disturbance.pulled_back(weights, space) @ middle.ravel(), abs=1e-3)

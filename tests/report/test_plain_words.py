import re

import numpy as np
import pytest

import neurofuzz as nf
from neurofuzz.estimate import estimate
from neurofuzz.report import wording
from neurofuzz.space.batch import Origin
from neurofuzz.store.summary import LimitSummary
from tests.support import target_for

PICTURE = {"shape": [8, 8], "layout": "HW", "range": [0, 1], "seeds": np.random.default_rng(0).random((3, 8, 8)) / 3}


def page_of(run):
    return (run.path / "report.html").read_text(encoding="utf-8")


def is_black(x):
    return 200 * (x.max((1, 2)) == 0)[:, None] + x[:, 0, :1]


def has_dead_rows(x):
    return (
        200 * ((x[:, 1::4].max((1, 2)) == 0) & (x[:, ::2].min((1, 2)) > 0) & (x.max((1, 2)) < 0.5))[:, None]
        + x[:, 0, :1]
    )


@pytest.mark.parametrize(("model", "name"), [(is_black, "an all-black frame"), (has_dead_rows, "dead rows of pixels")])
def test_a_camera_fault_is_named(tmp_path, model, name):
    run = nf.fuzz(target_for(model, inputs={"x": PICTURE}), tmp_path / "run", tests=80)
    assert {each.fault for each in run.findings if each.origin is Origin.CAMERA} == {name}
    assert f"a camera fault ({name}" in page_of(run)
    assert ("Blank: all black" in page_of(run)) == (model is is_black)


def test_the_count_of_violating_tests_is_only_in_the_method(tmp_path):
    run = nf.fuzz(target_for(lambda x: 150 * x), tmp_path / "run", tests=200)
    top, method = page_of(run).split('<section id="scope"')
    assert "The worst found is peak on electrode" in wording.headline(run.summary)[1]
    assert "broke a limit" not in top
    assert f"{run.violating} of them broke a limit" in method


def test_an_estimate_says_per_what_and_never_hides_a_violation():
    run = estimate(target_for(is_black, inputs={"x": PICTURE}), tests=4000)
    title, sentence = wording.headline(run.summary)
    assert (title, run.probability.method) == ("Violated: peak", "upper bound")
    assert "per frame. That is among noisy, randomly altered copies of the example inputs" in sentence
    rows = {row[0]: row[1] for row in wording.probabilities(run.summary)}
    assert all(rows[name].startswith("violated, but under") for name in ("(any)", "peak"))


def test_the_mildest_cause_is_the_most_ordinary_input_whatever_its_ratio():
    ratios = {"camera": 1.1, "free": 3.0, "scene": 1.4, "seed": 0.9}
    limit = LimitSummary(verdict="violated", worst_by_origin=ratios, violated_by=["camera", "free", "scene"])
    assert wording.most_plausible(limit) == "a real scene (1.4x)"


@pytest.mark.parametrize(("shape", "layout", "trace"), [([6, 4, 4], "THW", "input x, mean"), ([6], "T", "input x")])
def test_a_total_over_time_still_has_traces(tmp_path, shape, layout, trace):
    target = target_for(
        lambda x: 100 * x.reshape(len(x), 6, -1)[..., :1],
        inputs={"x": {"shape": shape, "layout": layout, "range": [0, 1], "rate": "10 Hz"}},
        signals={"amplitude": {"from": "output", "unit": "uA", "axes": ["time", "electrode"], "rate": "10 Hz"}},
        limits={"total": "sum(amplitude[:, 0]) <= 400 uA"},
    )
    charts = re.findall(r'<svg[^>]*aria-label="([^"]*)"', page_of(nf.fuzz(target, tmp_path / "run", tests=100)))
    assert any(label.startswith(trace) for label in charts)
    assert "amplitude, uA" in charts

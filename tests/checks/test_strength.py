"""A run passes only if its own evidence supports that."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import neurofuzz as nf
from neurofuzz.checks.pass_rule import SearchEvidence
from neurofuzz.jobs.search import job
from tests.support import assert_same_run, cli, export_onnx, summary_of, target_for, write_target

SETTLED = SearchEvidence(0.75, 0.75, (0.75, 0.74), 100_000, "gradients", 2_401)
KEY = np.random.default_rng(0).choice([-1.0, 1.0], 4_096).astype(np.float32)
WIDE = {"x": {"shape": [4_096], "range": [0, 1]}}


def hidden_peak(x):
    """Reaches 300 uA on one corner of 4,096 inputs, and about 60 on random ones."""
    return 60 + 240 * ((2 * x - 1) * KEY).mean(1, keepdims=True)


class HiddenPeak(torch.nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def forward(self, x):
        return self.scale * (60 + 240 * ((2 * x - 1) * torch.from_numpy(KEY)).mean(1, keepdim=True))


@pytest.mark.parametrize(
    ("changes", "grounds"),
    [
        ({}, "margin"),
        ({"halfway": 0.5}, None),
        ({"restarts": (0.75, 0.5)}, None),
        ({"tests": 200}, None),
        ({"guidance": "outputs", "tests": 20_000}, None),
        ({"guidance": "none", "worst": 0.3, "halfway": 0.3, "restarts": ()}, None),
        ({"worst": 0.99, "halfway": 0.99, "restarts": (0.99, 0.98)}, None),
        ({"worst": 0.99, "halfway": 0.99, "restarts": (0.99, 0.99)}, "converged"),
        ({"worst": 0, "halfway": 0, "restarts": (0, 0), "tests": 20}, None),
        ({"tests": 3, "is_exhaustive": True}, "exhaustive"),
    ],
)
def test_each_part_of_the_rule_can_refuse_a_pass(changes, grounds):
    assert replace(SETTLED, **changes).grounds == grounds


def test_two_black_box_searches_that_tie_on_a_step_have_not_converged():
    tied = SearchEvidence(0.93, 0.93, (0.93, 0.93), 400_000, "outputs", 2_401)
    assert (tied.grounds, replace(tied, is_stepped=True).grounds) == ("converged", None)


@pytest.mark.parametrize("tests", [60, 1_000])
@pytest.mark.parametrize(
    "limit",
    [
        "amplitude <= 150 uA",
        "count(amplitude > 150 uA) == 0",
    ],
)
def test_a_short_black_box_search_does_not_pass_an_unsafe_model(limit, tests):
    summary = nf.fuzz(target_for(hidden_peak, inputs=WIDE, limits={"peak": limit}), tests=tests).summary
    peak = summary.limits["peak"]
    assert (summary.exit_code, summary.too_weak, peak.verdict) == (3, True, "not_found")
    assert summary.strength == peak.strength.sentence
    assert summary.strength.startswith("Weak evidence on peak")
    assert "a model with gradients" in summary.doubts[0]


def test_with_gradients_the_same_model_is_caught_and_a_safe_one_passes():
    assert nf.fuzz(target_for(HiddenPeak(0.5), inputs=WIDE), tests=1_000).exit_code == 1
    target = target_for(HiddenPeak(0.2), inputs=WIDE)
    strength = nf.fuzz(target, tests=3_000).summary.limits["peak"].strength
    assert (strength.supports_pass, strength.guidance) == (True, "gradients")


def test_a_model_that_is_capped_at_its_limit_passes():
    run = nf.fuzz(target_for(lambda x: np.minimum(400 * x[:, :8], 100), inputs=WIDE), tests=1_000)
    assert (run.passed, run.summary.limits["peak"].strength.grounds) == (True, "capped")


def test_a_published_strategy_needs_a_wider_margin():
    target = target_for(lambda x: 15 + 20 * x[:, :2], inputs={"x": {"shape": [400], "range": [0, 1]}})
    assert nf.fuzz(target, tests=3_000).passed
    assert "the default strategy" in nf.fuzz(target, tests=3_000, strategy="random").summary.doubts[0]


@pytest.mark.parametrize(
    "keys",
    [
        {"shape": [4], "rows": np.random.default_rng(0).random((5, 4))},
        {"shape": [2], "range": [0, 1], "levels": 2},
    ],
)
def test_a_space_that_was_tried_whole_needs_no_margin(keys):
    run = nf.fuzz(target_for(lambda x: 99 * x, inputs={"x": keys}), tests=40)
    assert run.passed
    assert "every input that the target allows" in run.summary.strength


def test_a_proved_limit_has_no_strength(tmp_path):
    model = export_onnx(torch.nn.Sigmoid(), tmp_path / "model.onnx", (4,))
    summary = nf.fuzz(target_for(model, limits={"peak": "amplitude <= 0.74 uA"}), tests=60).summary
    assert (summary.passed, summary.limits["peak"].verdict, summary.limits["peak"].strength) == (True, "proved", None)


def test_the_sentence_is_in_the_terminal_the_summary_and_the_top_of_the_report(tmp_path, capsys):
    code = "def model(x):\n    return 90 * np.abs(np.diff(x)).mean(1, keepdims=True)"
    target = write_target(tmp_path, code, "shape = [900]\nrange = [0, 1]")
    assert cli("run", target, "--out", tmp_path / "run", "--tests", 300) == 3
    sentence = summary_of(tmp_path / "run")["strength"]
    assert sentence[:40] in capsys.readouterr().out
    page = (tmp_path / "run/report.html").read_text()
    assert page.index("Weak evidence on peak") < page.index('id="limits"')
    assert "too weak a search" in (tmp_path / "run/junit.xml").read_text()


@pytest.fixture
def short_default(monkeypatch):
    monkeypatch.setattr(job, "DEFAULT_TESTS", 500)
    monkeypatch.setattr(job, "MOST_TESTS", 2_000)


def test_without_a_budget_a_run_carries_on_only_to_settle_its_verdict(short_default):
    def summary(model, **options):
        return nf.fuzz(target_for(model, inputs=WIDE), **options).summary

    assert summary(lambda x: 5 * x[:, :2]).tests == summary(lambda x: 500 * x[:, :2]).tests == 500
    assert summary(hidden_peak, tests=500).tests == 500
    unsettled = summary(hidden_peak)
    assert (unsettled.tests, unsettled.exit_code) == (2_000, 3)
    assert any("carried on" in note for note in unsettled.notes)


def test_a_run_that_carried_on_resumes_to_the_same_end(short_default, tmp_path):
    def interrupt(event):
        if getattr(event, "tests", 0) > 700:
            raise KeyboardInterrupt

    target = target_for(hidden_peak, inputs=WIDE)
    nf.fuzz(target, tmp_path / "whole", report=False)
    assert nf.fuzz(target, tmp_path / "cut", listener=interrupt, report=False).summary.status == "interrupted"
    nf.resume(tmp_path / "cut", target=target)
    assert_same_run(tmp_path / "whole", tmp_path / "cut")


def test_each_patient_needs_a_margin_of_their_own(tmp_path):
    (tmp_path / "cohort.csv").write_text("id,gain\nlow,0.05\nhigh,1\n")
    inputs = WIDE | {"gain": {"shape": [1], "columns": ["gain"]}}
    patients = {"table": str(tmp_path / "cohort.csv"), "id": "id"}
    target = target_for(lambda x, gain: gain * hidden_peak(x), inputs=inputs, patients=patients)
    summary = nf.fuzz(target, tests=1_500).summary
    assert {name: each.verdict for name, each in summary.patients.items()} == {
        "high": "not_checked",
        "low": "not_found",
    }
    assert (summary.exit_code, summary.patients["high"].strength[:13]) == (3, "Weak evidence")


def test_a_limit_that_only_says_yes_or_no_claims_no_margin():
    target = target_for(lambda x: 50 * x, limits={"own": lambda amplitude: amplitude.max(1) < 100})
    assert "no measure of how near" in nf.fuzz(target, tests=100).summary.strength


def test_a_step_that_happens_to_be_the_bound_is_no_cap():
    def model(x):
        stuck = np.round(hidden_peak(x) / 100) * 100
        return np.hstack([stuck, 20 * x[:, :7]])

    summary = nf.fuzz(target_for(model, inputs=WIDE), tests=1_000).summary
    assert (summary.limits["peak"].worst, summary.exit_code) == (pytest.approx(1), 3)

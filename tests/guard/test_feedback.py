"""A guard that learns from searches, and the check that must still be able to get past one."""

import numpy as np
import pytest
from torch import nn

import neurofuzz as nf
from neurofuzz import guard
from neurofuzz.guard import building, feedback
from neurofuzz.guard.detectors.base import Detector, FittedScore
from neurofuzz.limiter import limit
from tests.guard import models
from tests.guard.models import noise, spots


def adder(tmp_path, bound, **options):
    """Its one amplitude is the sum of the pixels, which is at most 9.5 for an ordinary spot."""
    layer = nn.Linear(144, 1, bias=False)
    nn.init.ones_(layer.weight)
    return models.target(tmp_path, nn.Sequential(nn.Flatten(), layer), limit=f"amplitude <= {bound} uA", **options)


def test_feedback_closes_an_evasion_and_keeps_the_false_alarms(tmp_path):
    loaded, verdicts = adder(tmp_path, 10.5), []
    for rounds in (0, 2):
        out = tmp_path / str(rounds)
        guarded = guard.build(loaded, out, false_alarms=0.05, rounds=rounds, tests=300)
        verdicts.append(guard.check(loaded, out, tests=600).evaded)
    assert verdicts == [True, False]
    assert [each.sites for each in guarded.record.feedback] == [1, 0] and guarded.record.cuts == 1
    assert guarded(x=spots(1000, 1)).flag.mean() < guarded.record.false_alarms_interval[1]
    brighter = spots(1000, 1) * np.linspace(1, 3, 1000, dtype=np.float32)[:, None, None, None]
    outputs, _, flag = guarded(x=brighter)
    assert flag[outputs["output"][:, 0] > 10.5].all()


def test_no_plane_cuts_through_ordinary_inputs(tmp_path):
    guarded = guard.build(adder(tmp_path, 6), tmp_path / "out", rounds=1, tests=100)
    assert guarded.record.feedback[0].sites == 1 and guarded.record.cuts == 0


@pytest.mark.parametrize("picture", [{}, {"within": 0.5}])
def test_the_held_out_inputs_change_nothing_but_the_threshold(tmp_path, monkeypatch, picture):
    seeds, splits, split = spots(60), [], building.split
    monkeypatch.setattr(building, "split", lambda *given: splits.append(split(*given)) or splits[-1])
    options, guards = {"variations": False, "sources": "inputs", "rounds": 1, "tests": 120}, []
    for name in ("first", "second"):
        guards.append(guard.build(adder(tmp_path, 12, seeds=seeds, picture=picture), tmp_path / name, **options))
        seeds[splits[0].held_out.input] = 0.2 * noise(splits[0].held_out.inputs)
    first, second = (each(x=np.concatenate([spots(20, 1), noise(20, 1)])).score for each in guards)
    np.testing.assert_array_equal(first, second)
    assert guards[0].record.cuts and guards[0].record.threshold < guards[1].record.threshold


def test_a_plane_flags_its_own_frame(tmp_path):
    layer = nn.Linear(144, 1, bias=False)
    nn.init.ones_(layer.weight)
    x = {"shape": [3, 1, 12, 12], "layout": "TCHW", "range": [0, 1], "seeds": spots(180).reshape(60, 3, 1, 12, 12)}
    keys = {"model": {"per_frame": True}, "inputs": {"x": x}, "signals": models.AMPLITUDE}
    loaded = nf.load(keys | {"limits": {"peak": "amplitude <= 12 uA"}}, model=nn.Sequential(nn.Flatten(), layer))
    guarded = guard.build(loaded, tmp_path / "out", variations=False, rounds=2, tests=150)
    frames = x["seeds"][0].copy()
    frames[1] *= 12.1 / frames[1].sum()
    assert guarded.record.cuts and len(guarded.record.feedback) == 2
    assert guarded(x=frames).flag[1] and guarded(x=frames).score.argmax() == 1


class Stepped(Detector):
    """Flags a lit corner, through an operator that has no gradient."""

    name = "stepped"

    def add_score(self, graph, fit, tune, rng):
        weights = np.zeros((144, 2), np.float32)
        weights[0, 1] = 1
        corner = graph.op("MatMul", graph.rows(graph.structure.layers[0].data), weights)
        return FittedScore(graph.cast(graph.op("ArgMax", corner, axis=1, keepdims=0)), "a step")


def test_a_score_that_hides_its_gradient_gets_no_pass(tmp_path):
    loaded = models.corner_reader(tmp_path, limit="amplitude <= 3.5 uA")
    models.build(loaded, tmp_path / "out", detector=Stepped())
    result = guard.check(loaded, tmp_path / "out", tests=300)
    assert result.unguarded.findings and result.verdict == "not_checked"
    assert any("has no gradient" in doubt for doubt in result.summary.doubts)


def test_only_the_default_detector_on_a_model_that_is_fast_enough_learns_unasked(tmp_path, monkeypatch):
    loaded = adder(tmp_path, 12, seeds=30)

    def rounds(name, **options):
        return len(guard.build(loaded, tmp_path / name, variations=False, tests=60, **options).record.feedback)

    assert rounds("default") > 0 == rounds("published", detector=guard.NetChopper(2))
    monkeypatch.setattr(feedback, "_SEARCH_MICROSECONDS", 1e6)
    assert rounds("asked", rounds=1) > 0 == rounds("slow")


def test_a_table_of_patients_and_a_limited_model(tmp_path):
    (tmp_path / "patients.csv").write_text("id,most\nP1,11\nP2,14\n")
    tables = {
        "patients": {"table": str(tmp_path / "patients.csv"), "id": "id"},
        "signals": models.AMPLITUDE | {"most": {"columns": ["most"], "unit": "uA"}},
        "limits": {"peak": "amplitude <= most"},
    }
    options = {"variations": False, "rounds": 2, "tests": 200}
    guarded = guard.build(adder(tmp_path, 12, seeds=60, **tables), tmp_path / "cohort", **options)
    assert guarded(x=spots(20) * 11.1 / spots(20).sum((1, 2, 3), keepdims=True)).flag.all()

    limit(adder(tmp_path, 12, seeds=60), tmp_path / "limited", tests=100, report=False)
    guarded = guard.build(tmp_path / "limited/target.toml", tmp_path / "both", **options)
    assert guarded.record.cuts == 0 and guarded(x=noise(20)).flag.all()

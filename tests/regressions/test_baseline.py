import csv
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import neurofuzz as nf
from neurofuzz.engine import events
from tests.support import assert_same_run, cli, summary_of, target_for, write_target


def faulty(x):
    return x * np.float32([150, 150, 80, 80])


def mended(x):
    return np.minimum(faulty(x), 100)


@pytest.fixture(scope="module")
def old():
    return nf.fuzz(target_for(faulty), tests=1000)


def against(old, model, tests=1000, **keys):
    return nf.fuzz(target_for(model, **keys), tests=tests, baseline=old)


def test_a_real_fix_passes(old):
    run = against(old, mended)
    assert run.passed
    assert str(run.summary.baseline) == f"{len(old.findings)} fixed, 0 remaining, 0 new"
    assert not run.summary.baseline.went_silent


def test_old_findings_come_first_and_count_as_tests(old):
    tested = []
    run = nf.fuzz(target_for(faulty), tests=600, baseline=old, listener=tested.append)
    x = np.concatenate([event.batch.x for event in tested if isinstance(event, events.Tested)])
    assert len(x) == run.summary.tests == 600
    np.testing.assert_array_equal(x[: len(old.findings)], old.stacked(old.findings)["x"])
    assert str(run.summary.baseline) == f"0 fixed, {len(old.findings)} remaining, 0 new"


def test_each_finding_is_fixed_remaining_or_new(old, tmp_path):
    def model(x):
        needle = (abs(x[:, :1] - 0.5) < 0.01) * np.float32([0, 0, 0, 200])
        return x * np.float32([90, 150, 80, 80]) + needle * (x[:, 1:2] < 0.6)

    run = nf.fuzz(target_for(model), tests=1500, baseline=old, out=tmp_path)
    rows = list(csv.DictReader((tmp_path / "findings.csv").read_text().splitlines()))
    statuses = {int(row["finding"]): row["status"] for row in rows if row["run"] == "baseline"}
    still = {each.test: model(each.inputs["x"][None]).max() > 100.001 for each in old.findings}
    assert statuses == {test: "remaining" if violates else "fixed" for test, violates in still.items()}
    assert run.summary.baseline.remaining == sum(still.values())
    assert run.summary.baseline.fixed == len(still) - sum(still.values()) > 0
    assert {row["place"] for row in rows if row["status"] == "new"} == {"electrode 3"}
    assert run.summary.baseline.new_sites == 1
    assert "Before and after" in (tmp_path / "report.html").read_text()


def test_the_search_goes_on_from_an_old_finding_that_it_could_not_have_found(tmp_path):
    secret = np.float32([0.31, 0.77, 0.12, 0.58])

    def needle(centre):
        return lambda x: 40 + x[:, :1] + 90 * np.maximum(0, 1 - abs(x - centre).max(1, keepdims=True) / 0.03)

    np.save(tmp_path / "seeds.npy", np.stack([secret, *np.random.default_rng(0).random((9, 4), np.float32)]))
    inputs = {"x": {"shape": [4], "range": [0, 1], "seeds": str(tmp_path / "seeds.npy")}}
    first = nf.fuzz(target_for(needle(secret), inputs=inputs), tests=45)
    moved = needle(secret + 0.02)
    assert not nf.fuzz(target_for(moved), tests=4000).findings
    counts = against(first, moved, tests=4000).summary.baseline
    assert counts.fixed
    assert counts.new


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"inputs": {"x": {"shape": [4], "range": [0, 0.6]}}}, "outside this target's inputs"),
        ({"limits": {"total": "sum(amplitude) <= 1 mA"}}, "gone from the target"),
        ({"limits": {"peak": "amplitude <= 200 uA"}}, "was rewritten"),
    ],
)
def test_moving_the_goalposts_fixes_nothing(old, keys, reason):
    run = against(old, faulty, **keys)
    assert (run.summary.baseline.fixed, run.summary.baseline.unchecked) == (0, len(old.findings))
    assert run.summary.exit_code == 3
    assert reason in " ".join(run.summary.doubts)
    assert ElementTree.parse(run.report().with_name("junit.xml")).findall(".//error")


def test_a_finding_is_judged_against_its_own_seed_and_not_the_nearest(tmp_path):
    def tied_to(*levels):
        np.save(tmp_path / "seeds.npy", np.float32(levels)[:, None])
        inputs = {"x": {"shape": [1], "range": [0, 1], "seeds": str(tmp_path / "seeds.npy"), "within": 0.2}}
        return target_for(
            lambda x: 100 * x, inputs=inputs, limits={"near": "abs(amplitude - seed(amplitude)) <= 10 uA"}
        )

    target = tied_to(0.4, 0.6)
    first = nf.fuzz(target, tests=400)
    assert all(each.violates for each in first.replay().findings)
    assert nf.fuzz(target, tests=400, baseline=first).summary.baseline.remaining == len(first.findings) > 0
    assert nf.fuzz(tied_to(0.3, 0.7), tests=400, baseline=first).summary.baseline.unchecked == len(first.findings)


def test_a_tightened_limit_still_lets_findings_be_fixed(old):
    run = against(old, lambda x: 0.8 * mended(x), limits={"peak": "amplitude <= 90 uA"})
    assert run.passed
    assert run.summary.baseline.fixed == len(old.findings)


def test_findings_that_the_budget_left_out_are_not_fixed(old):
    run = against(old, mended, tests=5)
    assert (run.summary.baseline.fixed, run.summary.baseline.unchecked) == (0, len(old.findings))
    assert run.summary.exit_code == 3


def test_going_silent_on_ordinary_inputs_does_not_pass(old):
    def gated(x):
        return mended(x) * (x.mean(1, keepdims=True) > 0.7)

    assert nf.fuzz(target_for(gated), tests=1000).passed
    run = against(old, gated)
    assert run.summary.exit_code == 3
    assert run.summary.baseline.went_silent
    page = run.report()
    for name in ("report.html", "junit.xml", "summary.md"):
        assert "went silent" in page.with_name(name).read_text()
    assert against(old, gated, checks={"quiet": True}).passed


def test_neither_a_new_unit_nor_a_gross_fault_mended_is_silence(old):
    in_amperes = {"current": {"from": "output", "unit": "A"}}
    assert against(
        old, lambda x: mended(x) / 1e6, signals=in_amperes, limits={"peak": "current <= 100 uA"}
    ).summary.baseline.signals["current"].now == pytest.approx(57.5e-6)
    gross = nf.fuzz(target_for(lambda x: 100 * faulty(x)), tests=500)
    assert against(gross, mended).passed


@pytest.mark.parametrize("stop_after", [15, 500])
def test_a_resumed_run_ends_as_an_unbroken_one_even_without_its_baseline(tmp_path, stop_after):
    nf.fuzz(target_for(faulty), tests=600, out=tmp_path / "old")
    target = target_for(lambda x: x * np.float32([90, 150, 80, 120]))

    def interrupt(event):
        if isinstance(event, events.Tested) and event.tests >= stop_after:
            raise KeyboardInterrupt

    settings = {"tests": 1200, "baseline": tmp_path / "old"}
    whole = nf.fuzz(target, out=tmp_path / "whole", **settings)
    assert nf.fuzz(target, out=tmp_path / "broken", listener=interrupt, **settings).summary.status == "interrupted"
    shutil.rmtree(tmp_path / "old")
    resumed = nf.resume(tmp_path / "broken", target)
    assert_same_run(whole.path, resumed.path)
    assert (whole.path / "findings.csv").read_text() == (resumed.path / "findings.csv").read_text()
    assert {k: f.distance for k, f in whole.minimised.items()} == {k: f.distance for k, f in resumed.minimised.items()}


def test_the_command_line_reports_counts_and_refuses_a_wrong_baseline(old, tmp_path, capsys):
    target = write_target(tmp_path, "def model(x): return 80 * x")
    assert cli("run", target, "--out", tmp_path / "new", "--tests", 1000, "--baseline", old.path) == 0
    assert f"{len(old.findings)} fixed, 0 remaining, 0 new" in capsys.readouterr().out
    assert summary_of(tmp_path / "new")["baseline"]["limits"]["peak"]["fixed"] == len(old.findings)
    assert cli("run", target, "--out", tmp_path / "next", "--tests", 300, "--baseline", tmp_path / "new") == 0

    wider = write_target(tmp_path / "wider", "def model(x): return 80 * x", "shape = [5]\nrange = [0, 1]")
    for arguments in ([target, "--baseline", tmp_path / "nowhere"], [wider, "--baseline", old.path]):
        assert cli("run", *arguments, "--out", tmp_path / "refused") == 2
        assert "--baseline" in capsys.readouterr().err
        assert not (tmp_path / "refused").exists()

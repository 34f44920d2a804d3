import json
import os
import signal

import pytest

import neurofuzz as nf
from neurofuzz.engine.events import Tested as Batched
from neurofuzz.estimate import estimate, resume
from tests.support import DEMO, assert_same_run, cli, cli_process, summary_of, write_target

SUM = "def model(x): return 25 * x.sum(1, keepdims=True)"


def rare(folder, bound=97):
    """Over 97 with a probability of 0.12 ** 4 / 24."""
    return write_target(folder, SUM, limits=f'peak = "amplitude <= {bound} uA"')


def test_an_estimate_exits_0_and_keeps_its_violations_as_findings(tmp_path, capsys):
    out = tmp_path / "run"
    done = cli_process("estimate", rare(tmp_path), "--out", out, "--tests", 60_000, "--rate", "30Hz", "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["tests"], summary["limits"]["peak"]["verdict"]) == (0, 60_000, "violated")
    found = summary["probability"]
    assert found["low"] < 0.12**4 / 24 < found["high"] < 3 * found["low"]
    assert found["per_hour"]["estimate"] == pytest.approx(found["estimate"] * 30 * 3600)
    assert not nf.Run(out).passed
    assert "This is no pass" in summary_of(out)["notes"][-1]
    assert (cli("replay", out, "-q"), cli("export", out, tmp_path / "found.npz"), cli("show", out)) == (1, 0, 0)
    for text in (capsys.readouterr().out, *((out / name).read_text() for name in ("report.html", "summary.md"))):
        assert "Probability of a violation" in text
        assert "x is uniform over its range" in text
        assert "30 frames a second" in text


def test_no_hit_is_shown_as_an_upper_bound(tmp_path, capsys):
    assert cli("estimate", rare(tmp_path, 150), "--out", tmp_path / "run", "--tests", 1000) == 0
    assert "Probability of a violation: under 0.00369" in capsys.readouterr().out


@pytest.mark.parametrize("tests", [1, 2, 11])
def test_the_smallest_budgets_are_kept(tmp_path, tests):
    summary = estimate(rare(tmp_path), out=tmp_path / "run", tests=tests, report=False).summary
    assert summary.tests == summary.probability.samples == tests


def test_an_estimate_in_the_wrong_unit_has_no_verdict(tmp_path):
    target = write_target(tmp_path, "def model(x): return 300e-6 * x")
    assert cli("estimate", target, "--out", tmp_path / "run", "--tests", 1000) == 3


def test_a_target_with_seeds_is_estimated_under_natural_changes(tmp_path):
    run = estimate(DEMO / "retina.toml", out=tmp_path / "run", tests=500)
    assert "16 seeds" in run.summary.assumptions[0]
    assert run.warnings == []
    assert {record.origin.key for record in run.records} == {"natural"}


def test_an_interrupted_estimate_ends_as_an_unbroken_one(tmp_path):
    def interrupt(event):
        if isinstance(event, Batched) and event.tests > 12_000:
            os.kill(os.getpid(), signal.SIGTERM)

    target = rare(tmp_path)
    estimate(target, out=tmp_path / "whole", tests=20_000, report=False)
    for name, carry_on in {"python": resume, "command": lambda out: cli("resume", out)}.items():
        stopped = estimate(target, out=tmp_path / name, tests=20_000, listener=interrupt, report=False)
        assert (stopped.summary.status, stopped.summary.exit_code) == ("interrupted", 3)
        carry_on(tmp_path / name)
        assert summary_of(tmp_path / name)["exit_code"] == 0
        assert_same_run(tmp_path / "whole", tmp_path / name)

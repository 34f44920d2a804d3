"""What users stored with each version of a format must open whole in every later release."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import neurofuzz as nf
from tests.support import cli, summary_of

VERSIONS = sorted(Path(__file__).parent.glob("format-*"))


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    """The runs name their target by a relative path, so that the fixture can move."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))


def test_a_finished_run_opens_whole(stored):
    run, written = nf.Run("finished"), summary_of("finished")
    assert (run.summary.tests, run.summary.sites, len(run.findings)) == (60, 3, written["findings"])
    assert str(run.worst()[0]) == "charge on electrode A1: 30 nC, 1.5x the limit"
    assert run.minimised
    assert cli("report", "finished") == cli("export", "finished", "found.npz") == 0
    assert (np.load("found.npz")["x"].max(1) > 2 / 3).all()
    assert cli("replay", "finished") == 1


def test_its_target_loads_and_takes_the_run_as_a_baseline(stored):
    assert nf.fuzz("target.toml", tests=200, baseline="finished").summary.baseline.remaining > 0


def test_an_interrupted_run_carries_on(stored):
    assert summary_of("interrupted")["status"] == "interrupted"
    assert cli("resume", "interrupted") == 1
    assert (summary_of("interrupted")["tests"], summary_of("interrupted")["sites"]) == (300, 3)


@pytest.fixture
def jobs(stored):
    """A directory of every other job, as that version wrote it. The proof and the estimate were interrupted."""
    shutil.unpack_archive("jobs.zip", "jobs")
    os.chdir("jobs")


@pytest.mark.parametrize(
    ("job", "passed", "exit_code", "words"),
    [
        ("prove", False, 1, "Violated: peak"),
        ("estimate", False, 3, "Carry on with"),
        ("limit", True, 0, "nor on 2,000 arbitrary outputs"),
        ("harden", False, 3, "The budget ended after 60 tests"),
        ("guard", False, 0, "can be evaded"),
        ("compare", False, 3, "Compared 1 run: 1 found a violation"),
        ("runtimes", True, 0, "No disagreement found"),
    ],
)
def test_the_directory_of_every_job_opens(jobs, capsys, job, passed, exit_code, words):
    run = nf.Run(job)
    assert (run.job, run.passed, run.exit_code) == (job, passed, exit_code)
    assert cli("show", job) == cli("report", job) == 0
    assert words in capsys.readouterr().out
    assert "<title>" in Path(job, "report.html").read_text()


def test_an_interrupted_proof_and_estimate_carry_on(jobs):
    assert (cli("resume", "prove"), summary_of("prove")["status"]) == (1, "finished")
    # These are the figures of that version's unbroken run.
    run = nf.resume("estimate")
    assert (run.exit_code, run.passed, len(run.findings), run.probability.estimate) == (0, False, 24, 0.06)


def test_a_comparison_takes_more_runs(jobs):
    before = Path("compare/runs/target/vo-kmvp/seed-0/outcome.json").read_bytes()
    assert cli("compare", "target.toml", "--out", "compare", "--strategy", "vo-kmvp", "--seeds", 2, "--tests", 100) == 0
    assert nf.Run("compare").to_dataframe().seed.tolist() == [0, 1]
    assert Path("compare/runs/target/vo-kmvp/seed-0/outcome.json").read_bytes() == before


def test_a_scan_opens_and_carries_on(stored):
    shutil.unpack_archive("scan.zip", "scan")
    os.chdir("scan")
    run = nf.Run("finished")
    assert [(each.first_frame, each.last_frame, each.start) for each in run.bursts] == [(100, 100, 10), (590, 591, 59)]
    assert (cli("report", "finished"), cli("replay", "finished"), len(run.frames())) == (0, 1, 600)
    assert "walk.npy, frame 100, at 0:10.000" in Path("finished/report.html").read_text()
    assert summary_of("interrupted")["tests"] < 600 and cli("resume", "interrupted") == 1
    assert nf.Run("interrupted").bursts == run.bursts
    assert Path("interrupted/scan.csv").read_bytes() == Path("finished/scan.csv").read_bytes()


def test_an_assessment_opens_whole(stored):
    shutil.unpack_archive("assess.zip", "review")
    run = nf.Run("review")
    assert run.passed and {each.verdict for each in run.limits.values()} == {"proved"}
    assert "violated" in {each["verdict"] for each in summary_of("review")["before"].values()}
    assert (cli("show", "review"), cli("report", "review"), len(run.findings)) == (0, 0, 80)

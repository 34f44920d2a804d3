import html
import os
import re
import shlex
import signal

import numpy as np
import pytest

import neurofuzz as nf
from neurofuzz.assess import assess, verify
from neurofuzz.engine.events import Progressed
from neurofuzz.estimate.job import EstimateJob
from neurofuzz.jobs import life
from neurofuzz.report import likelihood
from tests import support
from tests.assess.encoders import TESTS, write_target
from tests.patients import cohorts
from tests.support import cli, summary_of

WIGGLY = "def model(x): return 24 * np.sin(40 * x).sum(1, keepdims=True)"


def text_of(folder, section=None):
    page = (folder / "report.html").read_text(encoding="utf-8")
    page = re.search(f'<section id="{section}".*?</section>', page, re.S)[0] if section else page
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", page, flags=re.S)).split())


def verdicts(limits):
    return {name: limit["verdict"] for name, limit in limits.items()}


def test_with_a_fix_the_limits_are_the_fixed_models(fixed):
    summary = summary_of(fixed)
    assert (summary["exit_code"], {*verdicts(summary["limits"]).values()}) == (0, {"proved"})
    assert verdicts(summary["before"]) == verdicts(summary["limits"]) | {"peak": "violated"}
    assert summary["before"]["peak"]["worst"] == pytest.approx(1.5)
    limited = nf.load(fixed / "fixed" / "target.toml")
    assert limited.evaluate(np.ones((1, 16), np.float32)).signal("amplitude").max() == pytest.approx(100, 1e-3)


def test_the_first_page_answers_each_question(fixed):
    page = text_of(fixed, "summary")
    for words in (
        "As supplied, the model breaks 1 safety limit: peak",
        "The fixed model is proved to keep every limit",
        "current on each electrode",
        "1.5 times the limit (150 uA, where 100 uA is allowed)",
        "4 of 4 electrodes",
        "per frame",
        "A limiter was added",
        "none now breaks a limit",
        "No source was given for peak and current",
        "no recordings were supplied",
        "claims no compliance",
        summary_of(fixed)["fingerprint"][:32],
    ):
        assert words in page
    assert not re.search(r"\d tests", page)


def test_every_claim_links_to_evidence_in_the_document(fixed):
    page = (fixed / "report.html").read_text(encoding="utf-8")
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len({*ids})
    assert {*re.findall(r'href="#([^"]+)"', page)} <= {*ids}
    kinds = {*re.findall(r'<a class="kind[^>]*>([^<]+)', page)}
    assert kinds == {"proof", "finding", "estimate", "absence of findings"}
    assert str(fixed.parent) not in page


def test_the_replay_lines_work_in_a_moved_folder(copy, monkeypatch):
    monkeypatch.chdir(copy)
    lines = re.findall(r"Replay: <code>neurofuzz (.*?)</code>", (copy / "report.html").read_text(encoding="utf-8"))
    assert lines
    assert [cli(*shlex.split(line)) for line in lines] == [1] * len(lines)
    assert cli("export", ".", "findings.npz") == 0
    assert len(np.load("findings.npz")["x"]) == summary_of(copy / "search")["findings"]


def test_a_violation_exits_1_and_a_proof_0(tmp_path):
    assert cli("assess", write_target(tmp_path / "a"), "--out", tmp_path / "unsafe", "--tests", TESTS) == 1
    assert "No fix was asked for" in text_of(tmp_path / "unsafe", "summary")
    assert cli("assess", write_target(tmp_path / "b", 80.0), "--out", tmp_path / "safe", "--tests", TESTS) == 0
    assert summary_of(tmp_path / "safe")["steps"]["estimate"]["outcome"] == "not_needed"


def test_a_weak_search_of_a_black_box_is_no_pass(tmp_path):
    run = assess(support.write_target(tmp_path, WIGGLY), tmp_path / "out", tests=150)
    assert (run.exit_code, run.limits["peak"].verdict) == (3, "not_found")
    page = text_of(run.path, "summary")
    assert "has no verdict" in page
    assert "The proof was not run. The model is a black box" in page
    assert "kept every limit" not in page


def test_a_step_that_fails_is_unknown_and_no_pass(tmp_path, monkeypatch):
    target = support.write_target(tmp_path, "def model(x): return 30 * x")
    assert assess(target, tests=4000).passed
    monkeypatch.setattr(EstimateJob, "start", lambda _: 1 / 0)
    run = assess(target, tmp_path / "out", tests=4000)
    assert run.exit_code == 3
    assert "The estimate was not completed. It failed: ZeroDivisionError" in text_of(run.path, "summary")


@pytest.mark.parametrize(("limit", "code"), [(lambda amplitude: amplitude / 1000, 3), ("min(amplitude) >= 10 uA", 1)])
def test_without_a_fixed_model_a_fix_never_exits_0(tmp_path, limit, code):
    target = nf.load(write_target(tmp_path, 80.0), limits={"unenforceable": limit})
    run = assess(target, tmp_path / "out", fix=True, tests=TESTS)
    assert (run.exit_code, run.fixed) == (code, False)
    assert "No fixed model could be made" in text_of(run.path, "summary")


def test_recordings_are_scanned_and_named_as_the_most_ordinary_cause(tmp_path):
    frames = np.full((40, 4, 4), 0.3, np.float32)
    frames[10:13] = 0.8
    np.save(tmp_path / "walk.npy", frames)
    run = assess(write_target(tmp_path), tmp_path / "out", data=tmp_path / "walk.npy", rate=10, tests=TESTS, fix=True)
    page = text_of(run.path, "summary")
    assert "3 of the 40 frames of the recordings broke a limit, in 1 burst" in page
    assert "Most ordinary cause: a real recording, at 1.2 times" in page
    assert (run.exit_code, run.steps["fixed-recordings"].outcome) == (0, "not_needed")
    (tmp_path / "walk.npy").unlink()
    assert not any(verify(run.path).differences.values())


@pytest.mark.parametrize("options", [("--data", "nowhere.mp4"), ("--rate", "fast"), ("--patient", "P1")])
def test_a_wrong_option_is_refused_before_anything_is_written(tmp_path, options):
    assert cli("assess", write_target(tmp_path), "--out", tmp_path / "out", *options) == 2
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("during", ["the limiter:", "the search:"])
def test_it_resumes_after_ctrl_c_even_in_another_place(tmp_path, during):
    sent = []

    def interrupt(event):
        if isinstance(event, Progressed) and event.status.startswith(during) and not sent:
            sent.append(os.kill(os.getpid(), signal.SIGINT))

    run = assess(write_target(tmp_path), tmp_path / "out", fix=True, tests=TESTS, listener=interrupt)
    assert (run.status, run.passed) == ("interrupted", False)
    assert "has not finished" in text_of(run.path, "summary")
    assert not verify(run.path).holds
    (tmp_path / "models" / "encoder.onnx").unlink()
    run = life.resume(run.path.rename(tmp_path / "moved"))
    assert (run.exit_code, run.before["peak"].verdict) == (0, "violated")
    assert {each.outcome for each in run.steps.values()} == {"done", "not_needed"}
    assert not any(verify(run.path).differences.values())


@pytest.mark.parametrize("afterwards", [False, True])
def test_patients_are_named_unless_it_is_anonymised(tmp_path, afterwards):
    target = cohorts.write_target(tmp_path, cohorts.write_model(tmp_path / "encoder.onnx"))
    run = assess(target, tmp_path / "out", tests=3000, fix=not afterwards, anonymise=not afterwards)
    if afterwards:
        assert "For 1 of 3 patients: P07." in text_of(run.path, "summary")
        assert cli("report", run.path, "--anonymise") == 0
    else:
        assert {each.verdict for each in run.patients.values()} == {"proved"}
    assert "For 1 of 3 patients" in text_of(run.path, "summary")
    shared = [file for file in run.path.rglob("*.*") if file.suffix in (".html", ".json", ".csv", ".md", ".xml")]
    for file in (file for file in shared if "original" not in file.parts):
        assert not re.search(r"\bP0[27]\b|\bP10\b|25\.357|50\.71", file.read_text(encoding="utf-8")), file
    assert not any(verify(run.path).differences.values())


def test_users_text_stays_text(tmp_path):
    limits = {"peak": {"holds": "amplitude <= 100 uA", "source": '<script>alert(1)</script> id="x"'}}
    run = assess(write_target(tmp_path, limits=limits, name="<img src=x>"), tmp_path / "out", tests=200)
    page = (run.path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "<img src=x" not in page
    assert "<script>alert(1)</script>" in text_of(run.path, "hazards")


@pytest.mark.parametrize(
    ("probability", "side", "words"),
    [(0.0412, 0, "4.1%"), (0.0412, 1, "4.2%"), (0.00037, 1, "1 in 2,700"), (0.00037, -1, "1 in 2,800"), (1, 1, "100%")],
)
def test_a_bound_on_a_probability_is_rounded_outwards(probability, side, words):
    assert likelihood.share(probability, side) == words

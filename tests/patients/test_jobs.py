"""What each job says of each patient."""

import csv
import json
import os
import re
import signal

import numpy as np
import pytest

import neurofuzz as nf
from neurofuzz.engine.events import Tested
from neurofuzz.estimate import estimate
from neurofuzz.prove import prove
from neurofuzz.space.batch import Batch
from tests.patients.cohorts import (
    PATIENTS,
    WIDE,
    WORST,
    assert_no_mixing,
    keys_for,
    write_csv,
    write_model,
    write_target,
)
from tests.support import assert_same_run, cli, summary_of


def encoder(x, fit):
    return 100 * fit * np.maximum(1 - 2 * abs(x - 0.7), 0)


@pytest.fixture(scope="module")
def searched(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("searched")
    return nf.fuzz(write_target(folder, model), folder / "run", tests=5000)


@pytest.fixture
def black_box(tmp_path):
    def load(rows=WIDE, model=encoder, **changes):
        return nf.load(keys_for("", write_csv(tmp_path / "c.csv", rows), **changes), model=model)

    return load


def test_each_patient_gets_a_verdict_and_a_gain(searched):
    patients = summary_of(searched.path)["patients"]
    assert {name: each["verdict"] for name, each in patients.items()} == {
        "P02": "proved",
        "P07": "violated",
        "P10": "proved",
    }
    for name, each in patients.items():
        assert each["worst"]["comfort"] == pytest.approx(WORST[name], rel=0.02)
        assert each["gain"] == pytest.approx(1 / each["worst"]["comfort"], rel=1e-3)
        assert 0.95 / WORST[name] < each["proved_gain"] <= 1 / WORST[name]
    assert patients["P07"]["electrodes"] == ["E3"]
    assert {finding.patient for finding in searched.findings} == {"P07"}
    assert_no_mixing(searched.records)
    assert searched.replay().exit_code == 1


def test_the_report_lists_and_draws_the_patients(searched):
    page = (searched.path / "report.html").read_text()
    table = page[page.index('<div class="roster">') :]
    assert table.index("P07") < table.index("P10") < table.index("P02")
    assert all(
        words in table for words in (">Scale<", "25.36–90.5", "upper bound", "comfort, by patient and electrode")
    )
    first = next(csv.DictReader((searched.path / "patients.csv").open()))
    assert (first["patient"], first["verdict"], first["electrodes"]) == ("P07", "violated", "E3")


@pytest.mark.parametrize("strategy", ["auto", "vo-kmvp", "random"])
def test_the_model_never_meets_a_mixed_patient(black_box, strategy):
    target, seen = black_box(), set()

    def note(event):
        if isinstance(event, Tested):
            seen.update(map(bytes, event.batch.x[:, target.space.cohort.columns]))

    run = nf.fuzz(target, tests=3000, strategy=strategy, listener=note)
    assert seen == {*map(bytes, target.space.cohort.table)}
    assert run.patients["P07"].verdict == "violated"
    assert min(each.tests for each in run.patients.values()) >= 300


def test_a_neglected_patient_is_no_pass(black_box):
    rows = [WIDE[0], *([f"P{number}", 0.3, *WIDE[1][2:]] for number in range(40))]
    short = nf.fuzz(black_box(rows), tests=3000)
    assert (short.exit_code, short.summary.limits["comfort"].verdict) == (3, "not_checked")
    assert sum(each.verdict == "not_checked" for each in short.patients.values()) > 30
    needed = int(re.search(r"patients had too few.* about ([0-9,]+) tests", " ".join(short.doubts))[1].replace(",", ""))
    enough = nf.fuzz(black_box(rows), tests=needed)
    assert {each.verdict for each in enough.patients.values()} == {"not_found"}
    assert enough.exit_code == 0


def test_a_flaw_that_only_one_patient_has_is_found(black_box):
    def flawed(x, fit):
        is_odd_one = np.isclose(fit, 0.317)
        return np.where(
            is_odd_one, 200 * np.maximum(1 - 3 * abs(x - 0.2).sum(1, keepdims=True) / 4, 0) ** 4, encoder(x, fit)
        )

    rows = [WIDE[0], *([f"P{number}", 0.3 + number / 1000, *WIDE[1][2:]] for number in range(20))]
    run = nf.fuzz(black_box(rows, flawed), tests=12_000)
    assert [name for name, each in run.patients.items() if each.verdict == "violated"] == ["P17"]


@pytest.mark.parametrize(
    ("limit", "gain"),
    [
        ("amplitude ** 2 <= (2 * threshold) ** 2", 1 / WORST["P07"]),
        ("count(amplitude > 2 * threshold) <= 0", 1 / WORST["P07"]),
        ("amplitude[0] <= 0 uA", 0),
        ("amplitude <= 2 * threshold and level[0] <= 0.9", None),
    ],
)
def test_the_gain_follows_the_limit(black_box, limit, gain):
    target = black_box(limits={"own": limit}, signals={"level": {"from": "x", "unit": "1"}})
    patient = nf.fuzz(target, tests=1500, patient="p7").patients["P07"]
    assert patient.gain == (gain and pytest.approx(gain, rel=0.03))
    assert patient.beyond_gain == ["own"] * (gain is None)


@pytest.mark.parametrize("tests", [1100, 3500], ids=["in a visit", "while all climb"])
def test_a_run_resumes_exactly(searched, tmp_path, tests):
    def interrupt(event):
        if isinstance(event, Tested) and event.tests > tests:
            os.kill(os.getpid(), signal.SIGINT)

    stopped = nf.fuzz(searched.manifest.target_file, tmp_path, tests=5000, listener=interrupt)
    assert stopped.status == "interrupted"
    nf.resume(tmp_path)
    assert_same_run(searched.path, tmp_path)


def test_a_changed_sheet_stops_a_resume(model, tmp_path):
    nf.fuzz(write_target(tmp_path, model), tmp_path / "run", tests=100, report=False)
    write_target(tmp_path, model, WIDE[:-1])
    with pytest.raises(nf.InputError, match="the table of patients changed"):
        nf.resume(tmp_path / "run")


def test_one_patient_can_be_picked(searched, tmp_path, capsys):
    target = searched.manifest.target_file
    assert cli("run", target, "--out", tmp_path / "one", "--tests", 1500, "--patient", "P10", "--quiet") == 0
    assert list(summary_of(tmp_path / "one")["patients"]) == ["P10"]
    assert cli("resume", tmp_path / "one") == 0
    assert cli("run", target, "--out", tmp_path / "none", "--patient", "P11") == 2
    assert "--patient: there is no patient 'P11'" in capsys.readouterr().err


def test_a_baseline_says_who_got_worse_wherever_they_now_are(searched, tmp_path):
    rows = [*WIDE, ["P01", 0.1, *WIDE[1][2:]]]
    louder = write_target(tmp_path, write_model(tmp_path / "louder.onnx", 140), rows)
    run = nf.fuzz(louder, tests=5000, baseline=searched)
    assert {name: each.change for name, each in run.patients.items()} == dict.fromkeys(PATIENTS, "worse") | {
        "P01": "new"
    }
    assert run.summary.baseline.remaining == len(searched.findings)
    assert "Worse than in the baseline: P07, P10, P02." in run._repr_html_()


def test_a_baseline_can_be_checked_for_one_patient(searched):
    run = nf.fuzz(searched.manifest.target_file, tests=1000, baseline=searched, patient="P10")
    assert (run.exit_code, run.summary.baseline.unchecked, run.patients["P10"].change) == (0, 0, "same")


def test_without_a_budget_one_violation_does_not_end_the_others_search(black_box, monkeypatch):
    monkeypatch.setattr("neurofuzz.jobs.search.job.DEFAULT_TESTS", 1000)
    run = nf.fuzz(black_box([*WIDE, *([f"S{number}", 0.1, *WIDE[1][2:]] for number in range(10))]))
    assert run.patients["P07"].verdict == "violated"
    assert 4000 < run.tests <= 8000
    assert min(each.tests for each in run.patients.values() if each.verdict != "violated") > 300


def test_a_raised_threshold_fixes_nothing(searched, model, tmp_path):
    rows = [[*row[:4], 99, row[5]] if row[0] == "P07" else row for row in WIDE]
    assert searched.replay(write_target(tmp_path, model, rows)).exit_code == 3


def test_a_proof_is_by_patient(model, tmp_path):
    # Intervals can't prove this, since they forget that the two sides move together.
    limits = {"own": "amplitude - 0.5 * amplitude <= threshold and amplitude * (150 uA - amplitude) <= (76 uA) ** 2"}
    run = prove(write_target(tmp_path, model, limits=limits), time=60)
    assert [each.verdict for each in run.patients.values()] == ["proved", "violated", "proved"]
    assert run.seconds < 60
    safe = prove(write_target(tmp_path, model, [row for row in WIDE if row[0] != "P07"], limits=limits), time=60)
    assert safe.exit_code == 0
    assert safe.summary.limits["own"].proof.sites == 4


def test_an_estimate_is_by_patient(black_box):
    patients = estimate(black_box(), tests=6000).patients
    chance = 1 - 1 / WORST["P07"]
    assert patients["P07"].probability.low < chance < patients["P07"].probability.high < 1.2 * chance
    assert patients["P02"].probability.method == "upper bound"


def shared_text(folder):
    private = ("manifest.json", "run.sqlite", "baseline.npz", "model.onnx", "limiter.onnx", "target.toml", ".lock")
    files = [path for path in folder.rglob("*") if path.is_file() and path.name not in private]
    assert {"report.html", "summary.json", "patients.csv"} <= {path.name for path in files}
    text = "\n".join(f"{path.name} {path.read_text()}" for path in files)
    return re.sub(r'data:image[^"]*|<svg.*?</svg>|<style>.*?</style>|style="[^"]*"', "", text, flags=re.DOTALL)


@pytest.mark.parametrize("afterwards", [False, True])
def test_anonymised_files_hold_no_id_and_no_value(searched, tmp_path, capsys, afterwards):
    out, options = tmp_path / "run", ["--tests", 3000, "--baseline", searched.path, *["--anonymise"] * (not afterwards)]
    assert cli("run", searched.manifest.target_file, "--out", out, *options) == 1
    # P07's scale, and its lowest threshold, alone and as the bound that it sets.
    secrets = re.compile(r"P02|P07|P10|\b0\.71\b|\b25\.3[56]|\b50\.71")
    if afterwards:
        assert len({*secrets.findall(shared_text(out))}) >= 6
        capsys.readouterr()
        assert cli("report", out, "--anonymise") == 0
    assert cli("report", out) == cli("show", out) == cli("show", out, "--json") == 0
    assert not secrets.findall(shared_text(out) + capsys.readouterr().out)
    assert not re.search("P02|P07|P10", (out / "manifest.json").read_text())
    assert searched.manifest.hashes["seeds"]["[patients]"] not in shared_text(out)
    assert cli("export", out, tmp_path / "key.csv") == 0
    alias = {row["patient"]: row["alias"] for row in csv.DictReader((tmp_path / "key.csv").open())}["P07"]
    assert json.loads((out / "summary.json").read_text())["patients"][alias]["verdict"] == "violated"
    assert cli("replay", out) == 1


def test_rows_of_one_file_are_tied(tmp_path):
    path = str(write_csv(tmp_path / "c.csv", WIDE))
    inputs = {
        "x": {"shape": [4], "range": [0, 1]},
        "fit": {"shape": [1], "rows": path, "names": ["Scale"]},
        "levels": {"shape": [4], "rows": path, "names": WIDE[0][2:], "to_model": False},
    }
    keys = keys_for("", "") | {"inputs": inputs, "patients": None}
    keys["signals"]["threshold"] = {"from": "levels", "unit": "uA"}
    target = nf.load(keys, model=encoder)
    run = nf.fuzz(target, tests=3000)
    assert {(f.inputs["fit"].item(), f.inputs["levels"][2]) for f in run.findings} == {
        (np.float32(0.71), np.float32(25.357))
    }
    assert run.summary.limits["comfort"].worst == pytest.approx(WORST["P07"], rel=0.02)
    chance, true = estimate(target, tests=6000).probability, (1 - 1 / WORST["P07"]) / 3
    assert chance.low < true < chance.high


def test_a_limiter_keeps_each_patients_own_thresholds(model, tmp_path):
    out = tmp_path / "limited"
    assert cli("limit", write_target(tmp_path, model), "--out", out, "--tests", 1500, "--quiet") == 0
    limited = nf.load(out / "target.toml")
    peaks = limited.space.cohort.assigned(Batch.of(np.full((3, limited.space.size), 0.7)), np.arange(3))
    expected = [np.minimum(100 * scale, 2 * np.array(thresholds)) for scale, thresholds in PATIENTS.values()]
    np.testing.assert_allclose(limited.evaluate(peaks.x).signal("amplitude"), expected, 1e-4)
    assert summary_of(out)["patients"]["P07"]["gain"] == pytest.approx(1, rel=1e-3)
    assert cli("report", out, "--anonymise") == 0
    assert not re.search(r"P02|P07|P10|\b25\.3[56]|\b50\.71", shared_text(out))


@pytest.mark.parametrize(
    ("x", "tests"),
    [
        ({"value": 0.7}, 500),
        ({"range": [0, 1], "seeds": np.full((2, 4), 0.55), "within": 0.2}, 2500),
        ({"range": [0, 1], "seeds": np.full((2, 4), 0.6), "natural": True, "layout": "HW", "shape": [2, 2]}, 2500),
    ],
    ids=["fixed", "within", "natural"],
)
def test_patients_go_with_any_input_space(tmp_path, x, tests):
    keys = keys_for("", write_csv(tmp_path / "c.csv", WIDE))
    keys["inputs"]["x"] = {"shape": [4]} | x
    run = nf.fuzz(nf.load(keys, model=lambda x, fit: encoder(x.reshape(-1, 4), fit)), tests=tests)
    assert [name for name, each in run.patients.items() if each.verdict == "violated"] == ["P07"]
    assert [each.worst["comfort"] for each in run.patients.values()] == pytest.approx([*WORST.values()], rel=0.05)
    assert_no_mixing(run.records)

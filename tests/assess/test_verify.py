import json
import os
import shutil
from dataclasses import replace

import pytest

import neurofuzz as nf
from neurofuzz import files
from neurofuzz.assess import assess, rechecking, trust, verify
from neurofuzz.assess.merging import ModelVerdicts
from neurofuzz.assess.steps import SEARCH
from neurofuzz.store.database import INPUTS, RecordKind
from neurofuzz.store.directory import RunDirectory
from neurofuzz.store.summary import LimitSummary, ProvenBound, SearchStrength, Summary
from tests import support
from tests.assess.encoders import cover_tracks, edit_summary, replace_in, write_model
from tests.support import cli


def differences(folder, check=None, **options):
    found = verify(folder, **options)
    assert found.exit_code == 3
    return " ".join(text for name, own in found.differences.items() if check in (None, name) for text in own)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_moved_folder_is_verified_and_left_as_it_is(copy, capsys):
    before = contents(copy)
    assert cli("verify", copy) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert files.sha256(copy / "SHA256SUMS") in said
    assert "can't detect someone who redid the whole assessment" in said
    assert contents(copy) == before


def test_a_folder_of_another_kind_is_bad_input(copy, tmp_path):
    assert [cli("verify", path) for path in (copy / "search", tmp_path / "nowhere")] == [2, 2]


def test_a_changed_weight_is_named_even_with_new_hashes(copy):
    write_model(copy / "original" / "model" / "encoder.onnx", 90.0)
    assert "original/model/encoder.onnx has changed" in differences(copy, "Hashes")
    digest = files.sha256(copy / "original" / "model" / "encoder.onnx")
    old = RunDirectory(copy / "search").manifest().hashes["model"]["encoder.onnx"]
    for step in ("proof", "search", "estimate"):
        replace_in(copy / step / "manifest.json", old, digest)
    cover_tracks(copy)
    assert "does not replay: it now gives peak" in differences(copy, "Findings")


def test_a_fixed_model_without_its_limiter_is_refuted(copy):
    old = files.sha256(copy / "fixed" / "model.onnx")
    shutil.copyfile(copy / "original" / "model" / "encoder.onnx", copy / "fixed" / "model.onnx")
    for manifest in copy.glob("fixed*/**/manifest.json"):
        manifest.write_text(manifest.read_text().replace(old, files.sha256(copy / "fixed" / "model.onnx")))
    cover_tracks(copy)
    assert "for the fixed model, peak is said to hold, but a fresh test breaks it" in differences(copy, "Proofs")


@pytest.mark.parametrize("part", ["original", "fixed"])
def test_a_changed_bound_is_named(copy, part):
    replace_in(copy / part / "target.toml", "<= 100 uA", "<= 200 uA")
    cover_tracks(copy)
    assert "limits.peak.holds is 'amplitude <= 200 uA'" in differences(copy, "Targets")


def test_a_fix_that_loosens_a_limit_is_no_pass(copy):
    for manifest in copy.glob("fixed*/**/manifest.json"):
        manifest.write_text(manifest.read_text().replace("<= 100 uA", "<= 200 uA"))
    cover_tracks(copy)
    assert "other limits than the original's" in " ".join(nf.Run(copy).doubts)
    assert nf.Run(copy).exit_code == 3


@pytest.mark.parametrize(("factor", "words"), [(0.5, "does not replay"), (3, "lies outside the allowed inputs")])
def test_a_changed_finding_is_named(copy, factor, words):
    finding = nf.Run(copy / "search").findings[0]
    with RunDirectory(copy / "search").writing() as database:
        database.set_arrays(INPUTS, finding.test, {"x": finding.inputs["x"] * factor})
    cover_tracks(copy)
    assert f"in search, finding {finding.test} {words}" in differences(copy, "Findings")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"verdict": "not_found"}, "the verdict on peak is 'not_found', but finding"),
        ({"worst": 1.01}, "gives the worst ratio as 1.01"),
        ({"sites": 1}, "gives 1 violated sites"),
        ({"violated_by": ["free"]}, "names other kinds of input"),
    ],
)
def test_a_verdict_must_follow_from_the_findings(copy, change, words):
    edit_summary(copy / "search", lambda keys: keys["limits"]["peak"].update(change))
    cover_tracks(copy)
    assert words in differences(copy, "Verdicts")


def test_findings_that_were_deleted_for_a_claim_of_proof_are_found_again(copy):
    for step in ("proof", "search", "estimate"):
        with RunDirectory(copy / step).writing() as database:
            database.set_records([each for each in database.records() if each.kind is not RecordKind.FINDING])
        edit_summary(copy / step, lambda keys: keys.update(findings=0))
        claim = {"verdict": "proved", "worst_site": None, "worst_finding": None, "violated_by": [], "sites": 0}
        edit_summary(copy / step, lambda keys, claim=claim: keys["limits"]["peak"].update(claim))
    cover_tracks(copy)
    assert "peak is said to be proved, but that proof could not be redone" in differences(copy, "Proofs")


def test_a_finding_cannot_be_relabelled_a_near_miss(copy):
    with RunDirectory(copy / "search").writing() as database:
        database.set_records([replace(each, kind=RecordKind.NEAR_MISS) for each in database.records()])
    edit_summary(copy / "search", lambda keys: keys.update(findings=0))
    cover_tracks(copy)
    assert "is listed as a near miss, but is none" in differences(copy, "Verdicts")


def test_an_understated_probability_is_named(copy):
    small = {"estimate": 1e-6, "low": 1e-7, "high": 1e-5}
    edit_summary(copy / "estimate", lambda keys: keys["probability"].update(small))
    cover_tracks(copy)
    assert "the probability of any violation is 1e-06" in differences(copy, "Estimates")


def test_the_summary_and_the_document_are_made_again(copy):
    keys = json.loads((copy / "summary.json").read_text())
    keys["before"]["peak"]["verdict"] = "proved"
    (copy / "summary.json").write_text(json.dumps(keys))
    replace_in(copy / "report.html", "1.5 times", "1.1 times")
    found = differences(copy)
    assert "summary.json: before.peak.verdict is 'proved', but the evidence gives 'violated'" in found
    assert "is 1.1 times what" in found


@pytest.mark.parametrize("name", ["SHA256SUMS", "steps.json", "report.html", "search/run.sqlite", "fixed/model.onnx"])
def test_a_missing_file_is_no_verdict(copy, name):
    (copy / name).unlink()
    assert cli("verify", copy) == 3


def test_code_is_run_only_on_the_users_word(tmp_path, monkeypatch):
    code = "import os\nos.environ['MODEL_RAN'] = '1'\ndef model(x): return 150 * x"
    monkeypatch.setenv("MODEL_RAN", "")
    run = assess(support.write_target(tmp_path / "lab", code), tmp_path / "out", tests=300)
    shutil.rmtree(tmp_path / "lab")
    monkeypatch.setenv("MODEL_RAN", "")
    assert "Nothing was run, because its model.python can run code" in differences(run.path)
    assert [cli("replay", run.path), cli("replay", run.path / "search")] == [2, 2]
    assert not os.environ["MODEL_RAN"]
    assert "--trust</code>" in (run.path / "report.html").read_text(encoding="utf-8")
    assert [cli("verify", run.path, "--trust"), cli("replay", run.path / "search", "--trust")] == [0, 1]


@pytest.mark.parametrize(
    "keys",
    [
        *({"model": {"path": f"model{suffix}"}} for suffix in (".pt", ".pt2", ".keras", ".h5", ".pb", "")),
        {"model": {"path": "model.onnx", "against": {"other": {"runtime": "mine.py:load"}}}},
        {"model": {"path": "model.prototxt", "code": "layers.py"}},
        {"model": {"path": "model.onnx"}, "plant": {"id": "Pendulum-v1"}},
        {"model": {"path": "model.onnx"}, "device": {"implant": "ArgusII"}},
    ],
)
def test_only_plain_data_needs_no_trust(keys):
    assert trust.code_in(keys)
    assert not trust.code_in({"model": {"path": "model.onnx"}, "device": {"electrodes": "array.csv"}})


def test_a_target_that_reads_outside_the_folder_needs_trust(copy, tmp_path):
    shutil.copyfile(copy / "original" / "seeds" / "seeds.npy", tmp_path / "private.npy")
    replace_in(copy / "original" / "target.toml", "seeds/seeds.npy", "../../private.npy")
    assert "inputs.x.seeds lies outside the folder" in differences(copy)


def test_a_model_that_was_an_object_must_be_given_again(tmp_path):
    target = support.target_for(lambda x: 150 * x)
    run = assess(target, tmp_path / "out", tests=300)
    assert "the folder has no copy, because the model was handed over as a Python object" in differences(run.path)
    assert verify(run.path, target=target).holds
    assert not verify(run.path, target=support.target_for(lambda x: 50 * x)).holds


def test_minimising_may_not_change_the_evidence(copy):
    assert [cli("minimise", copy), cli("minimise", copy / "search")] == [2, 2]
    assert [cli("report", copy), cli("report", copy / "search"), cli("resume", copy)] == [0, 0, 0]
    assert verify(copy).holds


@pytest.mark.parametrize("supports_pass", [False, True])
def test_a_fresh_violation_contradicts_a_pass_but_not_an_unknown(supports_pass):
    strength = SearchStrength(supports_pass=supports_pass, sentence="")
    limits = {"peak": LimitSummary(verdict="not_found", strength=strength, proof=ProvenBound())}
    model, notes = ModelVerdicts({SEARCH: Summary(status="finished", limits=limits)}), []
    found = list(rechecking.proofs(model, support.target_for(lambda x: 150 * x), 0, notes))
    assert (len(found), len(notes)) == ((1, 0) if supports_pass else (0, 1))

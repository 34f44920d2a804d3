"""Every job of the registry, from its form to what it leaves."""

import csv
import html
import io
import re
import shlex
import zipfile

import numpy as np
import pytest

from neurofuzz.jobs import registry
from tests.support import cli
from tests.web import samples
from tests.web.harness import until

# Small budgets. A job that is not listed gets those of "other".
FIELDS = {
    "run": {"tests": "300", "data": "frames.npy", "black_box": "on"},
    "other": {"tests": "300"},
    "scan": {"data": "frames.npy"},
    "harden": {"tests": "300", "rounds": "1"},
    "guard": {"tests": "300", "detector": "mahalanobis"},
    "compare": {"tests": "100", "seeds": "1", "strategy": "random", "black_box": "on"},
    "assess": {"tests": "300", "fix": "on", "data": "frames.npy"},
}


@pytest.fixture(scope="module")
def camera(ada):
    """A target whose input is a picture, with dim seeds, and a recording with one bright frame."""
    frames = np.full((30, 2, 2), 0.2, np.float32)
    frames[17] = 1
    dim = np.random.default_rng(0).uniform(0, 0.5, (200, 2, 2))
    files = samples.picture_files("dim.npy") | {"frames.npy": samples.array(frames), "dim.npy": samples.array(dim)}
    return ada.tiny_target("Camera", **files | {"tiny.onnx": samples.two_layers().SerializeToString()})


def unpack(person, job, folder):
    zipfile.ZipFile(io.BytesIO(person.download(job, "run.zip"))).extractall(folder)
    texts = [
        path.read_bytes() for path in folder.rglob("*") if path.suffix in (".json", ".html", ".toml", ".md", ".xml")
    ]
    assert not [text[:80] for text in texts if bytes(person.service.data) in text]


def test_assess_comes_first_and_every_job_has_a_form(ada, scratch):
    listed = re.findall(r'href="\?kind=(\w+)"', ada.get(f"{scratch}/start").text)
    assert listed == [*registry.JOBS, "sweep"] and listed[0] == "assess"
    for kind in registry.JOBS:
        offered = set(re.findall(r'<(?:input|select) [^>]*name="(\w+)"', ada.get(f"{scratch}/start?kind={kind}").text))
        assert "seed" in offered and not offered & {
            each.name for each in registry.options_type(kind).parameters() if each.presentation.local
        }


@pytest.mark.parametrize("kind", registry.JOBS)
def test_each_job_runs_and_its_download_replays(ada, camera, kind, tmp_path, monkeypatch):
    project, target = camera
    started = ada.post(f"{target}/start", kind=kind, **FIELDS.get(kind, FIELDS["other"]))
    assert started.status_code == 302, re.findall("field-error.*|Not started.*", started.text)
    ended = ada.settled(job := started.headers["Location"])
    assert (ended["state"], ended["message"]) == ("finished", ""), ended["message"]
    assert (ended["verdict"] in ("not_found", "proved", "estimated")) == ended["summary"]["passed"]
    pages = [job, f"{job}/findings", f"{job}/report", project]
    for search in ended["searches"]:
        found = ada.api(f"{job}/findings", method="GET", params={"search": search})
        pages += [f"{job}/findings/{each['finding']}?search={search}" for each in found[:1]]
    for page in pages:
        answer = ada.get(page)
        assert answer.status_code == 200 and str(ada.service.data) not in answer.text, page
    assert all(ada.download(job, name) for name in ended["downloads"])

    unpack(ada, job, tmp_path)
    # An assessment's document gives its commands for its own folder.
    is_sealed = (tmp_path / "run/SHA256SUMS").exists()
    monkeypatch.chdir(tmp_path / "run" if is_sealed else tmp_path)
    for line in re.findall("<code>neurofuzz (replay .*?)</code>", (tmp_path / "run/report.html").read_text())[:1]:
        assert cli(*shlex.split(html.unescape(line))) == 1, line
    if "model.onnx" in ended["downloads"]:
        fixed = f"{project}/targets/{until(lambda: ada.api(job)['fixed_target'])}"
        assert (ada.settled(fixed)["state"], ada.api(fixed)["message"]) == ("finished", "")
    if is_sealed:
        assert cli("verify", ".") == 0


def test_a_fix_becomes_a_new_version_with_its_proof(ada, tmp_path, monkeypatch):
    project, target = ada.tiny_target()
    before = ada.settled(ada.start(target, **samples.QUICK))
    limited = ada.settled(job := ada.start(target, kind="limit", tests=300))
    assert limited["verdict"] == "proved"
    fixed = ada.settled(path := f"{project}/targets/{until(lambda: ada.api(job)['fixed_target'])}")
    assert (fixed["name"], fixed["made_by"]) == (f"tiny-limited-{limited['id']}", limited["id"])
    assert '>new model</span> <span class="verdict proved"' in ada.get(project).text
    assert "verdict proved" in ada.get(path).text and ada.api(target)["text"] == samples.TARGET
    (new,) = (each for each in ada.api(f"{project}/files") if each["name"] == f"{fixed['name']}.onnx")
    assert ada.call("GET", f"{project}/files/{new['id']}").content == ada.download(job, "model.onnx")

    after = ada.settled(ada.start(path, baseline=before["id"], **samples.QUICK))
    assert after["summary"]["baseline"]["fixed"] == before["summary"]["findings"]
    unpack(ada, job, tmp_path)
    assert cli("prove", tmp_path / "run/target.toml", "--out", tmp_path / "again") == 0
    ada.api(path, {"text": fixed["text"].replace("100 uA", "90 uA")}, "PUT")
    ada.settled(path)
    page = ada.get(path).text
    assert "has been edited since" in page and "verdict proved" not in page


def test_a_scan_names_the_frames_that_violate(ada, camera):
    assert "this job needs it" in ada.error("POST", f"{camera[1]}/jobs", {"kind": "scan"})
    assert "there is no 'absent.mp4'" in ada.error("POST", f"{camera[1]}/jobs", {"kind": "scan", "data": "absent.mp4"})
    ada.settled(job := ada.start(camera[1], kind="scan", data=["frames.npy"], rate=10))
    rows = csv.DictReader(io.StringIO(ada.download(job, "scan.csv").decode()))
    assert [row["frame"] for row in rows if float(row["peak"]) > 1] == ["17"]
    assert "burst" in ada.get(job).text


def test_patients_come_from_an_uploaded_sheet(ada):
    text = samples.TARGET.replace("100 uA", "most").replace(
        "[signals]", '[signals]\nmost = { columns = "Most", unit = "uA" }'
    )
    sheet = samples.workbook([["Patient", "Most"], ["Ann", 120], ["Bob", 200]])
    text += '[patients]\ntable = "cohort.ods"\nid = "Patient"\n'
    _, target = ada.tiny_target(**{"tiny.toml": text, "cohort.ods": sheet})
    assert "Anonymise" in ada.get(f"{target}/start").text
    ended = ada.settled(job := ada.start(target, tests=3000, black_box=True))
    assert [each["verdict"] == "violated" for each in ended["summary"]["patients"].values()] == [True, False]
    assert "Bob" in ada.get(job).text and "for patient Ann" in ada.get(f"{job}/findings").text
    ada.settled(job := ada.start(target, baseline=ended["id"], anonymise=True, **samples.QUICK))
    assert not any(b"Ann" in ada.download(job, name) for name in ("findings.csv", "patients.csv", "summary.json"))


def test_a_plant_must_be_one_that_the_administrator_allows(ada):
    project = ada.project()
    policy = samples.tiny_model((1, 2, 3), shape=(3,)).SerializeToString()
    plants = {"allowed": 'id = "Echo-v0"', "other": 'id = "Pendulum-v1"', "imports": 'id = "Echo-v0"\nmodule = "os"'}
    ada.upload(
        project,
        {"policy.onnx": policy} | {f"{name}.toml": samples.LOOP.format(plant) for name, plant in plants.items()},
    )
    assert "'Pendulum-v1' is not allowed on this server" in ada.api(ada.target(project, "other"))["message"]
    assert "plant.module: the web service refuses" in ada.api(ada.target(project, "imports"))["message"]
    target = ada.target(project, "allowed")
    ended = ada.settled(job := ada.start(target, tests=60, black_box=True))
    assert ended["verdict"] == "violated", ended["message"]
    pages = (target, job, f"{job}/findings", f"{job}/findings/{ada.api(f'{job}/findings')[0]['finding']}")
    assert [ada.get(page).status_code for page in pages] == [200] * 4
    assert f"Search {ended['id']} of allowed" in ada.get(f"{target}/start?kind=run").text


def test_only_runs_of_the_same_inputs_are_baselines(ada):
    other = {"other.onnx": samples.tiny_model(name="z").SerializeToString()}
    other["other.toml"] = samples.TARGET.replace("tiny.onnx", "other.onnx").replace("inputs.x", "inputs.z")
    project, _ = ada.tiny_target(**other)
    tiny, other = (ada.target(project, name) for name in ("tiny", "other"))
    same, different = (ada.settled(ada.start(each, **samples.QUICK))["id"] for each in (tiny, other))
    offered = re.search('name="baseline">.*', ada.get(f"{tiny}/start?kind=run").text)[0]
    assert re.findall(r'value="(\d+)"', offered) == [str(same)]
    assert "names and shapes" in ada.error("POST", f"{tiny}/jobs", {"baseline": different})


def test_an_estimate_with_a_violation_that_no_sample_met_says_both(ada):
    text = samples.TARGET.replace("amplitude <= 100 uA", "count(amplitude > 0 uA) >= 1")
    project, target = ada.tiny_target(**{"tiny.toml": text})
    ended = ada.settled(job := ada.start(target, kind="estimate", tests=5000))
    assert (ended["verdict"], ended["summary"]["probability"]["hits"]) == ("violated", 0)
    page = ada.get(job).text
    assert "random samples broke peak" in page and "violated, but under" in page
    assert "under 0.000" in page and "Violated: peak" in ada.get(project).text


def test_links_to_findings_stay_good_and_no_worst_falls(ada):
    # Its worst is at no corner, so the search goes on finding worse.
    text = samples.TARGET.replace("amplitude <= 100 uA", "1 / (abs(amplitude / (1 uA) - 33.3) + 1e-9) <= 1")
    _, target = ada.tiny_target(**{"tiny.toml": text})
    job, links, worsts = ada.start(target, strategy="random", **samples.ENDLESS), set(), []

    def look():
        page = ada.get(f"{job}/progress").text
        table, _, latest = page.partition("Latest worst findings")
        if listed := re.findall(r'href="([^"]+/findings/\d+\?limit=peak)"', latest):
            assert listed[0] in table
            links.update(listed)
            worsts.append(ada.api(job)["summary"]["limits"]["peak"]["worst"])
            found = ada.api(f"{job}/findings?limit=peak")
            links.update(f"{job}/findings/{each['finding']}?limit=peak" for each in found[:12:4])
            assert found[0]["worst"]["ratio"] <= ada.api(job)["summary"]["limits"]["peak"]["worst"] * (1 + 1e-6)
        return len(set(worsts))

    until(look)
    for action in ("cancel", "resume", "cancel"):
        seen = look()
        ada.api(f"{job}/{action}", {})
        until(lambda: look() > seen) if action == "resume" else ada.settled(job)  # noqa: B023
    look()
    assert worsts == sorted(worsts)
    pages = [ada.get(link) for link in sorted(links)]
    assert {page.status_code for page in pages} == {200}
    assert any("no longer keeps finding" in page.text for page in pages)
    assert ada.get(f"{job}/findings/{10**12}").status_code == 404

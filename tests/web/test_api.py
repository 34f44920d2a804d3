"""What a script does."""

import csv
import html
import io
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import neurofuzz as nf
from tests.web import samples
from tests.web.harness import environment, until


def test_the_dry_run_is_in_physical_units(ada, lab):
    target = ada.api(lab.target)
    (amplitude,), (peak, total, *_) = target["dry_run"]["signals"], target["dry_run"]["limits"]
    assert amplitude["unit"] == "uA" and 100 < amplitude["quantiles"][2] <= 150
    assert peak["violating"] and peak["worst"]["ratio"] == pytest.approx(amplitude["quantiles"][2] / 100)
    assert not total["violating"]
    assert ada.get(f"{lab.target}/export").text == target["text"] == samples.TARGET


def test_a_job_finds_what_the_command_line_finds(ada, lab, tmp_path):
    for name, content in samples.tiny_files().items():
        (tmp_path / name).write_bytes(content)
    local, job = nf.fuzz(tmp_path / "tiny.toml", **samples.QUICK), ada.api(lab.job)
    assert (job["verdict"], job["progress"]) == ("violated", 1)
    assert job["summary"]["limits"] == local.summary.model_dump(mode="json")["limits"]
    exported = np.load(io.BytesIO(ada.download(lab.job, "findings.npz")))["x"]
    np.testing.assert_array_equal(exported, local.stacked(local.findings)["x"])
    table = csv.DictReader(io.StringIO(ada.download(lab.job, "findings.csv").decode()))
    assert {int(row["finding"]) for row in table} == {each.test for each in local.findings}

    for site, gain in enumerate((50, 80, 120, 150)):
        expected = {each.test for each in local.findings if gain * each.inputs["x"][site] > 100.001}
        listed = ada.api(f"{lab.job}/findings?limit=peak&site={site}")
        assert {each["finding"] for each in listed} == expected
        assert bool(expected) == (gain > 100)
        ratios = [each["worst"]["ratio"] for each in listed if each["worst"]["site"] == site]
        assert ratios == sorted(ratios, reverse=True) and len(ratios) == len(listed)
    assert ada.api(f"{lab.job}/findings?limit=total") == []
    zipfile.ZipFile(io.BytesIO(ada.download(lab.job, "run.zip"))).extractall(tmp_path)
    replayed = nf.Run(tmp_path / "run").replay(tmp_path / "target.toml")
    assert (replayed.exit_code, replayed.notes) == (1, [])
    worst = local.findings[0]
    assert len(ada.api(f"{lab.job}/findings/{worst.test}")["violations"]) == len(worst.violations)


def test_the_report_cannot_act_as_the_site(ada, lab, service):
    report, page = ada.get(f"{lab.job}/report"), ada.get(lab.job)
    assert report.headers["Content-Security-Policy"].startswith("sandbox; default-src 'none'")
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert str(service.data) not in report.text
    assert ada.get(f"{lab.job}/downloads/feed.json").status_code == 404


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"test": 5}, "Did you mean 'tests'"),
        ({"tests": 0}, "greater than or equal to 1"),
        ({"time": "soon"}, "time: 'soon' is not a duration"),
        ({"time": "7h"}, "stopped after 21,600 seconds"),
        ({"strategy": "vo-kmv"}, "Did you mean 'vo-kmvp'"),
        ({"mutations": ["blur", "smudge"]}, "'smudge' is not offered"),
        ({"kind": "hardn"}, "Did you mean 'harden'"),
        ({"kind": "harden", "loss": "loss.py:f"}, "loss: unknown key"),
        ({"data": "../../other"}, "not inside the project"),
        ({"baseline": "../1"}, "won't do"),
        ({"kind": "prove", "strategy": "auto"}, "strategy: unknown key"),
        *(({key: "/tmp"}, "unknown key") for key in ("out", "features", "profile", "device")),
        ([], "must be a JSON object"),
    ],
)
def test_wrong_settings_are_refused_at_once(ada, lab, settings, reason):
    assert reason in ada.error("POST", f"{lab.target}/jobs", settings)


@pytest.mark.parametrize("query", ["limit=peek", "limit=peak&site=4", "limit=peak&site=-1", "site=1"])
def test_a_wrong_filter_is_not_an_empty_list(ada, lab, query):
    assert re.match("limit|site", ada.error("GET", f"{lab.job}/findings?{query}"))


def test_uploads_are_refused_by_name_and_size_before_the_worker_sees_them(ada):
    uploads = f"{ada.project()}/uploads"
    assert "can run code" in ada.error("POST", uploads, files={"files": ("model.pt2", b"x")})
    assert "won't do" in ada.error("POST", uploads, files={"files": ("a.png", b"x")}, data={"folder": "a:b"})
    assert "No file" in ada.error("POST", uploads)
    assert "2 MB" in ada.error("POST", uploads, status=413, files={"files": ("a.csv", bytes(2 * 2**20 + 1))})
    assert "zip file" in ada.error(
        "POST", uploads, status=413, files=[("files", (f"{n}.csv", b"1")) for n in range(201)]
    )
    assert "Content-Length" in ada.error("POST", uploads, status=411, data=iter([b"x"]))


def test_files_are_never_overwritten_and_a_project_has_a_size(ada, service):
    project, rows = ada.project(), b"1,1,1,1\n" * 250_000
    assert ada.upload(project, {"rows.zip": samples.zipped({"a.csv": rows})})["state"] == "finished"
    changed = ada.upload(project, {"rows.zip": samples.zipped({"a.csv": b"2"}), "new.csv": b"1"})
    assert "never overwritten" in changed["message"]
    assert "limit of 3 MB" in ada.upload(project, {"more.zip": samples.zipped({"a.csv": rows})})["message"]
    (held,) = ada.api(f"{project}/files")
    content = ada.call("GET", f"{project}/files/{held['id']}").content
    assert zipfile.ZipFile(io.BytesIO(content)).read("rows/a.csv") == rows

    folder = service.data / project.replace("-", "").lstrip("/")
    until(lambda: len(list(folder.rglob("*.csv"))) == 1 and not list(folder.rglob("*.zip")))
    ada.api(f"{project}/files/{held['id']}", method="DELETE")
    assert not list(folder.rglob("*.csv"))
    ada.api(project, method="DELETE")
    assert not folder.exists()


def test_the_script_in_the_manual_works(ada, service, tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "web-api.md").read_text()
    for name, content in samples.tiny_files().items():
        (tmp_path / name.replace("tiny", "encoder")).write_bytes(content.replace(b"tiny.onnx", b"encoder.onnx"))
    variables = environment(NEUROFUZZ_URL=service.url, NEUROFUZZ_TOKEN=ada.token, no_proxy="*")
    command = [sys.executable, "-c", re.search("```python(.*?)```", manual, re.DOTALL)[1]]
    result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=600)
    assert result.stdout == "violated\n", result.stderr
    assert "Violated: peak" in (tmp_path / "report.html").read_text()


def test_the_demo_is_ready_to_run(ada):
    project = ada.project()
    assert ada.settled(f"{project}/uploads/{ada.api(f'{project}/demo', {})['id']}")["state"] == "finished"
    for name in ("retina", "cortex"):
        assert ada.api(ada.target(project, name))["dry_run"]["inputs"] == "16 seeds"
    seeds = next(each for each in ada.api(f"{project}/files") if each["name"] == "seeds")
    assert "is used by the target" in ada.error("DELETE", f"{project}/files/{seeds['id']}", status=409)


def test_a_target_that_runs_code_never_becomes_a_job(ada):
    project = ada.project()
    ada.api(f"{project}/targets", {"name": "t", "text": samples.TARGET.replace("path =", "python =")})
    refused = ada.api(target := ada.target(project))
    assert refused["state"] == "failed" and refused["message"].startswith("model.python: the web service refuses")
    assert "has not passed its dry run" in ada.error("POST", f"{target}/jobs", {}, 409)
    assert "Someone else has saved" in ada.error("PUT", target, {"text": "", "revision": 0}, 409)
    assert ada.api(target)["text"] == refused["text"]


def test_a_retrained_model_is_compared_with_the_old_one(ada):
    project = ada.project()
    ada.upload(project, samples.tiny_files())
    before = ada.start(target := ada.target(project), **samples.QUICK)
    ada.api(target, {"text": samples.TARGET.replace("tiny.onnx", "better.onnx")}, "PUT")
    assert "there is no 'better.onnx'" in ada.settled(target)["message"]
    ada.upload(project, {"better.onnx": samples.tiny_model((50, 80, 90, 95)).SerializeToString()})
    assert ada.settled(target)["state"] == "finished"

    old = ada.settled(before)
    assert old["is_outdated"] and "has been edited since" in ada.get(before).text
    assert ada.download(before, "target.toml").decode() == samples.TARGET
    new = ada.settled(after := ada.start(target, baseline=old["id"], **samples.QUICK))
    assert (new["verdict"], new["is_outdated"]) == ("proved", False)
    assert new["summary"]["baseline"]["fixed"] == old["summary"]["findings"]
    compared = ada.api(f"{after}/compare?with={old['id']}")
    assert compared["differences"] == ["model", "target"]
    assert (compared["limits"]["peak"]["only_other"], compared["limits"]["peak"]["only_this"]) == (["2", "3"], [])
    assert "Every limit is proved" in ada.get(after).text
    assert "were replayed" in ada.get(f"{after}/compare").text
    ada.api(before, method="DELETE")
    ada.error("GET", before, status=404)


def test_a_proof_and_an_estimate(ada, scratch):
    assert "is not a number" in ada.post(f"{scratch}/start", kind="estimate", noise="0,1").text
    fields = {"tests": "20 000", "time": "3m", "seed": "1", "strategy": "auto", "rate": "30"}
    proof, estimate = (
        ada.post(f"{scratch}/start", kind=k, **fields).headers["Location"] for k in ("prove", "estimate")
    )

    limits = ada.settled(proof)["summary"]["limits"]
    assert (limits["peak"]["verdict"], limits["total"]["verdict"]) == ("violated", "proved")
    assert "at most 0.4" in ada.get(proof).text
    ended = ada.settled(estimate)
    assert ended["settings"] == {"tests": 20_000, "time": 180, "seed": 1, "rate": "30"}
    assert ended["summary"]["probability"]["estimate"] == pytest.approx(1 - 100 / 120 * 100 / 150, abs=0.03)
    assert ended["verdict"] == "violated"
    assert "Per hour" in ada.get(estimate).text
    for job, other in ((proof, estimate), (estimate, proof)):
        for part in ("/findings", "/report", f"/compare?with={other.rpartition('/')[2]}"):
            assert ada.get(job + part).status_code == 200


def test_a_job_that_is_added_to_the_registry_needs_no_change_here(ada, scratch):
    assert "Try grey levels." in ada.get(f"{scratch}/start").text
    assert "How many grey levels" in ada.get(f"{scratch}/start?kind=sweep").text
    assert "greater than or equal to 2" in ada.post(f"{scratch}/start", kind="sweep", levels=1).text
    job = ada.post(f"{scratch}/start", kind="sweep", levels=3).headers["Location"]
    ended = ada.settled(job)
    assert (ended["verdict"], ended["summary"]["unsafe_levels"]) == ("violated", [1.0]), ended
    assert "1 unsafe levels" in ada.get(job).text
    assert "Grey levels" in ada.download(job, "report.html").decode()
    assert [ada.get(f"{job}/{page}").status_code for page in ("findings", "compare")] == [200, 200]


def test_users_text_stays_text(ada):
    markup, project = "<b x='1'>\"&", ada.project("<b x='1'>\"& project")
    quoted = markup.replace('"', '\\"')
    text = f'name = "{quoted}"\nnotes = "<b>"\n' + samples.TARGET.replace("peak =", f'"{quoted}" =')
    text = text.replace("total =", "items =").replace("tiny.onnx", "<b x>.onnx") + "# </textarea><b x>\n"
    text += f'[device]\nelectrodes = [{{name = "a"}}, {{name = "b"}}, {{name = "=c"}}, {{name = "{quoted}"}}]\n'
    ada.upload(
        project,
        {"all.zip": samples.zipped({"<b x>.onnx": samples.tiny_files()["tiny.onnx"], f"{markup}.toml": text})},
    )
    job = ada.start(target := ada.target(project), **samples.QUICK)
    assert ada.settled(job)["state"] == "finished"
    finding = ada.api(f"{job}/findings", method="GET", params={"limit": markup, "site": markup})[0]["finding"]
    pages = ["/", project, f"{project}/files", f"{project}/settings", target, f"{target}/source", f"{target}/start"]
    pages += [job, f"{job}/findings", f"{job}/findings/{finding}", f"{job}/compare?with={job.split('/')[-1]}"]
    for path in (*pages, f"{job}/report"):
        page = ada.get(path, params={"limit": markup})
        assert page.status_code == 200, path
        assert markup in html.unescape(page.text), path
        assert "<b x" not in page.text, path

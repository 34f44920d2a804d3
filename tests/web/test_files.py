"""A project's files and targets, as they are changed."""

import io
import zipfile

import pytest

from tests.web import samples


def file_of(person, project, name):
    return next(f"{project}/files/{each['id']}" for each in person.api(f"{project}/files") if each["name"] == name)


def test_a_folder_of_seeds_gains_and_loses_pictures(ada):
    project = ada.project()
    ada.upload(project, samples.picture_files("seeds [v2]"), folder="seeds [v2]")
    target, folder = ada.target(project), file_of(ada, project, "seeds [v2]")
    job = ada.start(target, **samples.QUICK)
    assert ada.api(target)["dry_run"]["inputs"] == "1 seed" and not ada.settled(job)["is_outdated"]

    assert ada.upload(project, {"new [1].png": samples.noise()}, folder="seeds [v2]")["state"] == "finished"
    assert ada.settled(target)["dry_run"]["inputs"] == "2 seeds"
    refused = ada.upload(project, {"grey.png": samples.noise(), "third.png": samples.noise()}, folder="seeds [v2]")
    assert "another 'seeds [v2]/grey.png' already" in refused["message"]
    assert ada.api(f"{folder}/contents") == ["seeds [v2]/grey.png", "seeds [v2]/new [1].png"]
    assert ada.get(f"{folder}/download", params={"path": "seeds [v2]/new [1].png"}).content == samples.noise()
    for outside, status in (("tiny.onnx", 404), ("seeds [v2]/../tiny.onnx", 400), ("seeds [v2]", 404)):
        ada.error("DELETE", f"{folder}/contents", status=status, params={"path": outside})

    assert ada.post(folder, path="seeds [v2]/grey.png").status_code == 302
    assert ada.settled(target)["dry_run"]["inputs"] == "1 seed"
    assert ada.api(f"{project}/files")[0]["size"] == len(samples.noise())
    last = {"path": "seeds [v2]/new [1].png"}
    assert "is used by the target" in ada.error("DELETE", f"{folder}/contents", status=409, params=last)
    # The job keeps the seeds that it tested, and says that they are no longer the target's.
    assert ada.api(job)["is_outdated"]
    held = zipfile.ZipFile(io.BytesIO(ada.download(job, "run.zip"))).namelist()
    assert [name for name in held if name.endswith(".png")] == ["seeds [v2]/grey.png"]


def test_a_model_with_brackets_in_its_name_and_a_target_in_a_subfolder_run(ada):
    held = {"models/net [v2].onnx": samples.tiny_files()["tiny.onnx"]}
    held["targets/net.toml"] = samples.TARGET.replace("tiny.onnx", "../models/net [v2].onnx")
    ada.upload(project := ada.project(), {"work.zip": samples.zipped(held)})
    assert ada.settled(ada.start(ada.target(project, "net"), **samples.QUICK))["verdict"] == "violated"


@pytest.fixture(scope="module")
def own(ada):
    return ada.tiny_target()


@pytest.mark.parametrize(
    "typo", [("[limits]", "[limits"), ("range", "rnage"), ("tiny.onnx", "tiny.onx"), ("path", "pth")]
)
def test_a_typo_in_a_target_does_not_free_its_model(ada, own, typo):
    project, target = own
    ada.api(target, {"text": samples.TARGET.replace(*typo)}, "PUT")
    for _ in ("while it is being checked", "and afterwards"):
        assert "is used by the target 'tiny'" in ada.error("DELETE", file_of(ada, project, "tiny.onnx"), status=409)
        assert ada.settled(target)["state"] == "failed"


def test_a_target_that_was_never_readable_holds_the_files_that_it_names(ada):
    project = ada.project()
    ada.upload(
        project, samples.tiny_files() | {"tiny.toml": samples.TARGET + "[", "y.onnx": samples.tiny_files()["tiny.onnx"]}
    )
    ada.error("DELETE", file_of(ada, project, "tiny.onnx"), status=409)
    ada.api(file_of(ada, project, "y.onnx"), method="DELETE")
    ada.api(target := ada.target(project), method="DELETE")
    ada.api(file_of(ada, project, "tiny.onnx"), method="DELETE")
    ada.error("GET", target, status=404)


def test_two_targets_cannot_have_one_name(ada, own):
    project, target = own
    assert "named 'TINY' already" in ada.error("POST", f"{project}/targets", {"name": "TINY", "text": ""}, 409)
    copy = ada.post(f"{target}/copy").headers["Location"]
    assert "named 'tiny' already" in ada.error("PUT", copy, {"name": " tiny ", "text": ""}, 409)
    assert [each["name"] for each in ada.api(f"{project}/targets")] == ["tiny", "tiny-2"]
    assert ada.api(copy, {"name": "Tiny-2", "text": ""}, "PUT")["name"] == "Tiny-2"

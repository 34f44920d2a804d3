"""Hunts that earlier versions stored, each interrupted after it had found a fault in OpenCV."""

import json
import shutil
from pathlib import Path

import pytest

from neurofuzz import runtimes
from neurofuzz.store.database import CHECKPOINT
from neurofuzz.store.directory import RunDirectory
from neurofuzz.store.manifest import library_versions
from tests.runtimes.specimens import shared_workers
from tests.support import cli, summary_of


@pytest.fixture(scope="module", autouse=True)
def workers():
    with shared_workers("opencv"):
        yield


def checkpoint(path):
    with RunDirectory(path).reading() as database:
        return database.arrays(CHECKPOINT)


@pytest.mark.parametrize("version", ["release", "later"])
def test_it_opens_replays_and_carries_on_with_nothing_lost(tmp_path, version):
    shutil.unpack_archive(Path(__file__).with_name("stored_hunts.zip"), tmp_path)
    path = tmp_path / version
    before, agent = summary_of(path), checkpoint(path)["agent"].tobytes()
    files = {file: file.read_bytes() for file in path.glob("disagreements/*/*")}
    assert before["status"] == "interrupted" and str(runtimes.Hunt(path).disagreement(1)).startswith("opencv, ConvT")
    assert cli("show", path, "--finding", 1) == cli("report", path) == 0 and cli("replay", path) == 1

    # A hunt goes on only with the libraries that it began with.
    manifest = json.loads((path / "manifest.json").read_text())
    (path / "manifest.json").write_text(json.dumps(manifest | {"versions": library_versions()}))
    assert cli("resume", path) == 1
    after = summary_of(path)
    assert (after["status"], after["models"]) == ("finished", manifest["settings"]["models"])
    assert [f"drew the first {before['models']} models" in note for note in after["notes"]] == [True]
    assert [each["folder"] for each in after["found"]][: len(before["found"])] == [e["folder"] for e in before["found"]]
    assert all(file.read_bytes() == content for file, content in files.items())
    assert checkpoint(path)["agent"].tobytes() == agent

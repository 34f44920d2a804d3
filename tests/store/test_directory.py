import json

import pytest

from neurofuzz.errors import InputError
from neurofuzz.store.directory import RunDirectory
from neurofuzz.store.manifest import JobManifest
from neurofuzz.store.summary import JobSummary


@pytest.fixture
def directory(tmp_path):
    directory = RunDirectory(tmp_path / "run")
    with directory.creating(JobManifest(job="toy", options={"levels": 3})):
        return directory


def test_a_run_is_never_overwritten(directory):
    with pytest.raises(InputError, match="never overwritten"), directory.creating(JobManifest()):
        pass
    assert directory.job_manifest().options == {"levels": 3}


def test_there_is_one_writer_at_a_time(directory):
    with directory.locked(), pytest.raises(InputError, match="another process"), RunDirectory(directory.path).locked():
        pass


@pytest.mark.parametrize(
    ("written", "message"),
    [({"format": 2, "job": "run"}, "later neurofuzz"), ({"format": 1}, "damaged"), ([], "damaged")],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(directory, written, message):
    (directory.path / "manifest.json").write_text(json.dumps(written))
    with pytest.raises(InputError, match=message):
        directory.job_manifest()


def test_a_summary_without_its_database_is_refused(directory):
    assert directory.summary(JobSummary) is None
    directory.write_summary(JobSummary(status="finished"))
    with pytest.raises(InputError, match="missing or empty"):
        directory.summary(JobSummary)

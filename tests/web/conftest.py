from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.web import samples
from tests.web.harness import Service

ONE_MORE_JOB = """
from neurofuzz.jobs import registry
registry.JOBS["sweep"] = registry.Registration("tests.jobs.toy", "Try grey levels.")
"""


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """It has one job more than neurofuzz does, which each of its processes adds to the registry as it starts."""
    (site := tmp_path_factory.mktemp("site")).joinpath("sitecustomize.py").write_text(ONE_MORE_JOB)
    options = "--upload-mb", 2, "--project-mb", 3, "--allow-environment", "tests.web.echo_plant:Echo-v0"
    path = f"{site}:{Path(__file__).parents[2]}"
    with Service(tmp_path_factory.mktemp("service"), *options, PYTHONPATH=path, LAB_SECRET="1") as running:
        yield running


@pytest.fixture(scope="session")
def ada(service):
    """The administrator."""
    return service.owner()


@pytest.fixture(scope="session")
def lab(ada):
    """A project with a finished search, which no test changes."""
    project = ada.project("Secret implant")
    upload = ada.upload(project, samples.tiny_files())
    assert upload["state"] == "finished", upload
    job = ada.start(target := ada.target(project), **samples.QUICK)
    assert (ended := ada.settled(job))["state"] == "finished", ended
    return SimpleNamespace(project=project, target=target, job=job, upload=f"{project}/uploads/{upload['id']}")


@pytest.fixture(scope="session")
def scratch(ada):
    """The target of another project, for tests to start jobs from."""
    return ada.tiny_target("Hidden work")[1]

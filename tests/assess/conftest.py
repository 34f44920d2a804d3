import shutil

import pytest

from neurofuzz.assess import assess
from tests.assess.encoders import TESTS, write_target


@pytest.fixture(scope="session")
def fixed(tmp_path_factory):
    """An unsafe encoder, assessed and fixed. The target's own files are gone, and the folder has been moved."""
    home = tmp_path_factory.mktemp("assessed")
    assess(write_target(home / "lab"), home / "first", fix=True, tests=TESTS)
    shutil.rmtree(home / "lab")
    return (home / "first").rename(home / "moved")


@pytest.fixture
def copy(fixed, tmp_path):
    return shutil.copytree(fixed, tmp_path / "copy")

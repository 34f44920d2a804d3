import pytest

from tests.patients.cohorts import write_model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("cohort") / "encoder.onnx")

import pytest

from neurofuzz.guard.detectors.combined import detector


@pytest.fixture(autouse=True, scope="package")
def few_outliers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(detector, "_MOST_OUTLIERS", 24)
        yield

import pytest

from neurofuzz.runtimes.pool import RuntimePool
from tests.runtimes.specimens import lineup


@pytest.fixture(scope="session")
def reference_pool():
    pool = RuntimePool(lineup())
    yield pool
    pool.close()


@pytest.fixture(scope="module", autouse=True)
def one_reference(reference_pool):
    """The reference holds no state, and takes seconds to start."""
    start = RuntimePool.reference
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RuntimePool, "reference", lambda _: start(reference_pool))
        yield

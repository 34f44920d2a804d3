import numpy as np
import pytest

from neurofuzz.space.batch import Batch
from neurofuzz.store.archive import FindingArchive
from tests.support import target_for


def offered(target, rows):
    archive, batch = FindingArchive(target), Batch.of(np.asarray(rows, np.float32))
    archive.offer(batch, target.evaluate(batch.x), 1, True, np.random.default_rng(0))
    return archive


def settled(archive):
    archive = archive.fork()
    for test in archive.settling(allowance=0):
        archive.confirm(test)
    return archive


@pytest.fixture(scope="module")
def target():
    return target_for(lambda x: 150 * x)


def test_a_violation_counts_only_once_it_is_confirmed(target):
    archive = offered(target, [[0.9, 0, 0, 0]])
    assert settled(archive).violated_sites.sum() == 1
    assert not archive.violated_sites.any()


def test_each_site_keeps_its_worst_in_bounded_memory(target):
    rows = np.random.default_rng(1).random((5000, 4), np.float32)
    archive = offered(target, rows)
    assert len(archive.waiting) < 250
    assert settled(archive).holder[0, :4].tolist() == (rows.argmax(0) + 1).tolist()


def test_an_input_that_violates_only_in_a_batch_is_borderline():
    target = target_for(lambda x: x * (150 if len(x) == 3 else 90))
    archive = settled(offered(target, np.ones((3, 4))))
    assert (archive.borderline, archive.violated_sites.any()) == (1, False)


def test_a_restored_archive_settles_alike(target):
    archive, restored = offered(target, np.random.default_rng(2).random((50, 4))), FindingArchive(target)
    archive.confirm(archive.next_urgent())
    restored.restore(archive.snapshot())
    assert list(settled(restored).kept) == list(settled(archive).kept)
    np.testing.assert_array_equal(settled(restored).best, settled(archive).best)

import io
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from neurofuzz.space.batch import Origin
from neurofuzz.store.database import INPUTS, Record, RecordKind, transaction


def record(test, value):
    arrays = {"x": np.full(2, value, np.float32)}
    return Record(test, RecordKind.FINDING, Origin.FREE, -1, "", arrays, arrays)


@pytest.fixture
def path(tmp_path):
    with transaction(tmp_path / "run.sqlite", write=True) as database:
        database.set_records([record(1, 1), record(2, 2)])
        database.set_summary("first")
    return tmp_path / "run.sqlite"


def test_arrays_come_back_bit_for_bit_and_in_order(path):
    arrays = {"z": np.array([np.nan, -0.0, np.inf], np.float32), "a": np.array("é"), "none": np.zeros((0, 3), bool)}
    with transaction(path, write=True) as database:
        database.set_arrays("shelf", 4, arrays)
    with transaction(path) as database:
        read = database.arrays("shelf", 4)
    described = [[(name, a.dtype, a.shape, a.tobytes()) for name, a in each.items()] for each in (arrays, read)]
    assert described[0] == described[1]


def test_a_transaction_that_fails_changes_nothing(path):
    with pytest.raises(ZeroDivisionError), transaction(path, write=True) as database:
        database.set_records([])
        database.set_summary(str(1 / 0))
    with transaction(path) as database:
        assert (database.summary(), len(database.records())) == ("first", 2)


def test_records_are_replaced_and_the_arrays_of_dropped_ones_go(path):
    with transaction(path, write=True) as database:
        database.set_records([record(2, 5)])
        assert database.keys(INPUTS) == {2}
        assert database.records()[0].inputs["x"].tolist() == [5, 5]


def with_flipped_bit(blob):
    return blob[:-5] + bytes([blob[-5] ^ 1]) + blob[-4:]


def pickled(_):
    np.save(buffer := io.BytesIO(), np.array([{}]), allow_pickle=True)
    return buffer.getvalue()


@pytest.mark.parametrize("damage", [with_flipped_bit, pickled, lambda blob: blob[:20]])
def test_a_damaged_array_is_never_read(path, damage):
    with closing(sqlite3.connect(path)) as connection, connection:
        (blob,) = connection.execute("SELECT npy FROM arrays").fetchone()
        connection.execute("UPDATE arrays SET npy = ?", (damage(blob),))
    with pytest.raises(sqlite3.DatabaseError, match="array"), transaction(path) as database:
        database.records()


def test_a_file_that_is_cut_short_is_refused(path):
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(sqlite3.DatabaseError, match="cut short"), transaction(path):
        pass


def test_reading_makes_no_file(tmp_path):
    with transaction(tmp_path / "absent.sqlite") as database:
        assert database.summary() is None
    assert not list(tmp_path.iterdir())

"""run.sqlite: findings, measurements and the checkpoint. Arrays are .npy blobs; nothing is pickled."""

import io
import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np

from neurofuzz.errors import brief
from neurofuzz.models.base import Arrays
from neurofuzz.space.batch import Origin

# Large pages, and freed ones left unwiped, halve the time that a checkpoint takes.
_SCHEMA = """
PRAGMA page_size = 32768;
PRAGMA secure_delete = OFF;
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE IF NOT EXISTS summary (json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS records (
    test INTEGER PRIMARY KEY, kind TEXT NOT NULL, origin TEXT NOT NULL, seed INTEGER NOT NULL, seed_name TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS arrays (
    shelf TEXT NOT NULL, id INTEGER NOT NULL, name TEXT NOT NULL, npy BLOB NOT NULL, UNIQUE (shelf, id, name)
);
COMMIT;
"""
INPUTS, OUTPUTS, SEEDS, MEASUREMENTS, CHECKPOINT = "inputs", "outputs", "seeds", "measurements", "checkpoint"
MINIMISED = "minimised"


class RecordKind(IntEnum):
    """What a stored input did when it was run alone."""

    FINDING = 0  # violates alone, on the model's own runtime
    BORDERLINE = 1  # violated when screened, but not alone
    NEAR_MISS = 2  # the worst at some site, within its limit


@dataclass(frozen=True)
class Record:
    """An input that was run alone. Its arrays have no batch axis."""

    test: int  # its number in the run, from 1
    kind: RecordKind
    origin: Origin
    seed: int
    seed_name: str
    inputs: Arrays
    outputs: Arrays


class Database:
    """Reads and writes the tables of run.sqlite, within one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def require_intact(self) -> None:
        """Checks every table and index, which reads the whole file."""
        (problem,) = self._connection.execute("PRAGMA integrity_check(1)").fetchone()
        if problem != "ok":
            raise sqlite3.DatabaseError(" ".join(problem.split()))

    def summary(self) -> str | None:
        row = self._connection.execute("SELECT json FROM summary").fetchone()
        return row[0] if row else None

    def set_summary(self, text: str) -> None:
        self._connection.execute("DELETE FROM summary")
        self._connection.execute("INSERT INTO summary VALUES (?)", (text,))

    def arrays(self, shelf: str, key: int = 0) -> Arrays:
        query = "SELECT name, npy FROM arrays WHERE shelf = ? AND id = ? ORDER BY rowid"
        return {name: _array(npy) for name, npy in self._connection.execute(query, (shelf, key))}

    def set_arrays(self, shelf: str, key: int, arrays: Mapping[str, np.ndarray]) -> None:
        self._connection.execute("DELETE FROM arrays WHERE shelf = ? AND id = ?", (shelf, key))
        rows = ((shelf, key, name, _npy(array)) for name, array in arrays.items())
        self._connection.executemany("INSERT INTO arrays VALUES (?, ?, ?, ?)", rows)

    def keys(self, shelf: str) -> set[int]:
        return {key for (key,) in self._connection.execute("SELECT id FROM arrays WHERE shelf = ?", (shelf,))}

    def keep_only(self, shelf: str, keys: Collection[int]) -> None:
        for key in self.keys(shelf).difference(keys):
            self.set_arrays(shelf, key, {})

    def records(self) -> list[Record]:
        rows = self._connection.execute("SELECT * FROM records ORDER BY test").fetchall()
        return [
            Record(
                test,
                RecordKind[kind.upper()],
                Origin[origin.upper()],
                seed,
                seed_name,
                self.arrays(INPUTS, test),
                self.arrays(OUTPUTS, test),
            )
            for test, kind, origin, seed, seed_name in rows
        ]

    def set_records(self, records: Iterable[Record]) -> None:
        stored, tests = self.keys(INPUTS), set()
        self._connection.execute("DELETE FROM records")
        for record in records:
            row = (record.test, record.kind.name.lower(), record.origin.key, record.seed, record.seed_name)
            self._connection.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?)", row)
            tests.add(record.test)
            # After a kill, a test's number may be met again with another result, if the model is random.
            if record.test not in stored or not same_arrays(self.arrays(OUTPUTS, record.test), record.outputs):
                self.set_arrays(INPUTS, record.test, record.inputs)
                self.set_arrays(OUTPUTS, record.test, record.outputs)
        self.keep_only(INPUTS, tests)
        self.keep_only(OUTPUTS, tests)


@contextmanager
def transaction(path: Path, write: bool = False) -> Iterator[Database]:
    """Open the database. All that is written inside the block is stored, or none of it."""
    is_new = not path.exists() or not path.stat().st_size
    with closing(sqlite3.connect(":memory:" if is_new and not write else path, timeout=60)) as connection:
        if write or is_new or not _has_tables(connection, path):
            connection.executescript(_SCHEMA)
        with connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield Database(connection)


def _has_tables(connection: sqlite3.Connection, path: Path) -> bool:
    """Raises if the file was cut short. SQLite itself would read the missing end of the last page as zeros."""
    with connection:
        connection.execute("BEGIN")
        query = "SELECT page_count * page_size, (SELECT count(*) FROM sqlite_master) "
        expected, tables = connection.execute(query + "FROM pragma_page_count, pragma_page_size").fetchone()
        if (size := path.stat().st_size) < expected or (size and not expected):
            raise sqlite3.DatabaseError(f"it is cut short at {size:,} bytes")
    return bool(tables)


def named_under(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The inverse of `named_under`."""
    return {name.removeprefix(f"{prefix}."): a for name, a in arrays.items() if name.startswith(f"{prefix}.")}


def _npy(array: np.ndarray) -> memoryview:
    """The array as a .npy file, followed by its CRC-32. NumPy ignores what follows the data."""
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    buffer.write(_checksum(buffer.getbuffer()))
    return buffer.getbuffer()


def _array(npy: bytes) -> np.ndarray:
    try:
        array: np.ndarray = np.load(buffer := io.BytesIO(npy))
    except Exception as error:
        raise sqlite3.DatabaseError(f"an array is damaged: {brief(error)}") from error
    # The checksum is optional in format 1.
    if npy[buffer.tell() :] not in (b"", _checksum(memoryview(npy)[: buffer.tell()])):
        raise sqlite3.DatabaseError("an array does not match its checksum")
    return array


def _checksum(content: memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def same_arrays(first: Arrays, second: Arrays) -> bool:
    return first.keys() == second.keys() and all(first[n].tobytes() == second[n].tobytes() for n in first)

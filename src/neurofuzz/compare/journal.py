"""Every distinct violating input of a run, by digest, kept on disk so that counts are exact across a kill."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.engine.events import Event, Started, Tested
from neurofuzz.errors import InputError, StorageError

JOURNAL = "violations.sqlite"
SAMPLED = 100
_DIGEST_BYTES = 16
# Exclusive locking lets the write-ahead log work without shared memory, as on a network disk.
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS violations (digest BLOB PRIMARY KEY, test INTEGER, pattern BLOB, limits BLOB) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS sample (digest BLOB PRIMARY KEY, test INTEGER, sites BLOB, x BLOB);
CREATE TABLE IF NOT EXISTS progress (tests INTEGER);
INSERT INTO progress SELECT 0 WHERE NOT EXISTS (SELECT 1 FROM progress);
"""


class ViolationLog:
    """A listener that counts a run's distinct violating inputs on disk, and keeps a uniform sample of them."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / JOURNAL
        with self._explaining():
            self._database = sqlite3.connect(self._path)
            self._database.executescript(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def __call__(self, event: Event) -> None:
        with self._explaining(), self._database:
            if isinstance(event, Started):
                self._forget_after(event.tests)
            elif isinstance(event, Tested):
                self._add(event)

    @property
    def tests(self) -> int:
        """How many tests it has seen, with no gap."""
        return self._number("SELECT tests FROM progress")

    @property
    def inputs(self) -> int:
        return self._number("SELECT count(*) FROM violations")

    @property
    def patterns(self) -> int:
        """Distinct sets of violated sites."""
        return self._number("SELECT count(DISTINCT pattern) FROM violations")

    def inputs_by_limit(self, limits: int) -> np.ndarray:
        groups = self._database.execute("SELECT limits, count(*) FROM violations GROUP BY limits")
        return sum((count * np.frombuffer(broken, bool) for broken, count in groups), np.zeros(limits, int))

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the sampled inputs, (inputs, space.size), and the sites that they violate, (inputs, sites)."""
        rows = self._database.execute("SELECT x, sites FROM sample ORDER BY digest").fetchall()
        inputs, violated = [np.frombuffer(x, np.float32) for x, _ in rows], [np.frombuffer(s, bool) for _, s in rows]
        return np.array(inputs), np.array(violated)

    def _forget_after(self, tests: int) -> None:
        """Drop what came after this test, since a resumed run goes back to its checkpoint."""
        self._database.execute("DELETE FROM violations WHERE test > ?", (tests,))
        self._database.execute("DELETE FROM sample WHERE test > ?", (tests,))
        self._database.execute("UPDATE progress SET tests = min(tests, ?)", (tests,))

    def _add(self, event: Tested) -> None:
        execute, results, before = self._database.execute, event.results, event.tests - len(event.batch)
        execute("UPDATE progress SET tests = ? WHERE tests = ?", (event.tests, before))
        bar = execute("SELECT digest FROM sample ORDER BY digest LIMIT 1 OFFSET ?", (SAMPLED - 1,)).fetchone()
        rows = np.flatnonzero(results.violating)
        for row, values, violated in zip(
            rows.tolist(), host(event.batch.x[rows]), host(results.violated[rows]), strict=True
        ):
            # Adding zero turns -0.0 into 0.0.
            x, sites = (values + np.float32(0)).tobytes(), violated.tobytes()
            digest, test, limits = _digest(x), before + row + 1, results.violated_limits[row].tobytes()
            execute("INSERT OR IGNORE INTO violations VALUES (?, ?, ?, ?)", (digest, test, _digest(sites), limits))
            if bar is None or digest < bar[0]:
                execute("INSERT OR IGNORE INTO sample VALUES (?, ?, ?, ?)", (digest, test, sites, x))
        execute(
            "DELETE FROM sample WHERE digest > (SELECT digest FROM sample ORDER BY 1 LIMIT 1 OFFSET ?)", (SAMPLED - 1,)
        )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise StorageError(f"{self._path} can't be written; the disk may be full ({error})") from error
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self._path} is damaged ({error}). Remove it, and its run is counted again.") from error

    def _number(self, query: str) -> int:
        return int(self._database.execute(query).fetchone()[0])


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:_DIGEST_BYTES]

"""Saves a search to its run directory, and never drops a finding that the directory has held.

The checkpoint is the search as an unbroken run would have it. An interruption confirms and shows more findings than
that, so a resumed run carries the stored ones along until it has matched them.
"""

from dataclasses import replace

import numpy as np

from neurofuzz.engine.events import Found, Tested
from neurofuzz.engine.loop import Steps
from neurofuzz.engine.search import Search
from neurofuzz.errors import StorageError
from neurofuzz.models.base import Arrays
from neurofuzz.space.batch import NO_SEED, Origin
from neurofuzz.store.archive import Entry, FindingArchive
from neurofuzz.store.database import CHECKPOINT, MEASUREMENTS, SEEDS, Record, RecordKind
from neurofuzz.store.directory import RunDirectory
from neurofuzz.store.summary import Summary


class Checkpoints(Steps):
    """A search, as steps that are saved to a run directory."""

    def __init__(self, search: Search, directory: RunDirectory) -> None:
        self.search, self.directory = search, directory
        self._stored: dict[int, Entry] = {}  # the findings that were on disk when the search was restored
        self._sites = 0  # violated, as of the last save

    @property
    def is_done(self) -> bool:
        return self.search.is_spent

    def advance(self) -> Tested:
        # Only what is on disk is shown, so that a kill can't take it back.
        return replace(self.search.advance(), sites=self._sites)

    def discoveries(self) -> list[Found]:
        return list(self.search.confirm_urgent())

    def restore(self) -> None:
        with self.directory.reading() as database:
            database.require_intact()
            if state := database.arrays(CHECKPOINT):
                self.search.restore(state)
            self._stored = {
                each.test: self._entry(each) for each in database.records() if each.kind is RecordKind.FINDING
            }

    def with_stored(self, archive: FindingArchive) -> FindingArchive:
        """Return the archive plus the findings on disk. A settled archive gains only those that it has not matched."""
        return archive.including(self._stored.items(), only_if_worse=archive is not self.search.archive)

    def checkpoint(self) -> None:
        archive = self.with_stored(self.search.archive)
        self.save(archive, self.search.summary(archive, "running"))

    def save(self, archive: FindingArchive, summary: Summary) -> None:
        # A half-recorded step leaves the last checkpoint in place, and a finished run needs none.
        state = {} if summary.status == "finished" else self.search.snapshot() if self.search.is_whole else None
        self._write(archive, summary, state)
        self._sites = summary.sites

    def rescue(self, archive: FindingArchive, summary: Summary) -> bool:
        """Save the findings alone, which may still fit on a full disk. Returns whether they did."""
        try:
            self._write(archive, summary, None)
        except StorageError:
            return False
        return True

    def _write(self, archive: FindingArchive, summary: Summary, state: Arrays | None) -> None:
        records = [self._record(test, entry) for test, entry in archive.stored.items()]
        seeds = {record.seed for record in records} - {NO_SEED}
        with self.directory.writing() as database:
            if state is not None:
                database.set_arrays(CHECKPOINT, 0, state)
            database.set_records(records)
            database.keep_only(SEEDS, seeds)
            for seed in sorted(seeds - database.keys(SEEDS)):
                database.set_arrays(SEEDS, seed, self._split(self.search.target.space.seeds.x[seed]))
            database.set_arrays(MEASUREMENTS, 0, self.search.measurements(archive))
            database.set_summary(summary.model_dump_json())
        self.directory.write_summary(summary)

    def _record(self, test: int, entry: Entry) -> Record:
        seed, outputs = int(entry.seed), {name: array[0] for name, array in entry.outputs.items()}
        sources = (
            self.search.target.space.source_of(entry.x, seed),
            entry.source or self.search.strategy.author_of(test),
        )
        name = ", ".join(filter(None, sources))
        return Record(test, RecordKind(entry.kind), Origin(entry.origin), seed, name, self._split(entry.x), outputs)

    def _entry(self, record: Record) -> Entry:
        inputs, outputs = ({name: a[None] for name, a in each.items()} for each in (record.inputs, record.outputs))
        x = self.search.target.space.flatten(inputs)[0]
        source = record.seed_name.removeprefix(self.search.target.space.source_of(x, record.seed)).removeprefix(", ")
        return Entry(x, record.origin, record.seed, np.zeros(0), True, RecordKind.FINDING, outputs, source)

    def _split(self, row: np.ndarray) -> Arrays:
        return {name: array[0] for name, array in self.search.target.space.split(row[None]).items()}

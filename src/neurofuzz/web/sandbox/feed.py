"""feed.json: what a job is doing, and each new worst finding as it comes."""

import json
import time
from pathlib import Path
from typing import Any

from neurofuzz import files
from neurofuzz.engine.events import Ended, Event, Found, Progressed, Started, Tested
from neurofuzz.limits.sites import SiteValue
from neurofuzz.store.directory import SUMMARY
from neurofuzz.store.summary import JobSummary
from neurofuzz.web import layout

_MOST_KEPT, _SECONDS_APART = 50, 0.5


class ProgressWriter:
    """A listener that keeps feed.json up to date."""

    def __init__(self) -> None:
        self._path, self._next = Path(layout.FEED), 0.0
        self._found: list[dict[str, Any]] = json.loads(self._path.read_bytes())["found"] if self._path.exists() else []
        self._stage, self._remark, self._share = "loading", "", 0.0
        self._write()

    def __call__(self, event: Event) -> None:
        before = self._stage, self._remark, self._found[-1:]
        match event:
            case Started():
                self._stage = "working"
            case Progressed(share, status):
                self._stage, self._remark, self._share = "working", status, share
            case Found(test, worst):
                self._add(test, worst)
            case Ended(summary):
                self._stage = "reporting"
                self._add_worst(summary)
            case Tested() if time.monotonic() >= self._next:
                self._next, self._remark = time.monotonic() + _SECONDS_APART, event.remark
                if (checkpoint := Path(layout.RUN, SUMMARY)).exists():
                    self._add_worst(JobSummary.model_validate_json(checkpoint.read_bytes()))
        if before != (self._stage, self._remark, self._found[-1:]):
            self._write()

    def _add_worst(self, summary: JobSummary) -> None:
        for limit in summary.limits.values():
            if limit.verdict == "violated" and limit.worst_finding and limit.worst_site:
                self._add(limit.worst_finding, limit.worst_site)

    def _add(self, test: int, worst: SiteValue) -> None:
        if not any((each["test"], each["limit"]) == (test, worst.limit) for each in self._found):
            self._found = [*self._found[1 - _MOST_KEPT :], {"test": test, "limit": worst.limit, "text": str(worst)}]

    def _write(self) -> None:
        facts = {"stage": self._stage, "remark": self._remark, "share": self._share, "found": self._found}
        files.write_text(self._path, json.dumps(facts))

"""feed.json: what a job is doing, and each new worst finding as it comes."""

import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from neurofuzz import files
from neurofuzz.engine.events import Ended, Event, Found, Progressed, Started, Tested
from neurofuzz.report.blocks import Block
from neurofuzz.store.directory import SUMMARY
from neurofuzz.store.summary import JobSummary
from neurofuzz.web import layout

_MOST_KEPT, _SECONDS_APART = 50, 0.5


def read(folder: Path) -> dict[str, Any]:
    """Return the feed of the job in this folder. `found` is oldest first."""
    stored = json.loads(path.read_bytes()) if (path := folder / layout.FEED).exists() else {}
    return {"stage": "loading", "activity": "", "remark": "", "share": 0.0, "found": []} | stored


def with_worst(found: list[dict[str, Any]], summary: JobSummary) -> list[dict[str, Any]]:
    """Add each violated limit's worst finding, unless it is there. So each entry is worse than the one before."""
    worst = [
        {"test": limit.worst_finding, "limit": name, "text": str(limit.worst_site)}
        for name, limit in summary.limits.items()
        if limit.verdict == "violated" and limit.worst_finding and limit.worst_site
    ]
    listed = {each["text"]: each for each in found} | {each["text"]: each for each in worst}
    return list(listed.values())[-_MOST_KEPT:]


def as_data(blocks: Iterable[Block]) -> list[dict[str, Any]]:
    """Return a verdict's sentences and tables in the form that outcome.json and the templates have."""
    return [{"type": type(block).__name__, **vars(block)} for block in blocks]


class ProgressWriter:
    """A listener that keeps feed.json up to date."""

    def __init__(self) -> None:
        self._feed: dict[str, Any] = read(Path()) | {"stage": "loading"}
        self._write()

    def __call__(self, event: Event) -> None:
        is_due, feed = time.monotonic() >= self._next, self._feed
        match event:
            case Started():
                feed |= {"stage": "working", "activity": event.activity, "remark": ""}
            case Progressed() if is_due or event.is_milestone:
                feed |= {"stage": "working", "activity": "", "remark": event.status, "share": event.share}
            case Tested() if is_due:
                feed |= {"remark": event.remark, "share": event.share or feed["share"]}
                self._add_worst()
            case Found():
                if not self._add_worst():
                    # The search is one part of a larger job, and its findings have no address yet.
                    entry = {
                        "limit": event.worst.limit,
                        "text": ": ".join(filter(None, (feed["activity"], str(event.worst)))),
                    }
                    feed["found"] = [*(each for each in feed["found"] if each != entry), entry][-_MOST_KEPT:]
            case Ended():
                feed["stage"] = "reporting"
            case _:
                return
        self._write()

    def _add_worst(self) -> bool:
        """Add the worst findings of the last checkpoint. Returns whether it has any."""
        if not (path := Path(layout.RUN, SUMMARY)).exists():
            return False
        summary = JobSummary.model_validate_json(path.read_bytes())
        self._feed["found"] = with_worst(self._feed["found"], summary)
        return summary.violated

    def _write(self) -> None:
        self._next = time.monotonic() + _SECONDS_APART
        files.write_text(layout.FEED, json.dumps(self._feed))

"""The searches before and after, which training never sees."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel

from neurofuzz.engine.events import Event, Tested
from neurofuzz.harden.cost import Pair
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.limits.limit import violated
from neurofuzz.target.target import Target


class BeforeAndAfter(BaseModel):
    """The two searches, with the first one's findings replayed on the new model."""

    fixed: int
    remaining: int
    unchecked: int
    doubts: list[str]  # why the replay shows no fix
    sites_before: int  # violated, `finite` and `physical` included
    sites_after: int  # by the search after, or by a replayed finding


@dataclass(frozen=True)
class CheckSearch:
    """A search before or after training, with its time and the seeds whose sites it violated."""

    run: SearchRun
    seconds: float  # all included
    violated_seeds: np.ndarray | None  # the seed of each violated site, where limits are tied to one

    @classmethod
    def of(cls, target: Target, search: Callable[..., SearchRun], tests: int, seconds: float) -> Self:
        """`search` is `RemedyJob.search`, with its folder and seed bound."""
        began, is_violated = time.monotonic(), np.zeros(target.limits.sites, bool)

        def note(event: Event) -> None:
            if isinstance(event, Tested):
                is_violated[:] |= event.results.violated.any(0)

        run = search(target, also=note, tests=tests, time=seconds if math.isfinite(seconds) else None, strategy="auto")
        tied = target.limits.seed_of_site
        return cls(run, time.monotonic() - began, tied[is_violated] if (tied >= 0).any() else None)

    def compared_with(self, after: Self, hardened: Target) -> BeforeAndAfter:
        replay = self.run.replay(hardened)
        statuses = [each.fate.status for each in replay.findings]
        return BeforeAndAfter(
            **{status: statuses.count(status) for status in ("fixed", "remaining", "unchecked")},
            doubts=replay.doubts,
            sites_before=violated(self.run.site_worst).sum(),
            sites_after=(violated(after.run.site_worst) | replay.violated_sites).sum(),
        )

    def sites_of_seeds(self, after: Self, seeds: np.ndarray) -> Pair | None:
        """Count the sites of these seeds that each of the two searches violated."""
        if self.violated_seeds is None or after.violated_seeds is None or not len(seeds):
            return None
        return Pair(before=np.isin(self.violated_seeds, seeds).sum(), after=np.isin(after.violated_seeds, seeds).sum())

"""The searches before and after, which training never sees."""

import math
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from neurofuzz import api
from neurofuzz.engine.events import Event, Tested
from neurofuzz.harden.cost import Pair
from neurofuzz.limits.limit import violated
from neurofuzz.store.summary import Summary
from neurofuzz.target.target import Target


class Comparison(BaseModel):
    """The two searches, with the first one's findings replayed on the new model."""

    fixed: int
    remaining: int
    unchecked: int
    doubts: list[str]  # why the replay shows no fix
    sites_before: int  # violated, `finite` and `physical` included
    sites_after: int  # by the search after, or by a replayed finding


@dataclass(frozen=True)
class Check:
    run: api.Run
    seconds: float  # all included
    violated_seeds: np.ndarray | None  # the seed of each violated site, where limits are tied to one

    @classmethod
    def of(cls, target: Target, out: Path, tests: int, seconds: float, seed: int) -> "Check":
        began, is_violated = time.monotonic(), np.zeros(target.limits.sites, bool)

        def note(event: Event) -> None:
            if isinstance(event, Tested):
                is_violated[:] |= event.results.violated.any(0)

        most = seconds if math.isfinite(seconds) else None
        run = api.fuzz(target, out=out, tests=tests, time=most, seed=seed, strategy="auto", report=False, listener=note)
        tied = target.limits.seed_of_site
        return cls(run, time.monotonic() - began, tied[is_violated] if (tied >= 0).any() else None)

    @property
    def summary(self) -> Summary:
        return self.run.summary

    def compared_with(self, after: "Check", hardened: Target) -> Comparison:
        replay = self.run.replay(hardened)
        statuses = [each.fate.status for each in replay.findings]
        return Comparison(
            **{status: statuses.count(status) for status in ("fixed", "remaining", "unchecked")},
            doubts=replay.doubts,
            sites_before=violated(self.run.site_worst).sum(),
            sites_after=(violated(after.run.site_worst) | replay.violated_sites).sum(),
        )

    def against(self, after: "Check", seeds: np.ndarray) -> Pair | None:
        """How many sites of these seeds each of the two violated."""
        if self.violated_seeds is None or after.violated_seeds is None or not len(seeds):
            return None
        return Pair(before=np.isin(self.violated_seeds, seeds).sum(), after=np.isin(after.violated_seeds, seeds).sum())

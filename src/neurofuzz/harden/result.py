"""hardening.json: before and after, and what it cost."""

from typing import Literal

from pydantic import BaseModel, computed_field

from neurofuzz.harden.checks import Comparison
from neurofuzz.harden.cost import Cost, Pair
from neurofuzz.harden.rounds import Round
from neurofuzz.store.summary import NO_VERDICT, Summary

Outcome = Literal["none_found", "fewer", "no_better", "silent", "no_verdict"]


class Hardened(BaseModel):
    format: int = 1
    before: Summary
    after: Summary
    comparison: Comparison
    held_out_sites: Pair | None = None  # for limits tied to the seed: violated among the seeds not trained on
    costs: dict[str, Cost]  # by the kind of input
    drift: float  # that training was allowed
    rounds: list[Round]
    interrupted: bool
    seconds: float

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outcome(self) -> Outcome:
        if any(cost.went_silent for cost in self.costs.values()):
            return "silent"
        if self.doubts:
            return "no_verdict"
        if not self.comparison.sites_after:
            return "none_found"
        return "fewer" if self.comparison.sites_after < self.comparison.sites_before else "no_better"

    @property
    def doubts(self) -> list[str]:
        """Why the two searches can't be compared."""
        after = self.after
        is_short = after.status != "finished" or any(each.verdict == "not_checked" for each in after.limits.values())
        unsure = after.doubts if is_short or after.exit_code == NO_VERDICT else []
        return ["Training was interrupted."] * self.interrupted + unsure + self.comparison.doubts

    @property
    def is_done(self) -> bool:
        """It was retrained, still works, and was searched. Violations may remain."""
        return self.outcome not in ("silent", "no_verdict")

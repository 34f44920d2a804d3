"""The former names of `runtimes.oracle`."""

from neurofuzz.runtimes.oracle import Expected as Expected
from neurofuzz.runtimes.oracle import RunOutcome as Outcome
from neurofuzz.runtimes.oracle import RunVerdict as Verdict
from neurofuzz.runtimes.oracle import judge as judge

__all__ = ["Expected", "Outcome", "Verdict", "judge"]

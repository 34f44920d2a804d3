"""Estimates how likely a violation is under a stated distribution.

run = estimate("retina.toml", out="runs/odds", tests=1_000_000, rate="30 Hz")
run.summary.probability  # estimate, low, high, per_hour
"""

from typing import TYPE_CHECKING

from neurofuzz.jobs.lazy import lazy_exports

if TYPE_CHECKING:
    from neurofuzz.estimate.job import estimate
    from neurofuzz.jobs.life import resume

__all__ = ["estimate", "resume"]
__getattr__ = lazy_exports(__name__)

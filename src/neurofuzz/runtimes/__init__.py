"""Tests inference runtimes: against a reference on generated models, or against each other on a target.

from neurofuzz import runtimes

for disagreement in runtimes.hunt("runs/runtimes", models=500).disagreements:
    print(disagreement)
run = runtimes.contrast("retina.toml", "runs/retina-int8", against=["int8"])
"""

from typing import TYPE_CHECKING

from neurofuzz.jobs.lazy import lazy_exports

if TYPE_CHECKING:
    from neurofuzz.jobs.life import resume
    from neurofuzz.runtimes.hunts import Hunt
    from neurofuzz.runtimes.job import contrast, hunt

__all__ = ["Hunt", "contrast", "hunt", "resume"]
__getattr__ = lazy_exports(__name__)

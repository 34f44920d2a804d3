"""Runs every frame of the user's recordings through the model.

run = scan("retina.toml", ["walk.mp4", "photos"], out="runs/walk")
run.summary.bursts  # each with its source, frames and times
"""

from typing import TYPE_CHECKING

from neurofuzz.jobs.lazy import lazy_exports

if TYPE_CHECKING:
    from neurofuzz.jobs.life import resume
    from neurofuzz.scan.job import scan

__all__ = ["resume", "scan"]
__getattr__ = lazy_exports(__name__)

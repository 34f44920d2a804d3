"""Compares strategies and encoders at one budget, over several seeds.

from neurofuzz.compare import compare

run = compare(["retina.toml"], "runs/compare", strategy=["auto", "random"], seeds=3)
"""

from typing import TYPE_CHECKING

from neurofuzz.jobs.lazy import lazy_exports

if TYPE_CHECKING:
    from neurofuzz.compare.job import compare

__all__ = ["compare"]
__getattr__ = lazy_exports(__name__)

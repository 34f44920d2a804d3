"""Retrains a model in rounds of search and repair, and keeps its behaviour on ordinary inputs.

from neurofuzz.harden import harden

result = harden("retina.toml", "hardened", time="5m")
print(result.before.sites, result.after.sites, result.costs)
"""

from typing import TYPE_CHECKING

from neurofuzz.jobs.lazy import lazy_exports

if TYPE_CHECKING:
    from neurofuzz.harden.job import harden

__all__ = ["harden"]
__getattr__ = lazy_exports(__name__)

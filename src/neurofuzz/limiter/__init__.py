"""Puts a limiter behind a model, so that no output can break the target's limits.

from neurofuzz.limiter import limit

result = limit("retina.toml", "limited")
print(result.passed, result.effects["the seeds"].acted)
"""

from typing import TYPE_CHECKING

from neurofuzz.jobs.lazy import lazy_exports

if TYPE_CHECKING:
    from neurofuzz.limiter.job import limit

__all__ = ["limit"]
__getattr__ = lazy_exports(__name__)

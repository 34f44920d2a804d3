"""Flags, at run time, the inputs that are unlike ordinary ones. A guard is a detector, and no guarantee.

from neurofuzz import guard

guarded = guard.build("retina.toml", "guarded", data=["recordings"], false_alarms=0.01)
outputs, score, flag = guarded(image=frames, patient=patients)
print(guard.check("retina.toml", "guarded").evaded)
"""

from typing import TYPE_CHECKING

from neurofuzz.jobs.lazy import lazy_exports

if TYPE_CHECKING:
    from neurofuzz.guard.building import build
    from neurofuzz.guard.detectors import Combined, Mahalanobis, MMutant, NetChopper, Surprise
    from neurofuzz.guard.job import check, guard
    from neurofuzz.guard.runtime import Guard, Guarded

__all__ = [
    "Combined",
    "Guard",
    "Guarded",
    "MMutant",
    "Mahalanobis",
    "NetChopper",
    "Surprise",
    "build",
    "check",
    "guard",
]
__getattr__ = lazy_exports(__name__)

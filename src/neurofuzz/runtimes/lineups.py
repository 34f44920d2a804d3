"""The former names of `runtimes.discovery`."""

from neurofuzz.runtimes.discovery import assemble as assemble
from neurofuzz.runtimes.discovery import plan as plan
from neurofuzz.runtimes.discovery import require_unchanged as require_unchanged

__all__ = ["assemble", "plan", "require_unchanged"]

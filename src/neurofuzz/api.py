"""The names that the web service still imports from here."""

from neurofuzz.jobs.life import resume
from neurofuzz.jobs.options import to_seconds
from neurofuzz.jobs.search.job import fuzz

__all__ = ["fuzz", "resume", "to_seconds"]

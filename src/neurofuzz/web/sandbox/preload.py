"""What the fork server loads once, so that a task need not spend a second or two on it."""

from neurofuzz.limits import units
from neurofuzz.web.sandbox import process, tasks  # noqa: F401

units.parse_unit("uA")

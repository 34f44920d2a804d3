"""What the fork server loads once, so that a task need not spend a second or two on it."""

import os
from importlib import import_module

from neurofuzz.web import layout

# SQLite reads this once, as it is imported. Being relative, it is each task's own folder.
os.environ["SQLITE_TMPDIR"] = str(layout.SCRATCH)
for _module in ("process", "tasks"):
    import_module(f"{__package__}.{_module}")
import_module("neurofuzz.limits.units").parse_unit("uA")

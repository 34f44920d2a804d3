"""The former names of `runtimes.pool`."""

from neurofuzz.runtimes.pool import _PANELS
from neurofuzz.runtimes.pool import DifferentialTest as Trial
from neurofuzz.runtimes.pool import PoolSpec as Lineup
from neurofuzz.runtimes.pool import RuntimePool as Panel
from neurofuzz.runtimes.pool import closing_pools as dismissing
from neurofuzz.runtimes.pool import pool_for as panel_of

__all__ = ["_PANELS", "Lineup", "Panel", "Trial", "dismissing", "panel_of"]

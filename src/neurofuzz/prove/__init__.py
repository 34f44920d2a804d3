"""Proves or refutes each limit over the whole input space.

run = prove("retina.toml", out="runs/proof", time="60s")
run.summary.limits["charge"].verdict  # "proved", "violated", or "not_found" where it is left open
"""

from typing import TYPE_CHECKING

from neurofuzz.jobs.lazy import lazy_exports

if TYPE_CHECKING:
    from neurofuzz.jobs.life import resume
    from neurofuzz.prove.job import prove

__all__ = ["prove", "resume"]
__getattr__ = lazy_exports(__name__)

"""Finds the inputs that make a network break its limits.

import neurofuzz as nf

run = nf.fuzz(nf.load("retina.toml"), tests=100_000, seed=1)
for finding in run.worst(3):
    print(finding)
run.report("report.html")
"""

import os
from typing import TYPE_CHECKING

# Users' models are confidential, and these libraries report home unless told not to before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

from neurofuzz.errors import InputError, ModelError, NeurofuzzError, StorageError
from neurofuzz.jobs.lazy import lazy_exports

if TYPE_CHECKING:
    from neurofuzz.jobs.life import resume
    from neurofuzz.jobs.run import Run
    from neurofuzz.jobs.search.job import fuzz
    from neurofuzz.jobs.search.run import SearchRun
    from neurofuzz.models.base import Model
    from neurofuzz.store.evidence import Finding
    from neurofuzz.store.minimised import Minimised
    from neurofuzz.strategies import Proposal, Strategy, StrategyContext
    from neurofuzz.target.loading import load
    from neurofuzz.target.target import Target
    from neurofuzz.triage.problems import Problem

__all__ = [
    "Finding",
    "InputError",
    "Minimised",
    "Model",
    "ModelError",
    "NeurofuzzError",
    "Problem",
    "Proposal",
    "Run",
    "SearchRun",
    "StorageError",
    "Strategy",
    "StrategyContext",
    "Target",
    "fuzz",
    "load",
    "resume",
]
__getattr__ = lazy_exports(__name__)

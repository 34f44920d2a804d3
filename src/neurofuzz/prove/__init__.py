"""Proves or refutes each limit over the whole input space.

run = prove("retina.toml", out="runs/proof", time="60s")
run.summary.limits["charge"].verdict  # "proved", "violated", or "not_found" where it is left open
"""

from pathlib import Path

from neurofuzz import api
from neurofuzz.api import Location, Run
from neurofuzz.engine import session
from neurofuzz.engine.events import Listener
from neurofuzz.files.validation import validate
from neurofuzz.prove.job import Proving, has_few_inputs
from neurofuzz.store.directory import RunDirectory
from neurofuzz.store.manifest import Settings
from neurofuzz.strategies.auto.strategy import METHODS
from neurofuzz.target.target import Target

__all__ = ["prove", "resume"]

DEFAULT_TIME = "60s"


def prove(
    target: Target | Location,
    *,
    out: Location,
    time: float | str | None = None,
    seed: int = 0,
    report: bool = True,
    listener: Listener = api.ignore,
) -> Run:
    """Ends when every limit is settled, or after `time`. The other arguments are those of `neurofuzz.fuzz`."""
    target = api.as_target(target)
    search = target.spec.search
    quick = [name for name in METHODS if name != "gradient"] if has_few_inputs(target) else None
    given = {
        "tests": None,
        "seconds": api.to_seconds(DEFAULT_TIME if time is None else time),
        "seed": seed,
        "search": search.updated({"strategy": "auto", "methods": search.methods or quick}),
    }
    summary = session.start(target, validate(Settings, given), Path(out), listener, kind=Proving)
    return Run(out, target, summary).concluded(report)


def resume(path: Location, target: Target | None = None, listener: Listener = api.ignore) -> Run:
    """Carries on an interrupted proof. `target` is needed only if its model was a Python object."""
    target = target or session.target_of(RunDirectory(Path(path)).manifest())
    return Run(path, target, session.resume(Path(path), target, listener, Proving)).concluded(write_report=True)

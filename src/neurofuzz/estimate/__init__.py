"""Estimates how likely a violation is under a stated distribution.

run = estimate("retina.toml", out="runs/odds", tests=1_000_000, rate="30 Hz")
run.summary.probability  # estimate, low, high, per_hour
"""

from pathlib import Path

import numpy as np

from neurofuzz import api
from neurofuzz.api import Location, Run
from neurofuzz.engine import session
from neurofuzz.engine.events import Listener
from neurofuzz.errors import InputError, located
from neurofuzz.estimate.distribution import Options, has_seeds
from neurofuzz.estimate.job import Estimating
from neurofuzz.files.validation import validate
from neurofuzz.limits import parser, units
from neurofuzz.store.directory import RunDirectory
from neurofuzz.store.manifest import Settings
from neurofuzz.target.target import Target

__all__ = ["estimate", "resume"]

_BATCH_ELEMENTS, _LARGEST_BATCH = 2**20, 4096


def estimate(
    target: Target | Location,
    *,
    out: Location,
    tests: int | None = None,
    seed: int = 0,
    distribution: str | None = None,
    strength: float | None = None,
    noise: float | None = None,
    rate: float | str | None = None,
    report: bool = True,
    listener: Listener = api.ignore,
) -> Run:
    """`distribution` is "natural" where the target has seeds, and otherwise "uniform".

    `strength` scales the natural transformations, and `noise` is the sensor's, as a share of the input's range.
    `rate`, such as 30 or "30 Hz", adds the violations per hour; an input's own rate is the default.
    """
    target = api.as_target(target)
    space = target.space
    distribution = distribution or ("natural" if any(map(has_seeds, space.searched)) else "uniform")
    chosen = {key: value for key, value in {"strength": strength, "noise": noise}.items() if value is not None}
    if chosen and distribution == "uniform":
        raise InputError(f"--{min(chosen)}: this shapes the natural distribution, and this one is uniform. Remove it.")
    options = validate(Options, {"distribution": distribution, "rate": _frame_rate(target, rate), **chosen})
    batch = int(np.clip(_BATCH_ELEMENTS // max(space.size, target.limits.sites), 4, _LARGEST_BATCH))
    given = {
        "tests": api.DEFAULT_TESTS if tests is None else tests,
        "seed": seed,
        "black_box": True,
        "search": target.spec.search.updated({"batch": target.spec.search.batch or batch}),
        "options": options.model_dump(),
    }
    summary = session.start(target, validate(Settings, given), Path(out), listener, kind=Estimating)
    return Run(out, target, summary).concluded(report)


def resume(path: Location, target: Target | None = None, listener: Listener = api.ignore) -> Run:
    """Carries on an interrupted estimate. `target` is needed only if its model was a Python object."""
    target = target or session.target_of(RunDirectory(Path(path)).manifest())
    return Run(path, target, session.resume(Path(path), target, listener, Estimating)).concluded(write_report=True)


def _frame_rate(target: Target, given: float | str | None) -> float | None:
    if given is None:
        return max(target.space.inputs.values(), key=lambda each: each.frames).rate
    try:
        return float(given)
    except ValueError:
        with located("--rate"):
            return parser.quantity(str(given), units.FREQUENCY)

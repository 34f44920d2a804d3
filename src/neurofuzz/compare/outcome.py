"""The measurements of one finished run."""

import numpy as np
from pydantic import BaseModel

from neurofuzz.compare.diversity import cosine_diversity, jaccard_diversity
from neurofuzz.compare.journal import ViolationLog
from neurofuzz.models.base import Arrays
from neurofuzz.store.summary import NO_VERDICT, Summary
from neurofuzz.strategies.coverage.features import FeatureNetwork
from neurofuzz.strategies.coverage.inputs import PictureFeatures
from neurofuzz.target.target import Target

CURVES = ("tests", "seconds", "sites", "coverage")


class RunMeasurements(BaseModel):
    """What one finished run spent and found: outcome.json."""

    tests: int
    seconds: float
    inputs: int  # distinct violating ones
    inputs_by_limit: dict[str, int]
    sites: int
    worst: float | None
    first_violation: int | None
    coverage: float | None
    patterns: int
    pattern_diversity: float | None
    input_diversity: float | None
    features: str | None  # the digest of the network behind input_diversity
    doubt: str  # why the run has no verdict, if it has none
    too_weak: bool = False  # to support a pass, which is a result for a comparison and no fault
    notes: list[str]
    curves: dict[str, list[float | None]] = {}


class ConfigurationResults(BaseModel):
    """The runs of one strategy on one target, by seed."""

    target: str
    strategy: str
    outcomes: dict[int, RunMeasurements] = {}
    failures: dict[int, str] = {}


def measure(
    target: Target, summary: Summary, measurements: Arrays, journal: ViolationLog, features: FeatureNetwork | None
) -> RunMeasurements:
    limits = summary.limits.values()
    names = [limit.name for limit in target.limits.all]
    x, violated = journal.sample()
    seen = PictureFeatures(target.space, features).of(x) if features and target.space.pictures and len(x) else x[:0]
    return RunMeasurements(
        tests=summary.tests,
        seconds=summary.seconds,
        inputs=journal.inputs,
        inputs_by_limit=dict(zip(names, journal.inputs_by_limit(len(names)).tolist(), strict=True)),
        sites=summary.sites,
        worst=max((limit.worst for limit in limits if limit.worst is not None), default=None),
        first_violation=min((limit.first_violation for limit in limits if limit.first_violation), default=None),
        coverage=summary.coverage,
        patterns=journal.patterns,
        pattern_diversity=jaccard_diversity(violated),
        input_diversity=cosine_diversity(seen),
        features=features.sha256 if features else None,
        doubt=" ".join(summary.doubts) if summary.exit_code == NO_VERDICT and not summary.too_weak else "",
        too_weak=summary.too_weak,
        notes=summary.notes,
        curves={name: [None if np.isnan(y) else y for y in measurements[f"curve_{name}"].tolist()] for name in CURVES},
    )

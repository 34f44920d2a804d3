"""Which runs a comparison makes. All that can be refused is refused here, before any run starts."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neurofuzz import strategies
from neurofuzz.compare.options import DEFAULT_TESTS, CompareOptions
from neurofuzz.engine.search import Search
from neurofuzz.engine.targets import with_patient, with_seeds
from neurofuzz.errors import OptionError, located, option, suggest
from neurofuzz.files.validation import validate
from neurofuzz.jobs.job import open_target
from neurofuzz.jobs.search.job import overridden
from neurofuzz.store.manifest import Settings
from neurofuzz.strategies.coverage.features import FeatureNetwork
from neurofuzz.strategies.measures import UnsuitedStrategy
from neurofuzz.strategies.published import CHILDREN, CoverageGuidedFuzzer
from neurofuzz.strategies.table import PUBLISHED
from neurofuzz.target.search_spec import SearchSpec
from neurofuzz.target.target import Target


@dataclass(frozen=True)
class SharedSettings:
    """What every run shares. `overrides` are keys of [search]."""

    tests: int | None
    seconds: float | None = None
    black_box: bool = False
    overrides: Mapping[str, Any] = field(default_factory=dict)

    @property
    def resolved_overrides(self) -> dict[str, Any]:
        """The overrides, with absolute paths."""
        return SearchSpec().updated(self.overrides).model_dump(include=set(self.overrides))

    def settings(self, target: Target, strategy: str) -> Settings:
        # One pick to a batch, so that each pick sees the corpus that the last one left.
        as_published = {"faults": False, "batch": min(CHILDREN, target.spec.search.batch or CHILDREN)}
        changes = {**(as_published if strategy in PUBLISHED else {}), **self.overrides, "strategy": strategy}
        search = overridden(target.spec.search, changes)
        budget = {"tests": self.tests, "seconds": self.seconds}
        return validate(Settings, budget | {"black_box": self.black_box, "search": search})


@dataclass(frozen=True)
class Configuration:
    """One strategy on one target."""

    label: str
    target: Target
    settings: Settings
    digests: Mapping[str, str]  # of the files that the strategy draws on

    @property
    def strategy(self) -> str:
        return self.settings.search.strategy

    @property
    def folder(self) -> Path:
        plain = re.sub(r"[^a-z0-9_-]+", "_", self.label.lower())[:60]
        suffix = "" if plain == self.label else f"-{hashlib.sha256(ascii(self.label).encode()).hexdigest()[:8]}"
        return Path("runs", plain + suffix, self.strategy)


@dataclass(frozen=True)
class ComparisonPlan:
    """Every run of a comparison: each configuration with each seed."""

    shared: SharedSettings
    seeds: range
    names: list[str]  # of the targets, as they were given
    configurations: list[Configuration]
    features: FeatureNetwork | None  # for the diversity of inputs
    notes: list[str]


def make_plan(options: CompareOptions) -> ComparisonPlan:
    """Plan the named strategies or, with none named, all that can run. One that is named and can't is an error."""
    names, overrides = (
        options.strategy,
        options.overrides | ({"features": options.features} if options.features else {}),
    )
    if unknown := [name for name in names if name not in strategies.NAMES]:
        raise OptionError("strategy", f"unknown strategy '{unknown[0]}'. {suggest(unknown[0], strategies.NAMES)}")
    if "strategy" in overrides:
        raise OptionError("set", f"name the strategies with {option('strategy')}.")
    terms = SharedSettings(
        options.tests or (None if options.time else DEFAULT_TESTS), options.time, options.black_box, overrides
    )
    labels, targets = _labelled(options)
    features = _feature_network(list(targets.values()), terms)
    configurations, left_out = [], defaultdict(list)
    for label, target in targets.items():
        for name in dict.fromkeys(names or strategies.NAMES):
            settings = terms.settings(target, name)
            with located(target.path):
                try:
                    strategy = Search(target, settings).strategy
                except UnsuitedStrategy as unsuited:
                    if names:
                        raise
                    left_out[label, unsuited.reason].append(name)
                    continue
            digests = strategy.digests if isinstance(strategy, CoverageGuidedFuzzer) else {}
            configurations.append(Configuration(label, target, settings, digests))
    notes = [f"Left out on {label}: {', '.join(left)}, since {why}." for (label, why), left in left_out.items()]
    if features is None and any(target.space.pictures for target in targets.values()):
        notes.append(
            f"Input diversity was not measured: it needs a pretrained network, named with {option('features')}."
        )
    return ComparisonPlan(
        terms, range(options.seed, options.seed + options.seeds), labels, configurations, features, notes
    )


def _labelled(options: CompareOptions) -> tuple[list[str], dict[str, Target]]:
    """Return each given target's label, and the distinct targets. A label is a name or, where names clash, a path."""
    if not options.target:
        raise OptionError("target", "there is none to compare. Name one or more target files.")
    keys = [each if isinstance(each, Target) else Path(each).resolve() for each in options.target]
    given = dict(zip(keys, options.target, strict=True))
    targets = {
        key: with_seeds(with_patient(open_target(each), options.patient), options.data) for key, each in given.items()
    }
    names, labels = [target.name for target in targets.values()], {}
    for number, (key, target) in enumerate(targets.items(), 1):
        distinct = Path(given[key]).as_posix() if isinstance(key, Path) else f"{target.name}-{number}"
        labels[key] = target.name if names.count(target.name) == 1 else distinct
    labels |= dict(zip(keys, options.names, strict=False))
    return [labels[key] for key in keys], {labels[key]: target for key, target in targets.items()}


def _feature_network(targets: Sequence[Target], terms: SharedSettings) -> FeatureNetwork | None:
    """Load the first feature network that is named. It serves all targets, so that their diversities compare."""
    for target in targets:
        if name := terms.settings(target, "auto").search.features:
            with located(option("features") if "features" in terms.overrides else f"{target.path}: search.features"):
                return FeatureNetwork(name, target.folder)
    return None

"""Which runs a comparison makes. All that can be refused is refused here, before any run starts."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neurofuzz import strategies
from neurofuzz.engine.search import Search
from neurofuzz.errors import InputError, located, suggest
from neurofuzz.files.validation import validate
from neurofuzz.store.manifest import Settings
from neurofuzz.strategies.coverage.features import FeatureNetwork
from neurofuzz.strategies.measures import Unsuited
from neurofuzz.strategies.published import CHILDREN, Published
from neurofuzz.strategies.table import PUBLISHED
from neurofuzz.target import loading
from neurofuzz.target.target import Target


@dataclass(frozen=True)
class Terms:
    """What every run shares. `overrides` are keys of [search]."""

    tests: int | None
    seconds: float | None = None
    black_box: bool = False
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def settings(self, target: Target, strategy: str) -> Settings:
        # One pick to a batch, so that each pick sees the corpus that the last one left.
        as_published = {"faults": False, "batch": min(CHILDREN, target.spec.search.batch or CHILDREN)}
        changes = {**(as_published if strategy in PUBLISHED else {}), **self.overrides, "strategy": strategy}
        with located("--set"):
            search = target.spec.search.updated(changes)
        budget = {"tests": self.tests, "seconds": self.seconds}
        return validate(Settings, budget | {"black_box": self.black_box, "search": search})


@dataclass(frozen=True)
class Entrant:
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
class Plan:
    terms: Terms
    seeds: int
    entrants: list[Entrant]
    features: FeatureNetwork | None  # for the diversity of inputs
    notes: list[str]


def make_plan(paths: Sequence[Path], names: Sequence[str], seeds: int, terms: Terms) -> Plan:
    """With no names, every strategy that can run. One that is named and can't run is an error."""
    if unknown := [name for name in names if name not in strategies.NAMES]:
        raise InputError(f"--strategy: unknown strategy '{unknown[0]}'. {suggest(unknown[0], strategies.NAMES)}")
    if "strategy" in terms.overrides:
        raise InputError("--set: name the strategies with --strategy.")
    targets = _labelled(paths)
    features = _feature_network(list(targets.values()), terms)
    entrants, left_out = [], defaultdict(list)
    for label, target in targets.items():
        for name in dict.fromkeys(names or strategies.NAMES):
            settings = terms.settings(target, name)
            with located(target.path):
                try:
                    strategy = Search(target, settings).strategy
                except Unsuited as unsuited:
                    if names:
                        raise
                    left_out[label, unsuited.reason].append(name)
                    continue
            digests = strategy.digests if isinstance(strategy, Published) else {}
            entrants.append(Entrant(label, target, settings, digests))
    notes = [f"Left out on {label}: {', '.join(left)}, since {why}." for (label, why), left in left_out.items()]
    if features is None and any(target.space.pictures for target in targets.values()):
        notes.append("Input diversity was not measured: it needs a pretrained network, named with --features.")
    return Plan(terms, seeds, entrants, features, notes)


def _labelled(paths: Sequence[Path]) -> dict[str, Target]:
    """By name or, where names clash, by path."""
    targets = {path: loading.load(path) for path in {path.resolve(): path for path in paths}.values()}
    names = [target.name for target in targets.values()]
    return {each.name if names.count(each.name) == 1 else path.as_posix(): each for path, each in targets.items()}


def _feature_network(targets: Sequence[Target], terms: Terms) -> FeatureNetwork | None:
    """The first that is named serves all targets, or their diversities could not be compared."""
    for target in targets:
        if name := terms.settings(target, "auto").search.features:
            with located("--features" if "features" in terms.overrides else f"{target.path}: search.features"):
                return FeatureNetwork(name, target.folder)
    return None

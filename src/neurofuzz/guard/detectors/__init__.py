"""The ways to score an input. Each adds its nodes to the model's graph."""

from neurofuzz.errors import OptionError, suggest
from neurofuzz.guard.detectors.base import Detector
from neurofuzz.guard.detectors.combined import Combined
from neurofuzz.guard.detectors.mahalanobis import Mahalanobis
from neurofuzz.guard.detectors.mmutant import MMutant
from neurofuzz.guard.detectors.netchopper import NetChopper
from neurofuzz.guard.detectors.surprise import Surprise

__all__ = ["DETECTORS", "Combined", "Detector", "MMutant", "Mahalanobis", "NetChopper", "Surprise", "named"]

DETECTORS: dict[str, type[Detector]] = {
    each.name: each for each in (Combined, NetChopper, MMutant, Mahalanobis, Surprise)
}


def named(name: str, mutants: int | None = None) -> Detector:
    if name not in DETECTORS:
        raise OptionError("detector", f"there is no '{name}'. {suggest(name, DETECTORS)}")
    kind = DETECTORS[name]
    if mutants is None:
        return kind()
    if not issubclass(kind, Combined | NetChopper | MMutant):
        raise OptionError("mutants", f"{name} has none. Remove the option.")
    return kind(mutants)

"""Takes another run's findings into a target's space, to be replayed."""

import numpy as np

from neurofuzz.models.base import Arrays
from neurofuzz.space.batch import NO_SEED, Batch
from neurofuzz.space.cohort import PATIENTS
from neurofuzz.store.manifest import Manifest
from neurofuzz.target.target import Target


def has_same_seeds(target: Target, old: Manifest) -> bool:
    """A table of patients may differ: a finding of a patient who has changed lies outside the space."""
    return old.hashes["seeds"] | {PATIENTS: ""} == target.hashes()["seeds"] | {PATIENTS: ""}


def adopt(
    target: Target, old: Manifest, inputs: Arrays, origins: np.ndarray, seeds: np.ndarray
) -> tuple[Batch, np.ndarray]:
    """The findings as a batch, and which of them are the same test here as they were there."""
    space, is_tied = target.space, any(limit.seeds for limit in target.limits.stated)
    if not len(origins):
        return Batch.of(space.flatten(inputs)), np.zeros(0, bool)
    batch, inside = space.adopt(inputs, origins)
    if not has_same_seeds(target, old):
        if not space.near_seeds and not is_tied:
            batch.seed[:] = NO_SEED
        # A transformation of a seed, or a comparison with one, means nothing without that seed.
        return batch, inside & (not is_tied and not space.natural_only)
    # Its own seed, not the nearest: a limit that is tied to the seed may hold for one and not the other.
    low, high = space.box(seeds)
    slack = 1e-6 * space.span
    fits = ((batch.x >= low - slack) & (batch.x <= high + slack)).all(1)
    own = fits & ((seeds != NO_SEED) | (not space.near_seeds and not is_tied))
    batch.seed[own] = seeds[own]
    return batch, inside & (own | (not is_tied))

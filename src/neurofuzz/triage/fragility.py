"""How fragile a finding is: the share of small disturbances under which it still violates."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from neurofuzz.models.base import Arrays
from neurofuzz.space.batch import Batch, Origin
from neurofuzz.space.disturbances import MOST_BLUR, MOST_NOISE, MOST_SHIFT, Disturbance, sensed_inputs
from neurofuzz.store.evidence import Evidence, Finding
from neurofuzz.target.batch_sizes import default_batch
from neurofuzz.target.target import Target
from neurofuzz.triage.problems import Problem, most_plausible_first

KINDS = ("rounding", "noise", "blur", "shift", "together")
FEWEST_TRIALS, MOST_TRIALS = 16, 96
_SHELF = "fragility"


@dataclass(frozen=True)
class Fragility:
    """What became of one finding under each disturbance."""

    kinds: np.ndarray  # (trials,), each one of KINDS
    violated: dict[str, np.ndarray]  # by limit: (trials,), whether any of its sites still violates

    @property
    def trials(self) -> int:
        return len(self.kinds)

    def share(self, limit: str) -> float:
        """The share of all the disturbances under which the limit is still broken."""
        return float(self.violated[limit].mean())

    def counts(self, limit: str, kind: str) -> tuple[int, int]:
        """Under how many disturbances of this kind the limit is still broken, and how many were tried."""
        return int(self.violated[limit][self.kinds == kind].sum()), int((self.kinds == kind).sum())


def stored(evidence: Evidence) -> dict[int, Fragility]:
    """Read what has been measured in a run, by finding."""
    with evidence.directory.reading() as database:
        return {test: _from_arrays(database.arrays(_SHELF, test), evidence) for test in database.keys(_SHELF)}


def measure(evidence: Evidence, target: Target, problems: Sequence[Problem], calls: float = np.inf) -> int:
    """Measure and store each problem's worst finding and each robust one, within `calls`. Returns those it made."""
    # A disturbance on top of a natural transformation would leave a space that has only those.
    if not sensed_inputs(target.space) or not problems or target.space.natural_only:
        return 0
    first, worst = most_plausible_first(list(problems))[0].lead, problems[0].lead
    robust = (each for each in evidence.findings if each.origin is Origin.ROBUST)
    wanted = list({each.test: each for each in (first, worst, *robust, *(p.lead for p in problems))}.values())
    trials = int(np.clip(calls / len(wanted), FEWEST_TRIALS, MOST_TRIALS))
    known = stored(evidence)
    affordable = wanted[: int(min(len(wanted), calls / trials))]
    due = [each for each in affordable if each.test not in known or known[each.test].trials < trials]
    if measured := {each.test: _trials_of(each, target, trials) for each in due}:
        with evidence.directory.locked(), evidence.directory.writing() as database:
            for test, arrays in measured.items():
                database.set_arrays(_SHELF, test, arrays)
    return len(due) * trials


def most_robust(evidence: Evidence, measured: dict[int, Fragility], limit: str) -> Finding | None:
    """Return the measured finding that breaks a limit under the most disturbances; of equals, the worst."""
    index = list(evidence.limits.columns).index(limit)
    found = [each for each in evidence.findings if each.test in measured and each.outline.limit_scores[index] > 1]
    return max(
        found, key=lambda each: (measured[each.test].share(limit), each.outline.limit_scores[index]), default=None
    )


def _trials_of(finding: Finding, target: Target, trials: int) -> Arrays:
    space, rng, size = target.space, np.random.default_rng(0), default_batch(target)
    row = space.flatten({name: array[None] for name, array in finding.inputs.items()})[0]
    kinds, disturbances = zip(*itertools.islice(_disturbances(rng), trials), strict=True)
    violated = []
    for start in range(0, trials, size):
        x = np.stack([each.applied(row, space, rng) for each in disturbances[start : start + size]])
        batch = space.project(Batch.of(x, Origin.FREE, finding.seed))
        violated.append(target.evaluate(batch.x, None, batch.seed).violated_limits)
    return {"kinds": np.array(kinds), "violated": np.concatenate(violated)}


def _disturbances(rng: np.random.Generator) -> Iterator[tuple[str, Disturbance]]:
    """Half have all four parts, a quarter are shifts, and the rest noise or blur. So is any stretch of them."""
    steps = range(-MOST_SHIFT, MOST_SHIFT + 1)
    shifts = itertools.cycle(rng.permutation([each for each in itertools.product(steps, steps) if any(each)]).tolist())
    yield "rounding", Disturbance(is_rounded=True)
    while True:
        noise = "noise", Disturbance(noise=rng.uniform(0.2, 1) * MOST_NOISE)
        blur = "blur", Disturbance(blur=rng.uniform(0.4, 1) * MOST_BLUR)
        for single in (("shift", Disturbance(*next(shifts))), noise, ("shift", Disturbance(*next(shifts))), blur):
            yield from (("together", Disturbance.draw(rng)), single)


def _from_arrays(arrays: Arrays, evidence: Evidence) -> Fragility:
    return Fragility(arrays["kinds"], dict(zip(evidence.limits.columns, arrays["violated"].T, strict=True)))

"""The agent's rewards: for new faults, for untried settings and for outputs far from the reference."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

from neurofuzz.runtimes.generator.sampling import GenerationStep
from neurofuzz.runtimes.oracle import RunOutcome

_NEW_FAULT, _OLD_FAULT = 5.0, -3.0
_NEW_SEQUENCE, _NEW_DISTANCE = 0.1, 0.2


class Rewards:
    """Computes the reward of each generation step on one runtime. `seen` counts what has been tried there."""

    def __init__(self, seen: dict[str, int]) -> None:
        self.seen = seen

    def of(
        self, steps: Sequence[GenerationStep], outcome: RunOutcome, distance: float, faults: Mapping[int, bool]
    ) -> list[float | None]:
        """`faults` holds the step that a fault was traced to, and whether this is its first sighting.

        A step gets None if the model says nothing of it: a refusal or a fault hides all the other layers.
        """
        if outcome is RunOutcome.AGREES:
            decade = math.floor(math.log10(distance + 1e-12))
            return [self._of_agreeing(step, decade) for step in steps]
        if faults:
            return [(_NEW_FAULT if faults[d] else _OLD_FAULT) if d in faults else None for d in range(len(steps))]
        doubts = [self._doubt(step) for step in steps]
        return [0.0 if doubt == max(doubts) else None for doubt in doubts]

    def _doubt(self, step: GenerationStep) -> int:
        """How likely it is to be the one that was declined: 2 if the operator has never run, 1 for a setting."""
        unseen = [f"{step.op} {name} {option}" not in self.seen for name, option in step.picks.items()]
        return any(unseen) + (f"{step.op} ran" not in self.seen)

    def _of_agreeing(self, step: GenerationStep, decade: int) -> float:
        self.seen[f"{step.op} ran"] = 1
        picks = [f"{name} {option}" for name, option in step.picks.items()]
        together = [" ".join(some) for count in (1, 2) for some in combinations(picks, count)]
        # An operator that is further from the reference than ever before may be near a fault.
        nearness = max(0, 1 + decade / 10) * self._novelty(step.op, [f"at distance {decade}"])
        sequence = self._novelty(step.op, [f"after {step.last}"])
        return self._novelty(step.op, together) + _NEW_SEQUENCE * sequence + _NEW_DISTANCE * nearness

    def _novelty(self, op: str, traits: Sequence[str]) -> float:
        signatures = [f"{op} {trait}" for trait in traits]
        for signature in signatures:
            self.seen[signature] = self.seen.get(signature, 0) + 1
        return sum(1 / self.seen[signature] for signature in signatures)

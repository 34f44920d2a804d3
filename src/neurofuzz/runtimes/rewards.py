"""The agent's rewards: for new faults, kernels, rewrites and settings, and for outputs far from the reference."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations

from neurofuzz.runtimes.differential import CaseResult, Fault
from neurofuzz.runtimes.generator.sampling import GeneratedCase
from neurofuzz.runtimes.oracle import RunOutcome
from neurofuzz.runtimes.signatures import family_of

_NEW_FAULT, _AFTER_AN_OLD_FAULT = 10.0, 0.2
_NEW_PATH, _NEW_SEQUENCE, _NEW_DISTANCE = 1.0, 0.3, 0.1


class Rewards:
    """Rewards each generation step. It counts settings in `seen`, and kernels and rewrites in `paths`."""

    def __init__(self, seen: dict[str, int], paths: dict[str, dict[str, int]]) -> None:
        self.seen, self.paths = seen, paths

    def of(self, drawn: GeneratedCase, result: CaseResult, new_faults: Collection[Fault]) -> list[float]:
        """One reward for each step. `new_faults` are those that had not been seen before."""
        rewards = [self._of_step(drawn, depth, result) for depth in range(len(drawn.steps))]
        for runtime, paths in result.paths.items():
            for path, depth in paths.items():
                counts = self.paths.setdefault(runtime, {})
                counts[path] = counts.get(path, 0) + 1
                rewards[depth] += _NEW_PATH / counts[path] ** 2
        # Each node costs every runtime time.
        sizes = Counter(drawn.case.layers.get(node.outputs[0], 0) for node in drawn.case.nodes)
        rewards = [reward / (1 + sizes[depth] / 2) for depth, reward in enumerate(rewards)]
        for fault in result.faults:
            depth = min(fault.layer, len(rewards) - 1)
            rewards[depth] = _NEW_FAULT if fault in new_faults else rewards[depth] * _AFTER_AN_OLD_FAULT
        return rewards

    def new_paths(self, result: CaseResult) -> int:
        """Count the kernels and rewrites in a result that `of` has not yet been given."""
        return sum(path not in self.paths.get(name, ()) for name, paths in result.paths.items() for path in paths)

    def _of_step(self, drawn: GeneratedCase, depth: int, result: CaseResult) -> float:
        step = drawn.steps[depth]
        own = {name for name in drawn.case.computed if drawn.case.layers.get(name, 0) == depth} or {*drawn.case.outputs}
        judges = "".join(str(int(own <= judged)) for judged in result.judged.values())
        if "1" not in judges:
            return 0.0
        # A setting is new again when a runtime that declined it so far accepts it.
        subject = f"{step.op} {judges}" + " dynamic" * bool(drawn.case.dynamic)
        # The first layer meets the input's numbers and sizes as they were drawn.
        picks = {**(drawn.steps[0].picks if depth == 1 else {}), **step.picks}
        settings = self._novelty(subject, _combinations(picks)) / max(len(picks), 1) ** 0.75
        settings *= judges.count("1") / len(judges)
        sequence = self._novelty(family_of(step.op), [f"after {family_of(step.last)}"])
        # An operator that is further from the reference than ever before may be near a fault.
        agreed = [result.distances[name] for name, outcome in result.outcomes.items() if outcome is RunOutcome.AGREES]
        decade = math.floor(math.log10(max(agreed, default=0) + 1e-12))
        nearness = max(0, 1 + decade / 10) * self._novelty(step.op, [f"at distance {decade}"])
        return float(settings + _NEW_SEQUENCE * sequence + _NEW_DISTANCE * nearness)

    def _novelty(self, subject: str, traits: Iterable[str]) -> float:
        total = 0.0
        for trait in traits:
            key = f"{subject} {trait}"
            count = self.seen[key] = self.seen.get(key, 0) + 1
            total += 1 / count
        return total


def _combinations(chosen: Mapping[str, str]) -> Sequence[str]:
    """Each hyper-parameter, and each pair of them."""
    picks = [f"{name} {option}" for name, option in chosen.items()]
    return [*picks, *map(" ".join, combinations(picks, 2))]

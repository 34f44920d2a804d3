"""The agent: a Q-learner, and a corpus of the models that found something new, which it draws again with changes."""

import json
from collections.abc import Collection
from typing import Any

import numpy as np

from neurofuzz.runtimes.differential import CaseResult, Fault
from neurofuzz.runtimes.generator.sampling import MOST_LAYERS, GeneratedCase
from neurofuzz.runtimes.policies import Imitator, QLearner, Recipe
from neurofuzz.runtimes.rewards import Rewards

_FROM_THE_CORPUS, _MOST_RECIPES = 0.3, 2000
_FAULT_WORTH, _PATH_WORTH, _FADING, _REPEAT_COST = 3.0, 1.0, 0.1, 3
_RECENT = 20


class Agent:
    """Steers the generator towards faults, by reinforcement learning. `memory` restores what it has learnt."""

    def __init__(self, memory: bytes = b"{}") -> None:
        self._memory: dict[str, Any] = {
            "table": {},
            "seen": {},
            "corpus": [],
            "paths": {},
            "faults": {},
            "dynamic": [],
        } | json.loads(memory)
        self._learner = QLearner(self._memory["table"], self._memory["faults"])
        self._rewards = Rewards(self._memory["seen"], self._memory["paths"])
        self._corpus: list[dict[str, Any]] = self._memory["corpus"]

    @property
    def memory(self) -> bytes:
        """All that it has learnt."""
        return json.dumps(self._memory).encode()

    @property
    def paths(self) -> dict[str, int]:
        """How many kernels and rewrites it has seen each runtime use."""
        return {runtime: len(paths) for runtime, paths in self._memory["paths"].items()}

    @property
    def dynamic_share(self) -> float:
        """The share of the latest faults that needed dynamic shapes."""
        return float(sum(self._memory["dynamic"][-_RECENT:]) / _RECENT)

    def policies(self, count: int, rng: np.random.Generator) -> list[QLearner]:
        """A policy for each of the next models. Nothing changes until `learn` is told of them."""
        policies = [self._learner] * count
        if self._corpus:
            weights = np.array([_weight(entry) for entry in self._corpus])
            for place, parent in enumerate(rng.choice(len(weights), count, p=weights / weights.sum())):
                if rng.random() < _FROM_THE_CORPUS:
                    entry = self._corpus[parent]
                    policies[place] = Imitator(self._learner, _varied(entry["recipe"], rng), rng, entry)
        return policies

    def learn(self, policy: object, drawn: GeneratedCase, result: CaseResult, new_faults: Collection[Fault]) -> None:
        """`new_faults` are the faults that had not been seen before."""
        found = [fault for fault in result.faults if fault in new_faults]
        self._memory["dynamic"] += [bool(fault.case.dynamic) for fault in found]
        if isinstance(policy, Imitator):
            policy.origin["uses"] += 1 + _REPEAT_COST * (len(result.faults) > len(found))
        if found or self._rewards.new_paths(result):
            layers = {fault.case.layers.get(name, 0) for fault in found for name in fault.case.computed}
            steps = [step for step in drawn.steps if not found or step.depth in {0, *layers}]
            for step in steps[1:] if found else ():
                self._learner.faults[step.op] = self._learner.faults.get(step.op, 0) + 1
            recipe = [[step.op, step.picks] for step in steps]
            self._corpus.append({"recipe": recipe, "worth": _FAULT_WORTH if found else _PATH_WORTH, "uses": 0})
            if len(self._corpus) > _MOST_RECIPES:
                self._corpus[:] = sorted(self._corpus, key=_weight)[_MOST_RECIPES // 4 :]
        self._learner.learn(drawn.steps, self._rewards.of(drawn, result, new_faults))


def _weight(entry: dict[str, Any]) -> float:
    return float(entry["worth"] / (1 + _FADING * entry["uses"]) ** 2)


def _varied(recipe: Recipe, rng: np.random.Generator) -> Recipe:
    """With a layer added, replaced or dropped, or as it is. A layer with no operator is left to the learner."""
    first, *layers = recipe
    place, free = int(rng.integers(len(layers) + 1)), [("", dict[str, str]())]
    match rng.integers(4):
        case 0:
            layers[place:place] = free
        case 1:
            layers[place - 1 : place or None] = free
        case 2 if len(layers) > 2:
            del layers[place - 1]
    return [first, *layers[:MOST_LAYERS]]

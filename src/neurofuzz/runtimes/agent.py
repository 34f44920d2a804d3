"""The agent: one Q-learner for each runtime.

What is worth trying differs by runtime, since each declines other operators and has other known faults. So a
model is drawn by one runtime's learner. Q-learning is off-policy, and all of them then learn from it.
"""

import json
from collections.abc import Collection, Sequence

import numpy as np

from neurofuzz.runtimes.differential import CaseResult, Fault
from neurofuzz.runtimes.generator.sampling import GenerationStep
from neurofuzz.runtimes.oracle import RunOutcome
from neurofuzz.runtimes.policies import QLearner
from neurofuzz.runtimes.rewards import Rewards

_PRIOR_FAULTS = 1.0


class Agent:
    """Steers the generator towards faults, by reinforcement learning. `memory` restores what it has learnt."""

    def __init__(self, runtimes: Sequence[str], memory: bytes = b"{}") -> None:
        self._memory = {name: {"table": {}, "seen": {}, "found": 0} for name in runtimes} | json.loads(memory)

    @property
    def memory(self) -> bytes:
        """All that it has learnt."""
        return json.dumps(self._memory).encode()

    def policy(self, rng: np.random.Generator) -> QLearner:
        """The learner of one runtime, picked more often the more faults that runtime has shown."""
        weights = np.array([_PRIOR_FAULTS + each["found"] for each in self._memory.values()])
        return QLearner(list(self._memory.values())[rng.choice(len(weights), p=weights / weights.sum())]["table"])

    def learn(self, steps: Sequence[GenerationStep], result: CaseResult, new_faults: Collection[Fault]) -> None:
        """`new_faults` are the faults that had not been seen before."""
        for name, known in self._memory.items():
            faults = {fault.layer: fault in new_faults for fault in result.faults if fault.runtime == name}
            outcome, distance = result.outcomes.get(name, RunOutcome.UNJUDGED), result.distances.get(name, 0)
            known["found"] += sum(faults.values())
            QLearner(known["table"]).learn(steps, Rewards(known["seen"]).of(steps, outcome, distance, faults))

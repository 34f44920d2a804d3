"""A hunt, one round at a time: draw some models, examine each, and learn from them in order.

A round depends only on the seed, its number and the rounds before it. So `map` may spread its calls over any
number of processes, as long as it returns their results in order.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from neurofuzz.runtimes.agent import Agent
from neurofuzz.runtimes.differential import CaseResult, Fault, MinimalCase, minimise, run_case
from neurofuzz.runtimes.generator import GeneratedCase, draw
from neurofuzz.runtimes.oracle import RunOutcome
from neurofuzz.runtimes.policies import Uniform
from neurofuzz.runtimes.records import Disagreement, HuntManifest, HuntSummary
from neurofuzz.runtimes.signatures import Signature

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
ROUND = 20


@dataclass(frozen=True)
class Discovery:
    """A newly found disagreement, with its minimal test case."""

    disagreement: Disagreement
    exhibit: MinimalCase


class HuntState:
    """The summary and the agent of a hunt, which `advance` takes one round further."""

    def __init__(self, manifest: HuntManifest, summary: HuntSummary | None = None, memory: bytes = b"{}") -> None:
        self.settings, self.lineup = manifest.settings, manifest.lineup
        fresh = HuntSummary(generator=self.settings.generator, runtimes=self.lineup.names, missing=manifest.missing)
        self.summary = summary or fresh
        self.agent, self._learns = Agent(self.lineup.names, memory), self.settings.generator == "agent"

    @property
    def is_over(self) -> bool:
        return self.summary.models >= self.settings.models

    def advance(self, map: Map = map) -> list[Discovery]:
        """Nothing is changed until every call has returned."""
        done = self.summary.models
        rng = np.random.default_rng([self.settings.seed, done // ROUND])
        count = min(ROUND, self.settings.models - done)
        drawn = [draw(self.agent.policy(rng) if self._learns else Uniform(), rng) for _ in range(count)]
        results = list(map(partial(run_case, self.lineup), [each.case for each in drawn]))
        new_faults = self._firsts(fault for each in results for fault in each.faults)
        minimal = dict(zip(new_faults, map(partial(minimise, self.lineup), new_faults), strict=True))

        discoveries = []
        for each, result in zip(drawn, results, strict=True):
            self._count(each, result)
            for fault in result.faults:
                if shown := minimal.get(fault):
                    discoveries.append(Discovery(self._add(fault, shown), shown))
                else:
                    self._merge(fault, result)
            if self._learns:
                self.agent.learn(each.steps, result, minimal)
        return discoveries

    def _firsts(self, faults: Iterable[Fault]) -> list[Fault]:
        known, firsts = [each.signature for each in self.summary.found], []
        for fault in faults:
            if not any(map(fault.signature.matches, known)):
                known.append(fault.signature)
                firsts.append(fault)
        return firsts

    def _count(self, drawn: GeneratedCase, result: CaseResult) -> None:
        summary, operators = self.summary, {node.op for node in drawn.case.nodes}
        summary.models += 1
        if result.invalid:
            return
        summary.valid += 1
        summary.nodes += len(drawn.case.nodes)
        summary.operators = sorted(operators.union(summary.operators))
        for name, outcome in result.outcomes.items():
            counts = summary.outcomes.setdefault(name, {})
            counts[outcome] = counts.get(outcome, 0) + 1
            if outcome.is_fault or outcome is RunOutcome.AGREES:
                summary.tested[name] = sorted(operators.union(summary.tested.get(name, ())))

    def _add(self, fault: Fault, shown: MinimalCase) -> Disagreement:
        disagreement = Disagreement(
            number=len(self.summary.found) + 1,
            runtimes=[fault.runtime],
            outcome=shown.verdict.outcome,
            operator=fault.operator,
            nodes=[node.op for node in shown.case.nodes],
            detail=shown.verdict.detail,
            agreeing=shown.agreeing,
            alike=shown.alike,
            signature=fault.signature,
            first_model=self.summary.models,
        )
        self.summary.found.append(disagreement)
        return disagreement

    def _merge(self, fault: Fault, result: CaseResult) -> None:
        known = self._known(fault.signature)
        # Two settings of one runtime that fail on one model are one sighting.
        known.sightings += next(f for f in result.faults if f.signature.matches(known.signature)) is fault
        known.runtimes = list(dict.fromkeys([*known.runtimes, fault.runtime]))

    def _known(self, signature: Signature) -> Disagreement:
        return next(each for each in self.summary.found if each.signature.matches(signature))

"""A hunt, one round at a time: draw some batches of models, examine each, and learn from them in order.

A round depends only on the seed, its first model's number and the rounds before it. So `map` may spread its calls over
any number of processes, as long as it returns their results in order.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from neurofuzz.runtimes.agent import Agent
from neurofuzz.runtimes.differential import CaseResult, Fault, MinimalCase, minimise, run_cases
from neurofuzz.runtimes.generator import GeneratedCase, draw
from neurofuzz.runtimes.generator.sampling import OPSETS, GenerationPolicy
from neurofuzz.runtimes.generator.variations import ModelSource, holds_weights
from neurofuzz.runtimes.policies import Uniform
from neurofuzz.runtimes.records import Disagreement, HuntManifest, HuntSummary
from neurofuzz.runtimes.signatures import Signature

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
# A batch has one opset. Batches start small, so that a short hunt learns and stops in time.
_BATCHES, _DYNAMIC_BATCHES, _LEAST_BATCH, _MOST_BATCH, _GROWTH = len(OPSETS), 2, 4, 64, 20


@dataclass(frozen=True)
class Discovery:
    """A newly found disagreement, with its minimal test case."""

    disagreement: Disagreement
    exhibit: MinimalCase


class HuntState:
    """The summary and the agent of a hunt, which `advance` takes one round further."""

    def __init__(
        self,
        manifest: HuntManifest,
        summary: HuntSummary | None = None,
        memory: bytes = b"{}",
        source: ModelSource | None = None,
    ) -> None:
        self.settings, self.lineup, self.source = manifest.settings, manifest.lineup, source
        fresh = HuntSummary(generator=self.settings.generator, runtimes=self.lineup.names, missing=manifest.missing)
        self.summary = summary or fresh
        self.agent, self._learns = Agent(memory), self.settings.generator == "agent"

    @property
    def is_over(self) -> bool:
        return self.summary.models >= self.settings.models

    def advance(self, map: Map = map) -> list[Discovery]:
        """Nothing is changed until every call has returned."""
        done = self.summary.models
        rng = np.random.default_rng([self.settings.seed, done])
        size = min(max(done // _GROWTH, _LEAST_BATCH), _MOST_BATCH)
        size = min(size, self.source.most_in_a_batch) if self.source else size
        count = min(size * _BATCHES, self.settings.models - done)
        policies = self.agent.policies(count, rng) if self._learns else [Uniform()] * count
        opsets, places = rng.permutation(OPSETS).tolist(), rng.permutation(_BATCHES)
        dynamic = _DYNAMIC_BATCHES + round(self.agent.dynamic_share * (_BATCHES - _DYNAMIC_BATCHES - 1))
        drawn = [
            self._draw(policy, rng, done + n, opsets[n // size], places[n // size] < dynamic)
            for n, policy in enumerate(policies)
        ]
        batches = [[each.case for each in drawn[start : start + size]] for start in range(0, count, size)]
        known = [each.signature for each in self.summary.found]
        results = list(chain.from_iterable(map(partial(run_cases, self.lineup, known, self._learns), batches)))
        new_faults = _firsts(known, (fault for each in results for fault in each.faults))
        minimal = dict(zip(new_faults, map(partial(minimise, self.lineup), new_faults), strict=True))

        discoveries = []
        for policy, each, result in zip(policies, drawn, results, strict=True):
            self._count(each, result)
            for fault in filter(minimal.__contains__, result.faults):
                discoveries.append(Discovery(self._add(fault, minimal[fault]), minimal[fault]))
            if self._learns:
                self.agent.learn(policy, each, result, minimal)
        for result in results:
            self._merge(result, minimal)
        self.summary.paths = self.agent.paths
        return discoveries

    def _draw(
        self, policy: GenerationPolicy, rng: np.random.Generator, number: int, opset: int, is_dynamic: bool
    ) -> GeneratedCase:
        return (
            self.source.draw(policy, rng, number, is_dynamic) if self.source else draw(policy, rng, opset, is_dynamic)
        )

    def _count(self, drawn: GeneratedCase, result: CaseResult) -> None:
        summary, nodes = self.summary, drawn.case.nodes
        summary.models += 1
        if result.invalid:
            return
        if self.source and summary.models == 1:
            summary.whole = result.outcomes
        summary.valid += 1
        summary.nodes += len(nodes)
        summary.operators = _including(summary.operators, {node.op for node in nodes})
        summary.unrepeated |= {name: summary.unrepeated.get(name, 0) + 1 for name in sorted(result.unrepeated)}
        for name, outcome in result.outcomes.items():
            counts = summary.outcomes.setdefault(name, {})
            counts[outcome] = counts.get(outcome, 0) + 1
            judged = {node.op for node in nodes if node.outputs[0] in result.judged[name]}
            summary.tested[name] = _including(summary.tested.get(name, []), judged)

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
            is_dynamic=bool(shown.case.dynamic),
            holds_weights=holds_weights(shown.case),
        )
        self.summary.found.append(disagreement)
        return disagreement

    def _merge(self, result: CaseResult, firsts: Collection[Fault]) -> None:
        """Count the sightings of faults. Two settings of one runtime that fail on one model are one sighting."""
        counted = set()
        for fault in sorted(result.faults, key=lambda fault: fault not in firsts):
            matching = [each for each in self.summary.found if each.signature.matches(fault.signature)]
            known = next((each for each in matching if each.signature == fault.signature), matching[0])
            known.sightings += fault not in firsts and known.number not in counted
            known.runtimes = list(dict.fromkeys([*known.runtimes, fault.runtime]))
            counted.add(known.number)


def _firsts(known: Sequence[Signature], faults: Iterable[Fault]) -> list[Fault]:
    firsts: list[Fault] = []
    for fault in faults:
        earlier = chain(known, (each.signature for each in firsts))
        if not (fault.is_recognised or any(map(fault.signature.matches, earlier))):
            firsts.append(fault)
    return firsts


def _including(names: list[str], more: set[str]) -> list[str]:
    return names if more.issubset(names) else sorted(more.union(names))

"""One test case against the reference."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

from neurofuzz.graph.node import Node
from neurofuzz.models.base import Arrays
from neurofuzz.runtimes import specification
from neurofuzz.runtimes.oracle import Expected, RunOutcome, RunVerdict, judge
from neurofuzz.runtimes.pool import RuntimePool
from neurofuzz.runtimes.test_case import InvalidModel, TestCase

_QUICK_PAIRS, _THOROUGH_PAIRS = 1, 10


class DifferentialTest:
    """Runs one test case on runtimes, against the reference. Raises InvalidModel if the case is not well defined.

    `known` spares the reference a run: it holds the case's values, as they are in a larger model.
    """

    def __init__(self, pool: RuntimePool, case: TestCase, known: dict[str, Expected] | None = None) -> None:
        self.pool, self.case = pool, case
        specification.check(case)
        self._quick = known or self._expected(case, _QUICK_PAIRS)

    @cached_property
    def values(self) -> Arrays:
        """What each node should give."""
        return {name: each.rounded for name, each in self._quick.items()}

    @cached_property
    def expected(self) -> dict[str, Expected]:
        return self._outputs(self._expected(self.case, _THOROUGH_PAIRS))

    @cached_property
    def feeds(self) -> list[Arrays]:
        """The inputs of each run. A dynamic model is first run at another size, which it must then forget."""
        if self.case.dynamic:
            try:
                specification.check(larger := self.case.enlarged())
                self._expected(larger, 0)
            except InvalidModel:
                return [self.case.inputs]
            return [larger.inputs, self.case.inputs]
        return [self.case.inputs]

    def part(self, nodes: Collection[Node], is_static: bool = False) -> "DifferentialTest":
        """The test of these nodes alone. Raises InvalidModel if they can't stand alone."""
        case = self.case.with_nodes(nodes, self.values)
        return DifferentialTest(self.pool, replace(case, dynamic=()) if is_static else case, self._quick)

    def refusal(self, name: str) -> RunVerdict | None:
        """The verdict of a runtime that can't be given this model."""
        case = self.case
        rank = min(len(case.shapes[value]) for value in (*case.inputs, *case.computed))
        if rank < self.pool.traits(name).least_rank:
            return RunVerdict(RunOutcome.UNSUPPORTED, f"it has no tensors of {rank} axes")
        return None

    def verdict(self, name: str) -> RunVerdict:
        """Run the model alone on this runtime."""
        return self.refusal(name) or self.judged(self.pool.run(name, self.case.serialised, self.feeds))

    def judged(self, answer: RunVerdict) -> RunVerdict:
        """Compare the outputs in a runtime's answer, if it has any, with the reference's."""
        if answer.outcome is not RunOutcome.UNJUDGED:
            return answer
        # More disturbances only widen the tolerance, so they are needed only to confirm a fault.
        verdict = judge(self._outputs(self._quick), answer.found)
        if verdict.outcome.family is RunOutcome.VALUES:
            try:
                verdict = judge(self.expected, answer.found)
            except InvalidModel as error:
                verdict = RunVerdict(RunOutcome.UNJUDGED, str(error))
        return replace(verdict, kernels=answer.kernels)

    def _outputs(self, expected: dict[str, Expected]) -> dict[str, Expected]:
        return {name: expected[name] for name in self.case.outputs}

    def _expected(self, case: TestCase, pairs: int) -> dict[str, Expected]:
        expected = self.pool.expected(case.serialised, case.inputs, pairs)
        if any(each.value.shape != case.shapes[name] for name, each in expected.items()):
            raise InvalidModel("the reference and ONNX's inference differ on a shape")
        return expected

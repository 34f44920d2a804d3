"""From a model on which a runtime fails, to the few nodes and attributes that make it fail."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import onnx

from neurofuzz.graph.builder import schema_of
from neurofuzz.graph.node import Node, without_trailing_blanks
from neurofuzz.runtimes.differential_test import DifferentialTest
from neurofuzz.runtimes.oracle import RunOutcome, RunVerdict
from neurofuzz.runtimes.screening import Screen
from neurofuzz.runtimes.test_case import InvalidModel, TestCase, side_by_side

_OPTIONAL = onnx.defs.OpSchema.FormalParameterOption.Optional
ANY_OPERATOR = "Abs"  # stands in for a node whose presence matters, but not its kind


@dataclass
class FailingCase:
    """The smallest model so far on which the runtime fails in the way that it first did."""

    runtime: str
    test: DifferentialTest
    verdict: RunVerdict

    @property
    def case(self) -> TestCase:
        return self.test.case

    def attempt(self, case: TestCase, in_any_way: bool = False) -> bool:
        """Takes this model instead, if it is valid and fails too."""
        return self.attempt_any([case], in_any_way)

    def attempt_any(self, cases: Iterable[TestCase], in_any_way: bool = False) -> bool:
        """Takes the first of these models that is valid and fails too."""
        tests: Iterable[DifferentialTest] = _valid(self.test, cases)
        # A pack that ends in an error says little of its members.
        if self.verdict.output and self.test.pool.traits(self.runtime).is_packed:
            tests = valid = list(tests)
            if len(valid) > 2:
                screened = zip(valid, Screen(self.test.pool, self.runtime).verdicts(valid), strict=True)
                tests = [test for test, verdict in screened if self._is_like(verdict, in_any_way)]
        for test in tests:
            if self._is_like(verdict := test.verdict(self.runtime), in_any_way):
                self.test, self.verdict = test, verdict
                return True
        return False

    def _is_like(self, verdict: RunVerdict, in_any_way: bool) -> bool:
        return verdict.outcome.is_fault and (in_any_way or verdict.outcome.family is self.verdict.outcome.family)

    def attempt_nodes(self, nodes: list[Node], in_any_way: bool = False) -> bool:
        return bool(nodes) and self.attempt(self.case.with_nodes(nodes, self.test.values), in_any_way)

    @property
    def faulty_node(self) -> Node:
        """The node that gives the wrong output, or else the last."""
        nodes = self.case.nodes
        return next((node for node in nodes if self.verdict.output in node.outputs), nodes[-1])


def _valid(like: DifferentialTest, cases: Iterable[TestCase]) -> Iterator[DifferentialTest]:
    for case in cases:
        with suppress(InvalidModel):
            yield DifferentialTest(like.pool, case)


def failing_together(runtime: str, tests: Sequence[DifferentialTest]) -> tuple[DifferentialTest, FailingCase] | None:
    """If these models fail side by side: one that is needed for that, and as few as still fail."""
    together = next(_valid(tests[0], [side_by_side([test.case for test in tests])]), None) if len(tests) > 1 else None
    verdict = together.verdict(runtime) if together else None
    # The limits of time and memory are for one model.
    if not (together and verdict and verdict.outcome.is_fault) or verdict.outcome in (
        RunOutcome.HANG,
        RunOutcome.MEMORY,
    ):
        return None
    failing, size = FailingCase(runtime, together, verdict), len(tests)
    while size := size // 2:
        for start in reversed(range(0, len(tests), size)):
            others = [*tests[:start], *tests[start + size :]]
            if others and failing.attempt(side_by_side([test.case for test in others])):
                tests = others
    return tests[0], failing


def localise(failing: FailingCase) -> None:
    _make_static(failing)
    if len(failing.case.nodes) > 1 and not _one_fails(failing):
        count = len(failing.case.nodes)
        _drop_nodes(failing)
        if len(failing.case.nodes) > 1 and not (len(failing.case.nodes) < count and _one_fails(failing)):
            _blank_nodes(failing)
    _make_static(failing)
    for place in range(len(failing.case.nodes)):
        # One setting may be free to go only once another has gone.
        while [name for name in settings_of(failing.case.nodes[place]) if _drops_setting(failing, place, name)]:
            pass


def _drops_setting(failing: FailingCase, place: int, name: str) -> bool:
    nodes = list(failing.case.nodes)
    nodes[place] = _without(nodes[place], name)
    # An ignored dilation gives wrong values or a wrong shape, as the padding has it.
    return failing.attempt_nodes(nodes, in_any_way=len(nodes) == 1 and bool(failing.verdict.output))


def _make_static(failing: FailingCase) -> None:
    """So that a fault counts as one of dynamic shapes only if it needs them."""
    if failing.case.dynamic:
        failing.attempt(replace(failing.case, dynamic=()), in_any_way=True)


def _one_fails(failing: FailingCase) -> bool:
    """In any way: a wrong shape inside a model may show as wrong values at its end, or as an error."""
    case, values = failing.case, failing.test.values
    return failing.attempt_any((case.with_nodes([node], values) for node in case.nodes), in_any_way=True)


def _drop_nodes(failing: FailingCase) -> None:
    """From the end, so that the first divergence is the one that stays; until no node can go."""
    length = len(failing.case.nodes) // 2
    while length and failing.attempt_nodes(list(failing.case.nodes[:length])):
        length //= 2
    needed: list[Node] = []
    while node := next((node for node in reversed(failing.case.nodes) if node not in needed), None):
        others = [each for each in failing.case.nodes if each != node]
        count = len(failing.case.nodes)
        removals = _removals(failing.case, node, others)
        in_any_way = not failing.verdict.outcome.is_process_failure
        if not any(failing.attempt_nodes(each, in_any_way) for each in removals):
            needed.append(node)
        elif count <= 4:
            needed.clear()


def _removals(case: TestCase, node: Node, others: list[Node]) -> Iterator[list[Node]]:
    """Cut it out or, between two nodes, bypass it."""
    yield others
    source, result = node.inputs[0], node.outputs[0]
    is_bridge = source not in case.constants and any(result in each.inputs for each in others)
    if is_bridge and case.shapes[source] == case.shapes[result]:
        yield [replace(each, inputs=tuple(source if n == result else n for n in each.inputs)) for each in others]


def _blank_nodes(failing: FailingCase) -> None:
    """So that one fault is not counted once for each operator that happens to stand beside it."""
    for place, node in enumerate(failing.case.nodes):
        nodes, case, values = list(failing.case.nodes), failing.case, failing.test.values
        result, inner = node.outputs[0], [name for name in node.inputs if name in case.computed]
        source = inner[0] if inner else f"{result}_given"
        is_read = any(result in each.inputs for each in nodes)
        # The absolute value of an integer may overflow.
        is_float = all(values[name].dtype.kind == "f" for name in (result, *inner[:1]))
        is_other = node.op != ANY_OPERATOR and len(node.outputs) == 1
        if is_float and is_other and not (inner and is_read and case.shapes[source] != case.shapes[result]):
            nodes[place] = Node(ANY_OPERATOR, (source,), node.outputs, {}, node.opset)
            failing.attempt(case.with_nodes(nodes, {source: values[result]} | values))


def settings_of(node: Node) -> list[str]:
    """The optional attributes and inputs that it has, by name."""
    schema = schema_of(node.op, node.opset)
    inputs = [f.name for f, name in zip(schema.inputs, node.inputs, strict=False) if name and f.option == _OPTIONAL]
    return [name for name in node.attributes if not schema.attributes[name].required] + inputs


def _without(node: Node, setting: str) -> Node:
    formal = [each.name for each in schema_of(node.op, node.opset).inputs]
    inputs = ["" if formal[min(place, len(formal) - 1)] == setting else name for place, name in enumerate(node.inputs)]
    attributes = {key: value for key, value in node.attributes.items() if key != setting}
    return replace(node, inputs=without_trailing_blanks(inputs), attributes=attributes)

"""From a model on which a runtime fails, to the few nodes and attributes that make it fail."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import onnx

from neurofuzz.graph.builder import schema_of
from neurofuzz.graph.node import Node, without_trailing_blanks
from neurofuzz.runtimes.oracle import RunVerdict
from neurofuzz.runtimes.pool import DifferentialTest
from neurofuzz.runtimes.test_case import InvalidModel, TestCase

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
        try:
            test = DifferentialTest(self.test.pool, case)
            verdict = test.verdict(self.runtime)
        except InvalidModel:
            return False
        if fails := verdict.outcome.is_fault and (in_any_way or verdict.outcome.family is self.verdict.outcome.family):
            self.test, self.verdict = test, verdict
        return fails

    def attempt_nodes(self, nodes: list[Node], in_any_way: bool = False) -> bool:
        return bool(nodes) and self.attempt(self.case.with_nodes(nodes, self.test.values), in_any_way)

    @property
    def faulty_node(self) -> Node:
        """The node that gives the wrong output, or else the last."""
        nodes = self.case.nodes
        return next((node for node in nodes if self.verdict.output in node.outputs), nodes[-1])


def localise(failing: FailingCase) -> None:
    if len(failing.case.nodes) > 1 and not _one_fails(failing, _first_to_diverge(failing)):
        _drop_nodes(failing)
        if len(failing.case.nodes) > 1 and not _one_fails(failing, failing.case.nodes):
            _blank_nodes(failing)
    for place in range(len(failing.case.nodes)):
        # One setting may be free to go only once another has gone.
        while [name for name in settings_of(failing.case.nodes[place]) if _drops_setting(failing, place, name)]:
            pass


def _drops_setting(failing: FailingCase, place: int, name: str) -> bool:
    nodes = list(failing.case.nodes)
    nodes[place] = _without(nodes[place], name)
    # An ignored dilation gives wrong values or a wrong shape, as the padding has it.
    return failing.attempt_nodes(nodes, in_any_way=len(nodes) == 1 and bool(failing.verdict.output))


def _first_to_diverge(failing: FailingCase) -> list[Node]:
    """Once every value is an output. None may, since that keeps a runtime from fusing nodes."""
    case = failing.case
    if not failing.verdict.output:
        return []
    first = DifferentialTest(failing.test.pool, replace(case, outputs=case.computed)).verdict(failing.runtime)
    return [node for node in case.nodes if first.output in node.outputs]


def _one_fails(failing: FailingCase, nodes: Sequence[Node]) -> bool:
    """In any way: a wrong shape inside a model may show as wrong values at its end, or as an error."""
    return any(failing.attempt_nodes([node], in_any_way=True) for node in nodes)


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
        if not any(
            failing.attempt_nodes(each, in_any_way=not failing.verdict.outcome.is_process_failure) for each in removals
        ):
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
        if len(node.outputs) == 1 and not (inner and is_read and case.shapes[source] != case.shapes[result]):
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

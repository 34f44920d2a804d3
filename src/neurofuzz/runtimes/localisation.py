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
    trial: DifferentialTest
    verdict: RunVerdict

    @property
    def case(self) -> TestCase:
        return self.trial.case

    def attempt(self, case: TestCase, in_any_way: bool = False) -> bool:
        """Takes this model instead, if it is valid and fails too."""
        try:
            trial = DifferentialTest(self.trial.panel, case)
            verdict = trial.verdict(self.runtime)
        except InvalidModel:
            return False
        if fails := verdict.outcome.is_fault and (in_any_way or verdict.outcome.family is self.verdict.outcome.family):
            self.trial, self.verdict = trial, verdict
        return fails

    def attempt_nodes(self, nodes: list[Node], in_any_way: bool = False) -> bool:
        return bool(nodes) and self.attempt(self.case.with_nodes(nodes, self.trial.values), in_any_way)

    @property
    def culprit(self) -> Node:
        """The node that gives the wrong output, or else the last."""
        nodes = self.case.nodes
        return next((node for node in nodes if self.verdict.output in node.outputs), nodes[-1])


def localise(suspect: FailingCase) -> None:
    if len(suspect.case.nodes) > 1 and not _one_fails(suspect, _first_to_diverge(suspect)):
        _drop_nodes(suspect)
        if len(suspect.case.nodes) > 1 and not _one_fails(suspect, suspect.case.nodes):
            _blank_nodes(suspect)
    for place in range(len(suspect.case.nodes)):
        # One setting may be free to go only once another has gone.
        while [name for name in settings_of(suspect.case.nodes[place]) if _drops_setting(suspect, place, name)]:
            pass


def _drops_setting(suspect: FailingCase, place: int, name: str) -> bool:
    nodes = list(suspect.case.nodes)
    nodes[place] = _without(nodes[place], name)
    # An ignored dilation gives wrong values or a wrong shape, as the padding has it.
    return suspect.attempt_nodes(nodes, in_any_way=len(nodes) == 1 and bool(suspect.verdict.output))


def _first_to_diverge(suspect: FailingCase) -> list[Node]:
    """Once every value is an output. None may, since that keeps a runtime from fusing nodes."""
    case = suspect.case
    if not suspect.verdict.output:
        return []
    first = DifferentialTest(suspect.trial.panel, replace(case, outputs=case.computed)).verdict(suspect.runtime)
    return [node for node in case.nodes if first.output in node.outputs]


def _one_fails(suspect: FailingCase, nodes: Sequence[Node]) -> bool:
    """In any way: a wrong shape inside a model may show as wrong values at its end, or as an error."""
    return any(suspect.attempt_nodes([node], in_any_way=True) for node in nodes)


def _drop_nodes(suspect: FailingCase) -> None:
    """From the end, so that the first divergence is the one that stays; until no node can go."""
    length = len(suspect.case.nodes) // 2
    while length and suspect.attempt_nodes(list(suspect.case.nodes[:length])):
        length //= 2
    needed: list[Node] = []
    while node := next((node for node in reversed(suspect.case.nodes) if node not in needed), None):
        others = [each for each in suspect.case.nodes if each != node]
        count = len(suspect.case.nodes)
        removals = _removals(suspect.case, node, others)
        if not any(suspect.attempt_nodes(each, in_any_way=not suspect.verdict.outcome.ends_it) for each in removals):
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


def _blank_nodes(suspect: FailingCase) -> None:
    """So that one fault is not counted once for each operator that happens to stand beside it."""
    for place, node in enumerate(suspect.case.nodes):
        nodes, case, values = list(suspect.case.nodes), suspect.case, suspect.trial.values
        result, inner = node.outputs[0], [name for name in node.inputs if name in case.computed]
        source = inner[0] if inner else f"{result}_given"
        is_read = any(result in each.inputs for each in nodes)
        if len(node.outputs) == 1 and not (inner and is_read and case.shapes[source] != case.shapes[result]):
            nodes[place] = Node(ANY_OPERATOR, (source,), node.outputs, {}, node.opset)
            suspect.attempt(case.with_nodes(nodes, {source: values[result]} | values))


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

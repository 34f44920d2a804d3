"""Walks over the nodes of an ONNX graph, which the format keeps in an order in which they can run."""

from collections.abc import Collection, Iterable, Mapping

import onnx

from neurofuzz.graph.reading import outer_names

_WEIGHTED = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
_READS_NO_VALUES = {"Shape", "Size"}


def reads(node: onnx.NodeProto) -> list[str]:
    """With what the bodies of an If or a Loop read."""
    return [*filter(None, node.input), *outer_names(_bodies(node))]


def rename_reads(node: onnx.NodeProto, names: Mapping[str, str]) -> None:
    node.input[:] = [names.get(name, name) for name in node.input]
    for body in _bodies(node):
        outer = {name: names[name] for name in outer_names([body]) if name in names}
        for inner in body.node:
            rename_reads(inner, outer)


def weighted_nodes(graph: onnx.GraphProto) -> dict[int, int]:
    """The dense and convolutional nodes, by index, each with the position of its data among its inputs."""
    varying, found = {value.name for value in graph.input}, {}
    for index, node in enumerate(graph.node):
        if varying.intersection(reads(node)):
            varying.update(node.output)
            sides = [name in varying for name in node.input[:2]]
            if node.op_type in _WEIGHTED and sum(sides) == 1:
                found[index] = sides.index(True)
    return found


def upstream(graph: onnx.GraphProto, names: Iterable[str], stops: Collection[int] = ()) -> set[int]:
    """The nodes whose values these depend on. With `stops`, only back to those, and shapes are not followed."""
    needed, found = set(names), set()
    for index, node in reversed(list(enumerate(graph.node))):
        if needed.intersection(node.output):
            found.add(index)
            if not stops or (index not in stops and node.op_type not in _READS_NO_VALUES):
                needed.update(reads(node))
    return found


def with_bias(graph: onnx.GraphProto, index: int) -> str:
    """A node's value after the bias, which exporters often add in a node of its own."""
    name = graph.node[index].output[0]
    weights = {tensor.name for tensor in graph.initializer}
    readers = [node for node in graph.node if name in node.input]
    is_bias = len(readers) == 1 and readers[0].op_type == "Add" and weights.intersection(readers[0].input)
    return str(readers[0].output[0] if is_bias else name)


def attribute(node: onnx.NodeProto, name: str, default: list[int] | int) -> list[int]:
    """Whole numbers, always as a list."""
    value = next((onnx.helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)
    return [value] if isinstance(value, int) else list(value)


def _bodies(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.type == onnx.AttributeProto.GRAPH]

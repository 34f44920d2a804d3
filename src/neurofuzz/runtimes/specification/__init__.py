"""What the ONNX checker lets through, though the specification forbids it or leaves the result open.

Generated and shrunk models both pass here, so that no runtime is blamed for a choice that it was free to make.
"""

from collections.abc import Mapping

from neurofuzz.graph.node import Node
from neurofuzz.models.base import Arrays
from neurofuzz.runtimes.specification import operands, windows
from neurofuzz.runtimes.specification.context import NodeContext
from neurofuzz.runtimes.test_case import InvalidModel, Shape, TestCase

__all__ = ["check", "check_node", "operands", "windows"]


def check(case: TestCase) -> None:
    if case.dynamic and not case.may_be_dynamic:
        raise InvalidModel("a rank depends on the sizes")
    shapes = case.shapes
    for node in case.nodes:
        check_node(node, shapes, case.constants)


def check_node(node: Node, shapes: Mapping[str, Shape], constants: Arrays) -> None:
    if node.operator.validate:
        try:
            node.operator.validate(NodeContext(node, shapes, constants))
        # ONNX's inference lets through some nodes whose operands and attributes have other ranks than they should.
        except (IndexError, ValueError) as error:
            raise InvalidModel(f"the operands of {node.op} don't fit ({error})") from error

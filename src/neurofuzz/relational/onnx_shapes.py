"""Finds the values of an ONNX graph whose shape may depend on the input's values. One trace can't stand for those."""

from collections.abc import Collection, Sequence

import numpy as np

from neurofuzz.graph.node import Node
from neurofuzz.graph.operator_table import Trait
from neurofuzz.models.base import Arrays

_KNOWN_DOMAINS = ("", "com.microsoft", "com.microsoft.nchwc")
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
# The shape of a result may follow from the values of these operators' inputs, from this one on.
_SHAPED_BY = dict.fromkeys(("NonZero", "Unique", "NonMaxSuppression", "Range", "ConstantOfShape"), 0)
_SHAPED_BY |= dict.fromkeys(("Reshape", "Slice", "Expand", "Tile", "Pad", "TopK", "Split", "Squeeze", "Unsqueeze"), 1)
_SHAPED_BY |= dict.fromkeys(("Compress", "Resize", "Upsample", "OneHot", "CenterCropPad", "Col2Im", "AffineGrid"), 1)
_SHAPED_BY |= {"DFT": 1, "STFT": 1, "MaxUnpool": 2}
_ELEMENTWISE = {
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Min",
    "Max",
    "Sum",
    "Where",
    "Clip",
    "Cast",
    "Identity",
    "Abs",
    "Neg",
    "Sign",
}
_ELEMENTWISE |= {"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal", "And", "Or", "Not", "IsNaN", "IsInf"}
_ELEMENTWISE |= {"Relu", "Reciprocal", "Sqrt", "Pow", "Exp", "Log", "Floor", "Ceil", "Round", "Sigmoid", "Tanh"}
# The default of each operator's `axis`.
_ALONG_AN_AXIS = {"Concat": 0, "Gather": 0, "GatherElements": 0, "ScatterElements": 0, "Split": 0, "TopK": -1}
# Which input holds each operator's `axes`, in the opsets where that is no attribute.
_AXES_INPUT = {"Slice": 3, "Unsqueeze": 1, "CumSum": 1}


def fixed_and_reshaped(nodes: Sequence[Node], constants: Arrays) -> tuple[set[str], set[str]]:
    """The values that follow from weights and shapes alone; and those whose shape may follow from an input's values.

    A Reshape to [-1, n] leaves only the number of rows unknown. That does no harm while each row is treated apart.
    """
    fixed, reshaped, in_rows = {"", *constants}, set[str](), set[str]()
    stored = {node.outputs[0]: node.attributes.get("value", 0) for node in nodes if node.op == "Constant"} | constants
    for node in nodes:
        first = _SHAPED_BY.get(node.op, 1 if node.op.startswith("Reduce") else len(node.inputs))
        is_foreign = bool(node.subgraphs) or "Sequence" in node.op or node.domain not in _KNOWN_DOMAINS
        shape = np.ravel(stored.get(node.inputs[-1], 0) if node.qualified_op == "Reshape" else 0)
        if (shape > 0).all():
            is_reshaped = False
        elif len(shape) > 1 and shape[0] == -1 and (shape[1:] > 0).all():
            is_reshaped = False
            if node.inputs[0] in reshaped or node.inputs[0] in in_rows:
                in_rows.update(node.outputs)
        else:
            is_reshaped = (
                is_foreign or not fixed.issuperset(node.inputs[first:]) or not reshaped.isdisjoint(node.inputs)
            )
            if not in_rows.isdisjoint(node.inputs):
                is_reshaped = is_reshaped or not _keeps_rows(node, in_rows, stored)
                in_rows.update(node.outputs)
        if is_reshaped:
            reshaped.update(filter(None, node.outputs))
        elif node.is_a(Trait.SHAPE_ONLY) or (fixed.issuperset(node.inputs) and not any(x in node.op for x in _RANDOM)):
            fixed.update(node.outputs)
    return fixed, reshaped


def _keeps_rows(node: Node, in_rows: Collection[str], stored: Arrays) -> bool:
    """Whether the node makes one row from each row of its operands. Every value `in_rows` has two axes or more."""
    op, attributes = node.qualified_op, node.attributes
    if op in _ELEMENTWISE:
        return True
    if op in ("MatMul", "Gemm"):
        return node.inputs[1] not in in_rows and not attributes.get("transA")
    if op in _ALONG_AN_AXIS:
        axes = attributes.get("axis", _ALONG_AN_AXIS[op])
    elif op in _AXES_INPUT or (op.startswith("Reduce") and attributes.get("keepdims", 1)):
        place = _AXES_INPUT.get(op, 1)
        axes = attributes.get("axes", stored.get(node.inputs[place], 0) if len(node.inputs) > place else 0)
    else:
        return False
    return bool((op == "Concat" or node.inputs[0] in in_rows) and np.size(axes) and np.isin(axes, (-1, 1, 2, 3)).all())

"""ONNX operators as steps of a tape. A rule takes the tape, the node and its operands."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from onnx import helper

from neurofuzz.graph.node import Node, UnsupportedGraph
from neurofuzz.graph.session import run_node
from neurofuzz.relational.tape import NoRule, Operand, Tape, Traced

Rule = Callable[..., Traced | Sequence[Traced]]
_COMPARISONS = {"Less": "lt", "LessOrEqual": "le", "Greater": "gt", "GreaterOrEqual": "ge", "Equal": "eq"}
_ONE_STEP = {"Add": "sum", "Sum": "sum", "Mul": "mul", "Div": "div", "Neg": "neg", "Abs": "abs", "Where": "where"}
_ONE_STEP |= {name: name.lower() for name in ("And", "Or", "Xor", "Not", "Floor", "Ceil", "Log", "Exp")}
_REDUCTIONS = {"ReduceSum": "sum", "ReduceL1": "sum", "ReduceMax": "greatest", "ReduceMin": "least"}
_QUICK_MOVES, _OLDEST_TOP_K = ("Concat", "Gather", "Transpose"), 10


def rule_for(node: Node) -> Rule | None:
    if node.domain or node.op == "Resize" or node.attributes.get("reduction", "none") not in ("none", b"none"):
        return None
    return _RULES.get(node.op) or (_move if node.operator.copied_inputs else None)


def _fixed(value: Operand | None) -> np.ndarray:
    if not isinstance(value, np.ndarray):
        raise NoRule
    return value


def _move(tape: Tape, node: Node, *operands: Any) -> list[Traced]:
    """onnxruntime itself moves the addresses, but for the plainest moves, where opening a session takes too long."""
    given, dtype = list(operands), operands[0].dtype
    if node.op == "Pad":
        if node.opset < 11:
            raise NoRule
        given += [None] * (3 - len(given))
        given[2] = np.zeros((), dtype) if given[2] is None else given[2]
    copied = range(len(given))[node.operator.copied_inputs or slice(0)]
    for place, each in enumerate(given):
        if each is not None:
            given[place] = tape.traced(each).addresses if place in copied else _fixed(each)
    try:
        results = [_quick_move(node, *given)] if node.op in _QUICK_MOVES else run_node(node, given)
    except UnsupportedGraph as error:
        raise NoRule from error
    # What is empty for this batch might not be for a larger one.
    if not all(each.size for each in results):
        raise NoRule
    return [Traced(each.astype(np.int64), dtype) for each in results]


def _gather(tape: Tape, node: Node, x: Operand, indices: Operand) -> Traced | list[Traced]:
    if isinstance(indices, Traced):
        return tape.gather(x, indices, node.attributes.get("axis", 0))
    return _move(tape, node, x, indices)


def _scatter(tape: Tape, node: Node, x: Operand, indices: Operand, updates: Operand) -> Traced | list[Traced]:
    if isinstance(indices, Traced):
        return tape.scatter(x, indices, updates, node.attributes.get("axis", 0))
    return _move(tape, node, x, indices, updates)


def _top(tape: Tape, node: Node, x: Operand, count: Operand | None = None) -> tuple[Traced, Traced]:
    given = node.attributes
    wanted = given["k"] if node.opset < _OLDEST_TOP_K else _fixed(count).item()
    return tape.top(x, wanted, given.get("axis", -1), bool(given.get("largest", 1) and given.get("sorted", 1)))


def _reduction(tape: Tape, node: Node, x: Operand, axes: Operand | None = None) -> Traced:
    listed = list(node.attributes.get("axes", ()) if axes is None else _fixed(axes).ravel().tolist())
    if not x.shape or (not listed and node.attributes.get("noop_with_empty_axes")):
        raise NoRule
    along, keeps_axes = listed or range(len(x.shape)), bool(node.attributes.get("keepdims", 1))
    if node.op == "ReduceMean":
        return tape.mean(x, along, keeps_axes)
    return tape.reduce(_REDUCTIONS[node.op], tape.apply("abs", x) if node.op == "ReduceL1" else x, along, keeps_axes)


def _clip(tape: Tape, node: Node, x: Operand, low: Operand | None = None, high: Operand | None = None) -> Traced:
    """Where an end is missing, a kernel may take the largest finite number for it, or none."""
    if node.opset < 11:
        low, high = (
            np.array(node.attributes[end], x.dtype) if end in node.attributes else None for end in ("min", "max")
        )
    clipped = tape.clip(x, low, high)
    if x.dtype.kind != "f" or (low is not None and high is not None):
        return clipped
    largest = np.array(np.finfo(x.dtype).max)
    finite = tape.clip(x, -largest if low is None else low, largest if high is None else high)
    return tape.apply("either", clipped, finite)


def _power(tape: Tape, _: Node, base: Operand, exponent: Operand) -> Traced:
    return tape.apply("pow", base, tape.cast(exponent, base.dtype))


def _is_infinite(tape: Tape, node: Node, x: Operand) -> Traced:
    return tape.is_infinite(x, *(bool(node.attributes.get(f"detect_{side}", 1)) for side in ("negative", "positive")))


def _one_step(tape: Tape, node: Node, *operands: Operand) -> Traced:
    return tape.apply(_ONE_STEP[node.op], *operands)


def _compare(tape: Tape, node: Node, a: Operand, b: Operand) -> Traced:
    return tape.compare(_COMPARISONS[node.op], a, b)


def _quick_move(node: Node, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
    if node.op == "Concat":
        return np.concatenate([x, *others], node.attributes["axis"])
    if node.op == "Gather":
        return np.asarray(x.take(others[0], node.attributes.get("axis", 0)))
    return x.transpose(node.attributes.get("perm"))


_RULES: dict[str, Rule] = {
    **dict.fromkeys(_ONE_STEP, _one_step),
    **dict.fromkeys(_COMPARISONS, _compare),
    **dict.fromkeys((*_REDUCTIONS, "ReduceMean"), _reduction),
    **dict.fromkeys(
        ("Max", "Min"),
        lambda tape, node, *xs: reduce(lambda a, b: tape.apply(node.op.lower(), a, b), xs[1:], tape.traced(xs[0])),
    ),
    "Identity": lambda tape, _, x: tape.traced(x),
    "Sub": lambda tape, _, a, b: tape.subtract(a, b),
    "Reciprocal": lambda tape, _, x: tape.apply("div", np.ones((), x.dtype), x),
    "Relu": lambda tape, _, x: tape.clip(x, np.zeros((), x.dtype), None),
    "Clip": _clip,
    "Sqrt": lambda tape, _, x: tape.apply("pow", x, np.array(0.5, x.dtype)),
    "Pow": _power,
    "Cast": lambda tape, node, x: tape.cast(x, helper.tensor_dtype_to_np_dtype(node.attributes["to"])),
    "CastLike": lambda tape, _, x, like: tape.cast(x, like.dtype),
    "IsNaN": lambda tape, _, x: tape.is_nan(x),
    "IsInf": _is_infinite,
    "TopK": _top,
    "GatherElements": _gather,
    "ScatterElements": _scatter,
}

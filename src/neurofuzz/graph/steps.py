"""Bind nodes to kernels ahead of time, and run them."""

from collections.abc import Mapping, Sequence, Set
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators import Kernel
from neurofuzz.graph.tensors import Placement


class CompiledNode(NamedTuple):
    """A node with its kernel chosen, ready to run."""

    kernel: Kernel
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    # Inputs that the kernel takes as lists. Constant ones are converted once, so a GPU is not waited for.
    fixed_lists: tuple[tuple[int, list[Any]], ...]
    computed_lists: tuple[int, ...]
    last_uses: tuple[str, ...] = ()


def bind(node: Node, constants: Mapping[str, Tensor], placement: Placement, bodies: Mapping[str, Any]) -> CompiledNode:
    operator = node.operator.interpret
    kernel = operator.kernel_for(node, bodies)
    if operator.check:
        operator.check(node, constants)
    if operator.placed:
        kernel = partial(kernel, placement)
    listed = [position for position in operator.lists if node.has_input(position)]
    fixed = {p: _as_list(constants[node.inputs[p]]) for p in listed if node.inputs[p] in constants}
    inputs = tuple("" if position in fixed else name for position, name in enumerate(node.inputs))
    return CompiledNode(kernel, inputs, node.outputs, tuple(fixed.items()), tuple(p for p in listed if p not in fixed))


def with_last_uses(steps: Sequence[CompiledNode], outputs: Sequence[str]) -> list[CompiledNode]:
    """Note after which step each value can be freed."""
    needed_later = {"", *outputs}
    marked = []
    for step in reversed(steps):
        finished = {*step.inputs, *step.outputs} - needed_later
        needed_later |= finished
        marked.append(step._replace(last_uses=tuple(finished)))
    return marked[::-1]


def run(steps: Sequence[CompiledNode], values: dict[str, Any], keep: Set[str] = frozenset()) -> None:
    """Add each step's outputs to `values`, and drop those that are finished with."""
    for kernel, inputs, outputs, fixed_lists, computed_lists, last_uses in steps:
        arguments: list[Any] = [values[name] if name else None for name in inputs]
        for position, numbers in fixed_lists:
            arguments[position] = numbers
        for position in computed_lists:
            arguments[position] = _as_list(arguments[position])
        result = kernel(*arguments)
        if isinstance(result, tuple):
            values.update(zip(outputs, result, strict=False))
        else:
            values[outputs[0]] = result
        for name in last_uses:
            if name not in keep:
                del values[name]


def _as_list(tensor: Tensor) -> list[Any]:
    return tensor.reshape(-1).tolist()

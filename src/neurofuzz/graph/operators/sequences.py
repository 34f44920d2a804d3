"""Sequences of tensors, as Python lists. PyTorch exports `unbind`, `chunk` and loops with them."""

import torch
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Ints, Kernel, operator, plain


def _insert(sequence: list[Tensor], item: Tensor, position: Ints = ()) -> list[Tensor]:
    index = position[0] if position else len(sequence)
    return [*sequence[:index], item, *sequence[index:]]


plain("SequenceAt", lambda sequence, position: sequence[position[0]], lists=[1])
plain("SequenceConstruct", lambda *items: list(items))
plain("SequenceInsert", _insert, lists=[2])


@operator("SequenceEmpty")
def empty_sequence(node: Node, dtype: int = 1) -> Kernel:
    return list


@operator("SequenceLength", placed=True)
def sequence_length(node: Node) -> Kernel:
    return lambda placement, sequence: torch.tensor(len(sequence), device=placement.device)


@operator("SplitToSequence")
def split_to_sequence(node: Node, axis: int = 0, keepdims: int = 1) -> Kernel:
    def run(x: Tensor, sizes: Tensor | None = None) -> list[Tensor]:
        if sizes is not None:
            return list(torch.split(x, sizes.tolist(), axis))
        return list(torch.split(x, 1, axis) if keepdims else torch.unbind(x, axis))

    return run


@operator("ConcatFromSequence")
def concatenate_sequence(node: Node, axis: int, new_axis: int = 0) -> Kernel:
    return lambda sequence: (torch.stack if new_axis else torch.cat)(sequence, axis)

"""Find the values that neuron coverage should watch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operator_table import Trait

_FOLLOWERS = Trait.ARITHMETIC | Trait.NORMALISATION | Trait.ACTIVATION


def find_layers(nodes: Sequence[Node], constants: Mapping[str, Tensor], outputs: Sequence[str]) -> list[str]:
    readers: dict[str, set[int]] = defaultdict(set)
    for index, node in enumerate(nodes):
        if not node.is_a(Trait.SHAPE_ONLY):
            for name in node.inputs:
                readers[name].add(index)
    for name in outputs:
        readers[name].add(len(nodes))
    return [
        _end_of_layer(index, nodes, constants, readers)
        for index, node in enumerate(nodes)
        if node.is_a(Trait.LINEAR_LAYER) and (node.op != "MatMul" or any(name in constants for name in node.inputs))
    ]


def _end_of_layer(
    start: int, nodes: Sequence[Node], constants: Mapping[str, Tensor], readers: Mapping[str, set[int]]
) -> str:
    """Walk on from a linear node until its activation is complete, or other data joins in.

    SiLU, GELU and Mish may be spelled out as branches that meet again, so a layer can end only at a value
    that all of its later uses pass through.
    """
    end = nodes[start].outputs[0]
    inside = {end}
    pending = set(readers[end])
    activated = False
    while pending and (index := min(pending)) < len(nodes):
        node = nodes[index]
        if not _belongs(node, inside, constants):
            break
        pending.remove(index)
        inside.add(node.outputs[0])
        activated |= node.is_a(Trait.ACTIVATION)
        if not pending and not node.is_a(Trait.RESHAPE):
            end = node.outputs[0]
            if activated and not _awaits_halving(node, nodes, constants, readers[end]):
                break
        pending |= readers[node.outputs[0]]
    return end


def _belongs(node: Node, inside: set[str], constants: Mapping[str, Tensor]) -> bool:
    # Exporters put reshapes between a layer and its bias or activation.
    if node.is_a(Trait.RESHAPE):
        return node.inputs[0] in inside
    return node.is_a(_FOLLOWERS) and all(name in inside or name in constants for name in node.inputs if name)


def _awaits_halving(node: Node, nodes: Sequence[Node], constants: Mapping[str, Tensor], readers: set[int]) -> bool:
    """Whether this is GELU's x * (1 + erf), which PyTorch halves afterwards."""
    if node.op != "Mul" or len(readers) != 1 or min(readers) == len(nodes):
        return False
    following = nodes[min(readers)]
    factors = [constants[name] for name in following.inputs if name in constants]
    return following.op == "Mul" and any(factor.numel() == 1 and factor.item() == 0.5 for factor in factors)

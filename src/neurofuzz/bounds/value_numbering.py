"""Tells whether two elements are computed in the same way, however their tensors are laid out.

Each element gets a 64-bit hash of its operation and of its operands' hashes (value numbering).
"""

import hashlib
from collections.abc import Sequence

import numpy as np

from neurofuzz.bounds.nodes.affine import Add
from neurofuzz.bounds.nodes.base import BoundNode, Constant, InputNode, ancestry
from neurofuzz.bounds.nodes.binary import Multiply
from neurofuzz.bounds.nodes.indexing import Concat, Gather

_PER_ELEMENT = ("offset", "factor", "at", "left")
# The layout, and allowances for fusions.
_IGNORED = ("size", "blocks", "operands", "number", "roundings", "_merged_error")
_CACHES = ("_sizes", "_is_rising", "_matrix", "_nonzero", "_largest_weight")


def hashes(ends: Sequence[BoundNode], columns: int) -> list[np.ndarray]:
    """For each of these nodes, a hash for each element. A source repeats after so many `columns`, as in a batch."""
    found: dict[BoundNode, np.ndarray] = {}
    for node in ancestry(*ends):
        operands = [found[operand] for operand in node.operands]
        if isinstance(node, InputNode):
            found[node] = _mixed(np.arange(node.size, dtype=np.uint64) % np.uint64(columns))
        elif isinstance(node, Gather):
            found[node] = operands[0][node.index]
        elif isinstance(node, Concat):
            found[node] = np.concatenate(operands)
        elif isinstance(node, Constant):
            value = node.interval()
            found[node] = _mixed(_mixed(_bits(value.low[0]) + np.uint64(2**40 + 1)) + _bits(value.high[0]))
        else:
            found[node] = _computed(node, operands)
    return [found[node] for node in ends]


def _computed(node: BoundNode, operands: list[np.ndarray]) -> np.ndarray:
    kept = sorted(vars(node).keys() - {*_IGNORED, *_CACHES})
    settings = {name: getattr(node, name) for name in kept if getattr(node, name) is not None}
    shared = hashlib.sha256(type(node).__name__.encode())
    for name, each in settings.items():
        if name in _PER_ELEMENT:
            continue
        if isinstance(each, np.ndarray):
            shared.update(np.ascontiguousarray(each).data)
        shared.update(repr((name, each.shape if isinstance(each, np.ndarray) else each)).encode())
    blocks = np.full(node.blocks, int.from_bytes(shared.digest()[:8]), np.uint64)
    if isinstance(node, Add | Multiply):
        operands = [np.minimum(*operands), np.maximum(*operands)]
    for operand in operands:
        parts = operand.reshape(node.blocks, -1)
        blocks = _mixed(blocks + (parts * _odd_numbers(parts.shape[1])).sum(1))
    elements = (blocks[:, None] + _odd_numbers(node.size // node.blocks)).ravel()
    for name in _PER_ELEMENT:
        if name in settings:
            elements = _mixed(elements) + _bits(settings[name])
    return _mixed(elements)


def _bits(numbers: np.ndarray | float) -> np.ndarray:
    return (np.asarray(numbers, np.float64).ravel() + 0.0).view(np.uint64)


def _odd_numbers(count: int) -> np.ndarray:
    return np.asarray(_mixed(np.arange(count, dtype=np.uint64)) | np.uint64(1))


def _mixed(x: np.ndarray) -> np.ndarray:
    """The SplitMix64 step."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x ^= x >> np.uint64(shift)
        x *= np.uint64(factor)
    return np.asarray(x ^ x >> np.uint64(31))

"""Follows the batch size through the constants of an ONNX graph, so that no proof holds for only some sizes."""

from collections.abc import Collection, Sequence

import numpy as np

from neurofuzz.bounds.precision import READS_BATCH_SIZE, Unbounded
from neurofuzz.graph.node import Node

_SHAPE_OPERANDS = {("Reshape", 1), ("Expand", 1), ("Tile", 1), ("ConstantOfShape", 0), ("Resize", 3), ("Shape", 0)}


class BatchSizeTracker:
    """Finds the constants that depend on the batch size: those that change between calls, and their results."""

    def __init__(self) -> None:
        self._first: dict[str, np.ndarray] = {}
        self._changed: set[str] = set()
        self._grown: set[str] = set()  # in shape
        self._computed: set[str] = set()  # such as `size == 7`, which need not have changed

    def decides(self, name: str) -> bool:
        return name in self._changed or name in self._computed

    def follow(self, node: Node, results: Sequence[object], copied: Collection[int] | None) -> None:
        """`copied` holds the operands that the node copies elements from, if that is all that it does."""
        read = {
            place: name
            for place, name in enumerate(node.inputs)
            if self.decides(name) and (node.op, place) not in _SHAPE_OPERANDS
        }
        for name, result in zip(node.outputs, results, strict=False):
            if not isinstance(result, np.ndarray):
                # Indices that grow with the batch, as in `y[:, 0] = x`, are checked by comparing the rows.
                growing = self._changed | self._grown
                if any(copied is None or at in copied or each not in growing for at, each in read.items()):
                    raise Unbounded(READS_BATCH_SIZE)
                continue
            if self._first.setdefault(name, result).shape != result.shape:
                self._grown.add(name)
            if _differ(self._first[name], result):
                self._changed.add(name)
            if any(copied is None or at not in copied or each in self._computed for at, each in read.items()):
                self._computed.add(name)


def _differ(first: np.ndarray, now: np.ndarray) -> bool:
    if first.shape != now.shape:
        first, now = np.unique(first), np.unique(now)
    return first is not now and first.tobytes() != now.tobytes()

"""The bounds are on one input alone, so they hold in a batch only if the graph keeps its rows apart and alike.

Trying batches can't show that: a gain that the whole batch shares may act only on rare inputs.
"""

from collections.abc import Mapping

import numpy as np

from neurofuzz.bounds.lowering import model
from neurofuzz.bounds.lowering.tensor import Tensor, lifted
from neurofuzz.bounds.nodes.base import BoundNode, InputNode, ancestry
from neurofuzz.bounds.nodes.indexing import Concat, Gather
from neurofuzz.bounds.precision import JUDGE, Unbounded
from neurofuzz.bounds.value_numbering import hashes
from neurofuzz.models.runner import BatchingMode, agree, count, take
from neurofuzz.target.target import Target


def require_rows_as_alone(target: Target, graph: model.ModelLowering, alone: Mapping[str, np.ndarray]) -> None:
    """Raise Unbounded unless each row of a batch is computed as one test is. `alone` has that test's `hashes`."""
    runner, space = target.runner, target.space
    rows = runner.model.fixed_batch or (2 if runner.batching is BatchingMode.STEADY else 1)
    if rows == 1:
        return
    if runner.model.fixed_batch:
        probes = [row % count(runner.probes) for row in range(rows)]
        together = runner.arrange(runner.model.run(take(runner.probes, probes)), rows)
        if not agree(take(runner.fingerprint, probes), together):
            raise Unbounded(model.BATCH_DEPENDENT)
    source = InputNode(rows * space.size)
    batch = model.input_values(space, source, np.arange(source.size).reshape(rows, -1))
    outputs = model.lower_batch(target, graph, batch, rows)
    wanted = [outputs[name] for name in alone]
    if reason := next((each for each in wanted if isinstance(each, Unbounded)), None):
        raise reason
    varying = [each.flat for each in wanted if isinstance(each, Tensor)]
    reads = _rows_read_by(source, varying, rows)
    if any((reads[node] > _of_own_row(node, rows)).any() for node in varying):
        raise Unbounded(model.BATCH_DEPENDENT)
    found = hashes([lifted(each, JUDGE).flat for each in wanted if not isinstance(each, Unbounded)], space.size)
    if any((each.reshape(rows, -1) != one).any() for each, one in zip(found, alone.values(), strict=True)):
        raise Unbounded(f"{model.BATCH_DEPENDENT}: on its size, or on the input's place in it")


def mixes_rows(source: InputNode, nodes: list[BoundNode], rows: int) -> bool:
    """Whether any element of these nodes depends on more than one row of a batch."""
    reads = _rows_read_by(source, nodes, rows)
    return any((reads[node].sum(0) > 0).any() for node in nodes)


def _rows_read_by(source: InputNode, nodes: list[BoundNode], rows: int) -> dict[BoundNode, np.ndarray]:
    reads: dict[BoundNode, np.ndarray] = {source: _of_own_row(source, rows)}
    for node in ancestry(*nodes):
        if node is not source:
            reads[node] = _rows_read(node, [reads[operand] for operand in node.operands])
    return reads


def _of_own_row(node: BoundNode, rows: int) -> np.ndarray:
    row = np.arange(rows, dtype=np.float32).repeat(node.size // rows)
    return np.stack([row, -row])


def _rows_read(node: BoundNode, operands: list[np.ndarray]) -> np.ndarray:
    """(2, size): the last row of the batch that each element depends on, and the negative of the first."""
    if isinstance(node, Gather):
        return operands[0].take(node.index, 1)
    if isinstance(node, Concat):
        return np.hstack(operands)
    found = np.full((2, node.blocks), -np.inf, np.float32)
    for operand in operands:
        np.maximum(found, operand.reshape(2, node.blocks, -1).max(2), out=found)
    return found.repeat(node.size // node.blocks, 1)

"""Carries weights back through nodes as sparse rows, so that a bound in a convolution costs only its own patch."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from neurofuzz.bounds.nodes.affine import Convolution, Dense, WeightedSum
from neurofuzz.bounds.nodes.base import Linear
from neurofuzz.bounds.nodes.indexing import Concat, Gather
from neurofuzz.bounds.reduced.network import Matrix

_PRODUCT_COST, _ENTRY_COST, _MOST_ENTRIES = 3.0, 20.0, 2**24
_matrices: WeakKeyDictionary[Linear, Matrix] = WeakKeyDictionary()


def through_linear(node: Linear, weights: Matrix) -> tuple[Sequence[Matrix], float]:
    """Weights on a node as weights on each operand, and the work done. They turn dense once that is quicker."""
    dense_work = weights.shape[0] * node.cost
    if not sparse.issparse(weights):
        return node.transposed(weights), dense_work
    work = _ENTRY_COST * weights.nnz
    if isinstance(node, Concat):
        return [weights[:, at : at + each.size] for at, each in zip(node.starts, node.operands, strict=True)], work
    if not isinstance(node, WeightedSum | Gather):
        return [scaled(weights, factor[0]) for factor in node.transposed(np.ones((1, node.size)))], work
    if isinstance(node, WeightedSum):
        terms = node.terms * np.count_nonzero(node.weights) / node.weights.size
        work += _PRODUCT_COST * weights.nnz * terms
        if work > dense_work or node.size * terms > _MOST_ENTRIES:
            return node.transposed(weights.toarray()), dense_work
    if node not in _matrices:
        _matrices[node] = _matrix(node)
    return [weights @ _matrices[node]], work


def scaled(weights: Matrix, slopes: np.ndarray) -> Matrix:
    """Weights on a node as weights on an operand that has one slope, or several, for each element."""
    runs = len(slopes) // weights.shape[1]
    if not sparse.issparse(weights):
        return (weights if runs == 1 else weights.repeat(runs, 1)) * slopes
    columns = (weights.indices[:, None] * runs + np.arange(runs, dtype=weights.indices.dtype)).ravel()
    entries = weights.data.repeat(runs) * slopes[columns], columns, weights.indptr * runs
    result = sparse.csr_array(entries, (weights.shape[0], len(slopes)))
    result.eliminate_zeros()
    return result


def magnitudes(weights: Matrix) -> Matrix:
    """As `abs`, which would first sort a sparse matrix."""
    if not sparse.issparse(weights):
        return abs(weights)
    return sparse.csr_array((abs(weights.data), weights.indices, weights.indptr), weights.shape)


def _matrix(node: WeightedSum | Gather) -> Matrix:
    """(size, size of the operand)"""
    shape = node.size, node.operands[0].size
    if isinstance(node, Gather):
        return sparse.csr_array((np.ones(node.size), node.index, np.arange(node.size + 1)), shape)
    if isinstance(node, Dense):
        return sparse.csr_array(sparse.kron(sparse.eye_array(node.blocks), sparse.csr_array(node.weights.T), "csr"))
    assert isinstance(node, Convolution)
    values, columns = node.entries()
    return sparse.csr_array((values.ravel(), columns.ravel(), np.arange(node.size + 1) * node.terms), shape)

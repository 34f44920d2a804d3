"""Backpropagation in NumPy through the commonest limits: sums, products or a count, under a fixed bound.

Autograd gives the same for any limit, but on a CPU it takes longer over one than over a small model.
"""

from functools import lru_cache

import numpy as np

from neurofuzz.gradients.site_expressions import NotLocal, SiteExpression
from neurofuzz.limits import robustness
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.limit import Limit
from neurofuzz.limits.tree import Expression, mixed

_FOLLOWED = {"source", "+", "-", "*", "/", "negate", "abs", "sum", "mean", "maximum"}
_FOLLOWED |= {"index", "reshape", "transpose", "mix"}


def sparse_gradient(
    arrays: dict[str, np.ndarray], rows: np.ndarray, limit: Limit, sites: np.ndarray
) -> list[tuple[str, np.ndarray, np.ndarray]] | None:
    """As `gradient`, where a site reads few elements: give each element's source, index and derivative by row."""
    if not (local := _local(limit)):
        return None
    with np.errstate(all="ignore"):
        slopes = _back(local.reading(arrays, rows, sites), _path(local.value), np.ones(len(rows)))
    return [(name, places[sites], slopes[key]) for key, (name, places) in local.places.items()]


@lru_cache
def _local(limit: Limit) -> SiteExpression | None:
    tree = limit.tree
    if not tree or tree.frame or limit.seeds or not tree.varies or not limit.has_constant_ceiling:
        return None
    try:
        return SiteExpression(tree.args[0], tree.shape)
    except NotLocal:
        return None


def gradient(reading: Evaluation, limit: Limit, sites: np.ndarray) -> dict[str, np.ndarray] | None:
    """Differentiate each test's smoothed score at its site, up to a positive factor. None for other limits."""
    if not (tree := limit.tree) or limit.seeds or not robustness.is_plain_ratio(reading, tree):
        return None
    value = tree.args[0]
    with np.errstate(all="ignore"):
        if value.op == "count" and not tree.shape and robustness.is_threshold(reading, truth := value.args[0]):
            path = _path(truth.args[0])
            return _back(reading, path, _summed_to(robustness.count_weights(reading, tree), path[0])) if path else None
        if not (path := _path(value)):
            return None
        tests = np.arange(len(sites))
        weights = np.zeros((len(sites), *tree.shape))
        frames = limit.by_site(robustness.score(reading, tree))[tests, :, sites].argmax(1) if tree.frame else 0
        limit.by_site(weights)[tests, frames, sites] = 1
        return _back(reading, path, _summed_to(weights, value))


@lru_cache
def _path(top: Expression) -> list[Expression]:
    """List the nodes that vary, each before its arguments; none, if one has no derivative rule here."""
    nodes = sorted((node for node in top.walk() if node.varies), key=lambda node: -node.depth)
    return nodes if all(node.op in _FOLLOWED for node in nodes) else []


def _back(reading: Evaluation, path: list[Expression], weights: np.ndarray) -> dict[str, np.ndarray]:
    slopes, by_source = {path[0]: weights}, dict[str, np.ndarray]()
    for node in path:
        own = slopes.pop(node)
        if node.op == "source":
            by_source[node.detail] = by_source[node.detail] + own if node.detail in by_source else own
        for position, arg in enumerate(node.args):
            if arg.varies:
                passed = _passed(reading, node, position, own)
                slopes[arg] = slopes[arg] + passed if arg in slopes else passed
    return by_source


def _passed(reading: Evaluation, node: Expression, position: int, own: np.ndarray) -> np.ndarray:
    """Backpropagate a node's gradient to one of its arguments."""
    arg = node.args[position]
    shape = (len(own), *arg.shape)
    match node.op:
        case "index":
            whole = np.zeros(shape)
            whole[(slice(None), *node.detail)] = own
            return whole
        case "reshape":
            return own.reshape(shape)
        case "transpose":
            return np.moveaxis(own, range(1, own.ndim), [axis + 1 for axis in node.detail])
        case "mix":
            return mixed(own, node.detail.T)
        case "sum" | "mean":
            axes = tuple(range(1, len(shape))) if node.detail is None else node.detail + 1
            return np.broadcast_to(
                np.expand_dims(own * (node.size / arg.size if node.op == "mean" else 1), axes), shape
            )
        case "abs":
            # Adding zero turns -0 into 0: a silent electrode has the slope of a positive one.
            return np.asarray(own * np.copysign(1, reading.value(arg) + 0.0))
        case "maximum":
            # A tie is shared evenly, as autograd shares it.
            own = own * np.heaviside(np.subtract(*reading.operands(node)) * (-1 if position else 1), 0.5)
        case "*":
            own = own * reading.operands(node)[1 - position]
        case "/":
            own = own / reading.operands(node)[1] * (-reading.value(node) if position else 1)
        case "negate" | "-" if position == len(node.args) - 1:
            own = -own
    return _summed_to(own, arg)


def _summed_to(slopes: np.ndarray, node: Expression) -> np.ndarray:
    """Undoes broadcasting."""
    lengths = (*(1,) * (slopes.ndim - 1 - len(node.shape)), *node.shape)
    axes = tuple(axis for axis, length in enumerate(lengths, 1) if length != slopes.shape[axis])
    return (slopes.sum(axes) if axes else slopes).reshape(len(slopes), *node.shape)

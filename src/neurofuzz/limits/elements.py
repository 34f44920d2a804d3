"""Which elements of its operands each element of a limit tree's node is made from."""

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.limits.tree import REDUCTIONS, Expression, terms_of

NOTHING = -1  # in an array of indices, a place that holds none
MOST_LINKS = 20_000_000
VIEWS = ("index", "reshape", "transpose")


def members(node: Expression, arg: Expression) -> np.ndarray:
    """(node.size, k): the flat places in `arg` that make up each element of `node`, filled up with NOTHING."""
    places = np.arange(arg.size).reshape(arg.shape)
    if node.op in REDUCTIONS:
        places = places if node.detail is None else np.moveaxis(places, node.detail, -1)
    elif node.op == "index":
        places = np.asarray(places[node.detail])
    elif node.op == "transpose":
        places = places.transpose(node.detail)
    elif node.op == "window":
        require_room(node.size * node.detail)
        places = np.lib.stride_tricks.sliding_window_view(places, node.detail, 0)
    elif node.op == "mix":
        taken = terms_of(node)
        require_room(node.size * taken.shape[1])
        places = np.where(taken == NOTHING, NOTHING, places[..., taken])
    elif node.op != "reshape":
        places = np.broadcast_to(places, node.shape)
    return places.reshape(node.size, -1)


def is_view(node: Expression) -> bool:
    """Whether it only picks and arranges the elements of one output or input."""
    return node.op == "source" or (node.op in VIEWS and is_view(node.args[0]))


def viewed(node: Expression) -> np.ndarray:
    """(node.size,): for a view, the flat place in its source of each element."""
    if node.op == "source":
        return np.arange(node.size)
    return np.asarray(viewed(node.args[0])[members(node, node.args[0])[:, 0]])


def frames_read(node: Expression, outputs: set[str]) -> tuple[int, int] | None:
    """The first and last frame that row 0 of a node reads, of outputs whose first axis is time.

    None unless each later row is the same expression, as many frames later. The node must read an output.
    """
    if is_view(node):
        source = next(each for each in node.walk() if each.op == "source")
        if not node.shape or not source.shape:
            return None
        places, stride = viewed(node).reshape(node.shape[0], -1), source.size // source.shape[0]
        is_shifting = (np.diff(places, axis=0) == stride).all()
        return (int(places[0].min()) // stride, int(places[0].max()) // stride) if is_shifting else None
    moving = [arg for arg in node.args if arg.sources & outputs]
    spans = [span for arg in moving if (span := frames_read(arg, outputs))]
    if not node.shape or len(spans) < len(moving):
        return None
    first, last = min(span[0] for span in spans), max(span[1] for span in spans)
    for arg in node.args:
        places = members(node, arg).reshape(node.shape[0], -1)
        stride = arg.size // arg.shape[0] if arg in moving else 0
        if (np.diff(places, axis=0) != np.where(places[1:] == NOTHING, 0, stride)).any():
            return None
        if arg in moving and len(node.args) == 1:
            rows = places[0][places[0] != NOTHING] // stride
            first, last = first + int(rows.min()), last + int(rows.max())
        elif arg in moving and places[0].max() >= stride:
            return None
    return first, last


def require_room(links: int) -> None:
    if links > MOST_LINKS:
        raise InputError(f"it links sites and outputs in over {MOST_LINKS:,} ways, which is too many.")

"""Branches and loops.

Bodies are bound with `partial`, not a closure, so that a deep copy of a graph runs its own copies of them.
"""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from neurofuzz.graph.node import Node
from neurofuzz.graph.operators.registry import Kernel, operator
from neurofuzz.graph.tensors import Placement


@operator("If")
def branch(node: Node, then_branch: Kernel, else_branch: Kernel) -> Kernel:
    return partial(_choose, then_branch, else_branch)


def _choose(then_branch: Kernel, else_branch: Kernel, condition: Tensor, *outer: Tensor) -> Any:
    return (then_branch if condition.item() else else_branch)(*outer)


@operator("Loop", placed=True)
def loop(node: Node, body: Kernel) -> Kernel:
    node.require(node.has_input(0) or node.has_input(1), "neither a trip count nor a condition")
    return partial(_repeat, body)


def _repeat(
    body: Any, placement: Placement, trips: Tensor | None, condition: Tensor | None, *rest: Tensor
) -> tuple[Tensor, ...]:
    width = body.arity - 2
    carried, outer = list(rest[:width]), rest[width:]
    limit = math.inf if trips is None else trips.item()
    going = torch.tensor(True, device=placement.device) if condition is None else condition
    scans: list[list[Tensor]] = [[] for _ in body.graph.output_names[1 + width :]]
    trip = 0
    while trip < limit and going.item():
        going, *results = body(torch.tensor(trip, device=placement.device), going, *carried, *outer)
        carried = results[:width]
        for scan, item in zip(scans, results[width:], strict=True):
            scan.append(item)
        trip += 1
    return (
        *carried,
        *(torch.stack(scan) if scan else torch.empty(0, device=placement.device) for scan in scans),
    )

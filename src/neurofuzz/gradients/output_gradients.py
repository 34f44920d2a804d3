"""The gradient of each test's objective, the smoothed score of one site, with respect to the model's outputs."""

from contextlib import nullcontext
from functools import reduce
from typing import Any

import numpy as np
import torch

from neurofuzz.arrays import Array, beside, device_of, laid_out, library, on_host
from neurofuzz.gradients import limit_gradients
from neurofuzz.gradients.surrogate_gradients import SurrogateGradients
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.limit import Limits
from neurofuzz.models.base import Arrays

_FLAT_IN_PLACES = {"floor", "ceil", "where", "minimum", "maximum", "indicator", "sqrt", "log", "log10"}


def output_gradients_of(values: Arrays, limits: Limits, aim: np.ndarray, seed: np.ndarray) -> Arrays:
    """Each row's gradient with respect to `values`, scaled to a size of about 1. No row affects another."""
    if not values:
        return {}
    limit_of_row = np.where(aim < limits.sites, limits.limit_of_site[aim % limits.sites], -1)
    gradients = {name: _zeros(each) for name, each in values.items()}
    is_on_host = all(map(on_host, values.values()))
    for index in sorted(set(limit_of_row.tolist()) - {-1}):
        rows, limit = np.flatnonzero(limit_of_row == index), limits.all[index]
        sites = aim[rows] - limits.starts[index]
        if is_on_host and (elements := limit_gradients.sparse_gradient(values, rows, limit, sites)):
            scaled = _scaled({position: slope for position, (_, _, slope) in enumerate(elements)})
            for (name, places, _), slope in zip(elements, scaled.values(), strict=True):
                gradients[name].reshape(len(aim), -1)[rows, places] += slope
            continue
        own, tables = {name: array[rows] for name, array in values.items()}, limits.of_seeds(seed[rows])
        slopes = limit_gradients.gradient(Evaluation(own | tables), limit, sites) if is_on_host else None
        for name, slope in _scaled(slopes or by_autograd(own, tables, limits, aim[rows])).items():
            gradients[name][rows] = laid_out(slope, np.float32)
    return gradients


def by_autograd(values: Arrays, tables: Arrays, limits: Limits, aim: np.ndarray) -> Arrays:
    """Differentiate with PyTorch, which handles any limit. All of `aim` must be sites of the same one."""
    leaves = {name: torch.as_tensor(array).double().requires_grad_() for name, array in values.items()}
    tree, device = limits.all[limits.limit_of_site[aim[0]]].tree, next(iter(leaves.values())).device
    with torch.enable_grad(), SurrogateGradients() if tree and tree.ops & _FLAT_IN_PLACES else nullcontext():
        objective = limits.slopes(Evaluation(leaves | tables, torch, device), aim).sum()
    if not objective.requires_grad:
        return {}
    found = zip(leaves, torch.autograd.grad(objective, list(leaves.values()), allow_unused=True), strict=True)
    return {name: beside(slope, values[name]) for name, slope in found if slope is not None}


def _zeros(like: Array) -> Array:
    xp = library(like)
    return xp.zeros(like.shape, dtype=xp.float32, device=device_of(like))


def _scaled(slopes: dict[Any, Array]) -> dict[Any, Array]:
    """Scale each row's largest element to 1, since a saturated output's gradient can be too small for float32."""
    slopes = {name: finite(slope) for name, slope in slopes.items()}
    sizes = [library(slope).amax(abs(slope).reshape(len(slope), -1), 1) for slope in slopes.values()]
    if not sizes:
        return {}
    largest = reduce(library(sizes[0]).maximum, sizes).clip(1e-300)
    return {name: slope * (1 / largest).reshape(-1, *(1,) * (slope.ndim - 1)) for name, slope in slopes.items()}


def finite(slope: Array) -> Array:
    """Replace NaN and infinity by zero, so that one log(0) can't spoil the rest of a gradient."""
    xp = library(slope)
    return slope if xp.isfinite(slope).all() else xp.nan_to_num(slope, nan=0, posinf=0, neginf=0)

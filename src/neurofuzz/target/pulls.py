"""Which way each test's outputs should move, to raise the guide of the site that it aims at."""

from contextlib import nullcontext
from functools import reduce

import numpy as np
import torch

from neurofuzz.arrays import Array, beside, laid_out, library, on_host
from neurofuzz.limits import ascent
from neurofuzz.limits.exact import Reading
from neurofuzz.limits.limit import Limits
from neurofuzz.models.base import Arrays
from neurofuzz.models.steering import Steering

_FLAT_IN_PLACES = {"floor", "ceil", "where", "minimum", "maximum", "indicator", "sqrt", "log", "log10"}


def pulls_on(values: Arrays, limits: Limits, aim: np.ndarray, seed: np.ndarray) -> Arrays:
    """Each row's gradient with respect to `values`, scaled to a largest element of 1. No row affects another."""
    limit_of_row = np.where(aim < limits.sites, limits.limit_of_site[aim % limits.sites], -1)
    pulls: Arrays = {}
    for index in sorted(set(limit_of_row.tolist()) - {-1}):
        rows = np.flatnonzero(limit_of_row == index)
        own, tables = {name: array[rows] for name, array in values.items()}, limits.of_seeds(seed[rows])
        slopes = None
        if all(map(on_host, own.values())):
            slopes = ascent.gradient(Reading(own | tables), limits.all[index], aim[rows] - limits.starts[index])
        for name, slope in _scaled(slopes or by_autograd(own, tables, limits, aim[rows])).items():
            if name not in pulls:
                pulls[name] = library(slope).zeros_like(values[name], dtype=library(slope).float32)
            pulls[name][rows] = laid_out(slope, np.float32)
    return pulls


def by_autograd(values: Arrays, tables: Arrays, limits: Limits, aim: np.ndarray) -> Arrays:
    """For sites of any one limit."""
    leaves = {name: torch.as_tensor(array).double().requires_grad_() for name, array in values.items()}
    tree, device = limits.all[limits.limit_of_site[aim[0]]].tree, next(iter(leaves.values())).device
    with torch.enable_grad(), Steering() if tree and tree.ops & _FLAT_IN_PLACES else nullcontext():
        height = limits.slopes(Reading(leaves | tables, torch, device), aim).sum()
    if not height.requires_grad:
        return {}
    found = zip(leaves, torch.autograd.grad(height, list(leaves.values()), allow_unused=True), strict=True)
    return {name: beside(slope, values[name]) for name, slope in found if slope is not None}


def _scaled(slopes: Arrays) -> Arrays:
    """A saturated output can have a slope too small for float32."""
    slopes = {name: finite(slope) for name, slope in slopes.items()}
    sizes = [library(slope).amax(abs(slope).reshape(len(slope), -1), 1) for slope in slopes.values()]
    largest = reduce(library(sizes[0]).maximum, sizes).clip(1e-300) if sizes else 1
    return {name: slope * (1 / largest).reshape(-1, *(1,) * (slope.ndim - 1)) for name, slope in slopes.items()}


def finite(slope: Array) -> Array:
    """Zero for NaN and infinity, so that one log(0) can't spoil the rest. Most slopes have none."""
    xp = library(slope)
    return slope if xp.isfinite(slope).all() else xp.nan_to_num(slope, nan=0, posinf=0, neginf=0)

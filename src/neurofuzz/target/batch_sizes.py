"""Chooses batch sizes from the model's shape and the target. Never from a clock, so that runs repeat."""

from typing import Protocol

import numpy as np

from neurofuzz.arrays import HOST
from neurofuzz.files import MEGABYTE
from neurofuzz.limits.limit import Limits
from neurofuzz.models.base import Model
from neurofuzz.models.runner import Runner
from neurofuzz.space.space import Space
from neurofuzz.target.schema import TargetSpec

_BATCH_ELEMENTS, _LARGEST_BATCH, _LARGER_ON_A_GPU = 2**20, 256, 32
# A published strategy's inputs are bred and run a piece at a time, but its scores must stay in the cache together.
_STREAMED_ELEMENTS, _CACHED_SCORES = 7 * 2**20, 2**19
# Small enough that a convolution's activations stay in the cache.
_PIECE_ELEMENTS, _LARGEST_PIECE, _WHOLE_BATCH = 400_000, 128, 65536
_HEAVY_BYTES, _HEAVY_PIECE, _HEAVY_DENSE_PIECE = 16 * MEGABYTE, 16, 64
_EPISODES_A_WORKER = 32
FEW_INPUTS = 64


class Workload(Protocol):
    """The parts of a Target that decide how its tests are batched."""

    spec: TargetSpec
    runner: Runner
    space: Space
    limits: Limits


def default_batch(target: Workload, device: str = HOST, learns_little: bool = False) -> int:
    """The tests that a strategy chooses before it learns of any of them.

    One that learns little from each test can spread the cost of a step over more of them.
    """
    size, sites = target.space.size, target.limits.sites
    more = 2 if learns_little else 1
    batch = int(np.clip(_BATCH_ELEMENTS // max(size, sites), 4, _LARGEST_BATCH)) * more
    if target.spec.plant:
        traces = sum(array[0].size for array in target.runner.fingerprint.values())
        return int(np.clip(_STREAMED_ELEMENTS // traces, 2, batch))
    if not device.startswith(HOST):
        return batch * _LARGER_ON_A_GPU
    if learns_little and target.runner.model.is_thread_safe and not _is_heavy(target):
        fitting = min(_STREAMED_ELEMENTS // size, _CACHED_SCORES // sites)
        return int(np.clip(fitting, 8, _LARGEST_BATCH * more * _lightness(target)))
    return batch * _lightness(target)


def default_piece(target: Workload, has_workers: bool = False) -> int:
    """The tests that the model is given in one call on a CPU."""
    if target.spec.plant:
        return _EPISODES_A_WORKER if has_workers or target.spec.model.isolate else _WHOLE_BATCH
    if not has_network(target):
        # Nothing is known of a black box's cost: a call may be dear, or each test in it.
        return 1 if has_workers else _WHOLE_BATCH
    largest_row = max(target.space.size, 2 * target.limits.sites)
    # A dense layer's weights are read once for each piece, so few tests would leave it waiting for memory.
    # A framework with threads of its own needs no pieces to use every core.
    if target.runner.model.is_dense and not target.runner.model.is_thread_safe and not has_workers:
        return int(np.clip(_BATCH_ELEMENTS // largest_row, 1, _LARGEST_BATCH))
    heavy = _HEAVY_DENSE_PIECE if target.runner.model.is_dense else _HEAVY_PIECE
    fitting = max(1, min(_PIECE_ELEMENTS // largest_row, heavy if _is_heavy(target) else _LARGEST_PIECE))
    return (1 << (fitting.bit_length() - 1)) * _lightness(target)


def _lightness(target: Workload) -> int:
    """2 for a small dense ONNX model, which is so cheap that larger batches pay; otherwise 1.

    With few inputs the score has many local maxima, and a search gains more from many steps than from speed.
    """
    model = target.runner.model
    return (
        2 if model.is_dense and model.is_thread_safe and target.space.size > FEW_INPUTS and not _is_heavy(target) else 1
    )


def _is_heavy(target: Workload) -> bool:
    return target.runner.model.files.size > _HEAVY_BYTES


def has_network(target: Workload) -> bool:
    model = getattr(target.runner.model, "inner", target.runner.model)
    return type(model).network is not Model.network and not target.spec.model.isolate

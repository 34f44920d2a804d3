"""Checks the bounds against PyTorch on generated modules.

    python -m benchmarks.bounds_soundness_torch [--graphs 500] [--first 0]

Each module applies 40 operators with random settings, and returns every result. It is bounded through its export,
and called directly. Prints each miss with its seed, and exits 1 if there is one.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn import functional as f

from benchmarks.bounds_soundness import Bounded, draw_boxes, draw_points, main
from neurofuzz.bounds.lowering.tensor import Tensor
from neurofuzz.bounds.lowering.torch_graph import TorchLowering
from neurofuzz.bounds.nodes.base import InputNode
from neurofuzz.bounds.precision import precision_of
from neurofuzz.models.extras import quietly
from neurofuzz.models.pytorch.module import ModuleModel

Step = Callable[[torch.Tensor], torch.Tensor]
UNARY = """exp log log10 sigmoid tanh erf atan sqrt rsqrt reciprocal square neg abs sign floor ceil round sin cos relu
nan_to_num isnan"""
ACTIVATIONS = "relu6 selu hardsigmoid hardswish silu mish gelu"
BINARY = "add sub rsub mul div maximum minimum gt ge lt le"
_STEPS, _MOST_ELEMENTS = 40, 1500


def draw_steps(rng: np.random.Generator, x: torch.Tensor) -> dict[str, Step]:
    """One of each kind. Some won't fit `x`."""

    def pick(*options):
        return options[rng.integers(len(options))]

    def weight(*shape):
        return torch.tensor(rng.standard_normal(shape) * pick(1, 1, 30, 1e-3)).to(x.dtype)

    axes, axis, channels, last = x.ndim - 2, int(rng.integers(-x.ndim, x.ndim)), x.shape[1], x.shape[-1]
    unary, activation, binary = (pick(*each.split()) for each in (UNARY, ACTIVATIONS, BINARY))
    number, other, size = pick(0.5, -2, 3, 0.1, 1e-3, 1e30, 0, 1), weight(last), pick(1, 2, 3)
    window, groups = {"stride": pick(1, 2), "padding": pick(0, size // 2)}, pick(1, channels)
    pool = window | {"kernel_size": size, "ceil_mode": pick(False, True)}
    conv = window | {"weight": weight(channels, channels // groups, *[size] * axes), "groups": groups}
    conv |= {"bias": pick(None, weight(channels)), "dilation": pick(1, 2)}
    lengths, pads = [*x.shape[2:-1], int(rng.integers(1, 200))], rng.integers(0, 3, 2 * max(axes, 1)).tolist()
    statistics = {"running_mean": weight(channels), "running_var": weight(channels).abs(), "bias": weight(channels)}
    kind, reduction = pick(torch.half, torch.double, torch.int8, torch.long, torch.bool), pick("sum", "mean", "amax")

    def spatial(name: str) -> Step:
        return getattr(f, f"{name}{min(max(axes, 1), 3)}d")

    return {
        unary: getattr(torch, unary),
        f"{unary} of a magnitude": lambda x: getattr(torch, unary)(x.abs()),
        activation: getattr(f, activation),
        f"{binary} {number}": lambda x: getattr(torch, binary)(x, number),
        f"{binary} constant": lambda x: getattr(torch, binary)(other, x),
        f"{binary} varying": lambda x: getattr(torch, binary)(x, x.flip(axis)),
        "pow": partial(torch.pow, exponent=pick(2, 3, 4, -1, -2, 0.5, -0.5, 1.5, 0.3, 17)),
        "clamp": partial(torch.clamp, min=pick(None, 0, number), max=pick(0.3, 150, np.inf)),
        "where": lambda x: torch.where(x > number, number, x),
        "cast": lambda x: x.to(kind).to(x.dtype),
        "leaky_relu": partial(f.leaky_relu, negative_slope=number),
        "prelu": partial(f.prelu, weight=weight(channels)),
        "elu": partial(pick(f.elu, f.celu), alpha=number),
        "gelu by tanh": partial(f.gelu, approximate="tanh"),
        "softplus": partial(f.softplus, beta=pick(1, 1, 0.1, 7), threshold=pick(20, 14, 80)),
        "softmax": partial(pick(f.softmax, f.log_softmax), dim=axis),
        reduction: partial(getattr(torch, reduction), dim=axis, keepdim=True),
        "min": lambda x: x.min(axis, keepdim=True).values,
        "linear": partial(f.linear, weight=weight(3, last), bias=pick(None, weight(3))),
        "matmul": lambda x: x @ x.mT,
        "conv": partial(spatial("conv"), **conv),
        "conv_transpose": partial(spatial("conv_transpose"), **conv),
        "max_pool": partial(spatial("max_pool"), **pool, dilation=pick(1, 2)),
        "avg_pool": partial(spatial("avg_pool"), **pool, count_include_pad=pick(False, True)),
        "adaptive_avg_pool": partial(spatial("adaptive_avg_pool"), output_size=pick(1, 2)),
        "batch_norm": partial(f.batch_norm, **statistics, weight=weight(channels)),
        "layer_norm": partial(f.layer_norm, normalized_shape=[last], weight=other, eps=pick(1e-5, 0.5)),
        "pad": partial(f.pad, pad=pads, mode=pick("constant", "reflect", "replicate", "circular")),
        "upsample to a size": partial(f.interpolate, size=lengths),
        "upsample by a factor": partial(f.interpolate, scale_factor=pick(2, 3, 1.1, 0.7, 2.05, 2.8667)),
        "channels last": partial(torch.Tensor.contiguous, memory_format=torch.channels_last),
    }


class Generated(nn.Module):
    def __init__(self, rng: np.random.Generator, x: torch.Tensor) -> None:
        super().__init__()
        self.steps, found = {}, {"x": x}
        while len(self.steps) < _STEPS:
            source = "x" if rng.random() < 0.5 else rng.choice(list(found))
            steps = draw_steps(rng, found[source])
            name = rng.choice(list(steps))
            try:
                result = steps[name](found[source])
            except (RuntimeError, TypeError, ValueError, ZeroDivisionError):
                continue
            if 0 < result.numel() <= _MOST_ELEMENTS:
                label = f"{len(self.steps)} {name}"
                self.steps[label], found[label] = (steps[name], source), result.to(x.dtype)

    def forward(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
        found = {"x": x}
        for label, (step, source) in self.steps.items():
            found[label] = step(found[source]).to(x.dtype)
        return found


def misses(seed: int, counts: Counter) -> Iterator[str]:
    rng = np.random.default_rng(seed)
    dtype = np.dtype(rng.choice(["float32", "float32", "float16", "float64"]))
    shape = (1, int(rng.choice([1, 2, 4])), *rng.integers(1, 4, rng.integers(3)).tolist(), int(rng.integers(1, 50)))
    with quietly():
        module = Generated(rng, torch.from_numpy(np.ones(shape, dtype)))
    x, graph = Tensor.of(InputNode(int(np.prod(shape))), shape, precision_of(dtype)), TorchLowering(ModuleModel(module))
    counts.update(["graphs", str(dtype)])
    boxes = draw_boxes(rng, x.index.size, dtype)
    bounded = Bounded(graph({"x": x}), boxes, rng)
    counts.update({"operators": _STEPS, "operators bounded": len(bounded.tensors) - 1})
    counts.update([f"graphs whose module {graph.doubt}"] if graph.doubt else [])
    results = [module(torch.from_numpy(each.astype(dtype).reshape(shape))) for each in draw_points(rng, boxes, bounded)]
    for name in bounded.tensors:
        if miss := bounded.miss(name, np.stack([each[name].numpy() for each in results]), counts):
            yield f"seed {seed}, {dtype}: {miss}"
            return


if __name__ == "__main__":
    sys.exit(main(__doc__, 500, misses))

"""Small models to guard, and their ordinary inputs: a bright spot near the middle of a dark picture."""

import numpy as np
import torch
from torch import nn

import neurofuzz as nf
from neurofuzz import guard
from tests.support import export_onnx

SIDE = 12
PICTURE = {"shape": [1, SIDE, SIDE], "layout": "CHW", "range": [0, 1]}
AMPLITUDE = {"amplitude": {"from": "output", "unit": "uA"}}


def spots(count, seed=0):
    rng = np.random.default_rng(seed)
    (row, column), width = rng.uniform(4, 7, (2, count, 1, 1, 1)), rng.uniform(1.5, 3, (count, 1, 1, 1))
    grid = np.arange(SIDE)
    return np.maximum(1 - np.hypot(grid[:, None] - row, grid - column) / width, 0).astype(np.float32)


def noise(count, seed=0):
    return np.random.default_rng(seed).random((count, 1, SIDE, SIDE), np.float32)


def encoder(*last):
    torch.manual_seed(0)
    layers = [nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(SIDE**2, 16)]
    return nn.Sequential(*layers, nn.Tanh(), nn.Linear(16, 6), *last).eval()


def target(folder, module=None, seeds=200, limit="amplitude <= 1 uA", batch=None, picture=None, **tables):
    """Of an ONNX file, with spots as its seeds."""
    path = export_onnx(module or encoder(), folder / "encoder.onnx", PICTURE["shape"], batch=batch)
    np.save(folder / "seeds.npy", spots(seeds) if isinstance(seeds, int) else seeds)
    keys = {
        "model": {"path": str(path)},
        "inputs": {"x": PICTURE | {"seeds": str(folder / "seeds.npy")} | (picture or {})},
        "signals": AMPLITUDE,
        "limits": {"peak": limit},
    }
    return nf.load(keys | tables)


def own_outputs(loaded, x):
    return loaded.runner({"x": x})["output"]


def build(loaded, out, **options):
    """Without feedback unless it is asked for, since that takes searches."""
    return guard.build(loaded, out, **{"rounds": 0} | options)


def corner_reader(folder, **options):
    """The first amplitude grows with a corner that ordinary pictures leave dark; the second with the middle."""
    layer = nn.Linear(SIDE**2, 2, bias=False)
    with torch.no_grad():
        weights = layer.weight.zero_().view(2, SIDE, SIDE)
        weights[0, :2, :2], weights[1, 4:8, 4:8] = 1, 0.03
    return target(folder, nn.Sequential(nn.Flatten(), layer), **options)

"""Convolutions, pools, padding and resizing."""

from typing import Any

import numpy as np

from neurofuzz.graph.window import Window
from neurofuzz.runtimes.generator.builder import ModelBuilder, Value, layer
from neurofuzz.runtimes.test_case import InvalidModel


def _per_axis(graph: ModelBuilder, name: str, count: int, usual: int, others: tuple[int, ...]) -> list[int] | None:
    form = graph.pick(name, (None, "equal", "mixed"))
    if form == "mixed":
        return [int(n) for n in graph.rng.choice([usual, *others], count)]
    return [int(graph.rng.choice(others))] * count if form else None


def window(graph: ModelBuilder, op: str, x: Value) -> dict[str, Any]:
    """The attributes of a sliding window over `x`."""
    count = x.rank - 2
    size = graph.pick("kernel", (1, 2, 3, 5, "mixed"))
    kernel = [size] * count if isinstance(size, int) else [int(n) for n in graph.rng.integers(1, 5, count)]
    named: dict[str, Any] = {"kernel_shape": kernel, "strides": _per_axis(graph, "strides", count, 1, (2, 2, 3))}
    if graph.takes(op, "dilations"):
        named["dilations"] = _per_axis(graph, "dilations", count, 1, (2,))
    match padding := graph.pick("padding", (None, "even", "uneven", "SAME_UPPER", "SAME_LOWER", "VALID")):
        case "even":
            named["pads"] = [taps // 2 for taps in kernel] * 2
        case "uneven":
            named["pads"] = [
                int(graph.rng.integers(taps + (op in ("Conv", "QLinearConv", "ConvInteger")))) for taps in kernel * 2
            ]
        case _:
            named["auto_pad"] = padding
    return named


@layer("Conv", "ConvTranspose", least=3)
def convolution(graph: ModelBuilder, op: str, x: Value) -> Value:
    channels, named = x.shape[1], window(graph, op, x)
    groups = {"one": 1, "each channel": channels} | ({"two": 2} if channels % 2 == 0 and channels > 2 else {})
    group = groups[graph.pick("group", list(groups))]
    each = graph.pick("filters", (1, 2, 3, 8))
    sides = (group * each, channels // group) if op == "Conv" else (channels, each)
    make = graph.input if graph.pick("weight", ("constant", "constant", "input")) == "input" else graph.weight
    weight = make((*sides, *named["kernel_shape"]))
    if op == "ConvTranspose" and named["strides"] and graph.pick("output_padding", (False, True)):
        named["output_padding"] = [stride - 1 for stride in named["strides"]]
    elif op == "ConvTranspose" and not named.get("pads") and graph.pick("output_shape", (False, False, True)):
        # The specification's versions differ on the end that takes odd padding, so the padding is even.
        sliding = Window({key: given for key, given in named.items() if given}, named["kernel_shape"])
        full = (np.array(x.shape[2:]) - 1) * sliding.strides + sliding.spans
        named |= {"output_shape": [size - 2 * (size > 2) for size in full.tolist()], "auto_pad": None}
    bias = graph.weight((group * each,)) if graph.pick("bias", (False, True)) else None
    return graph.add(op, x, weight, B=bias, group=group if group > 1 else None, **named)


@layer("MaxPool", "AveragePool", "LpPool", least=3)
def pool(graph: ModelBuilder, op: str, x: Value) -> Value:
    named = window(graph, op, x)
    for name, options in {"ceil_mode": (None, 1), "count_include_pad": (None, 1), "p": (None, 1, 3)}.items():
        if graph.takes(op, name):
            named[name] = graph.pick(name, options)
    if op == "MaxPool" and graph.pick("indices", (False, False, True)):
        # The specification does not say which of two equal values is taken.
        distinct = graph.given(graph.rng.permutation(np.prod(x.shape)).astype(np.float32).reshape(x.shape))
        return graph.add_several(op, 2, distinct, **named)[0]
    return graph.add(op, x, **named)


@layer("GlobalAveragePool", "GlobalMaxPool", least=3)
def global_pool(graph: ModelBuilder, op: str, x: Value) -> Value:
    return graph.add(op, x)


@layer("Pad", least=1)
def pad(graph: ModelBuilder, op: str, x: Value) -> Value:
    mode = graph.pick("mode", (None, "reflect", "edge", *["wrap"] * (graph.opset >= 19)))
    pads = graph.rng.integers(-1 if not mode and graph.pick("crops", (False, True)) else 0, 3, (2, x.rank))
    if mode in ("reflect", "wrap"):
        pads = np.minimum(pads, np.array(x.shape) - 1)
    which = graph.pick("axes", ("spatial", "all", *["named"] * graph.takes(op, "axes")))
    if which == "spatial":
        pads[:, : min(2, x.rank - 1)] = 0
    axes = [graph.axis(x.rank)] if which == "named" else None
    value = None if mode else graph.pick("value", (None, 0.0, -1.5))
    return graph.add(op, x, pads=pads[:, axes or slice(None)].ravel(), constant_value=value, axes=axes, mode=mode)


@layer("Resize", least=3)
def resize(graph: ModelBuilder, op: str, x: Value) -> Value:
    mode = graph.pick("mode", (None, "linear", "cubic"))
    coordinates: tuple[str | None, ...] = (None, "asymmetric", "align_corners", "pytorch_half_pixel")
    coordinates += ("half_pixel_symmetric",) * (graph.opset >= 19)
    named: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": graph.pick("coordinates", coordinates)}
    if mode is None:
        named["nearest_mode"] = graph.pick("nearest_mode", (None, "round_prefer_ceil", "floor", "ceil"))
    if mode == "cubic":
        named["cubic_coeff_a"] = graph.pick("cubic_coeff_a", (None, -0.5))
        named["exclude_outside"] = graph.pick("exclude_outside", (None, 1))
    factors = {"double": (2,), "up": (1, 1.5, 2, 3), "down": (0.5, 0.7, 1), "both": (0.5, 0.7, 1.5, 2)}
    chosen = graph.rng.choice(factors[graph.pick("factors", list(factors))], x.rank - 2)
    sizes = np.array([*x.shape[:2], *np.ceil(chosen * x.shape[2:])], np.int64)
    # Before opset 13 these inputs can't be left out, and are empty instead.
    named |= dict.fromkeys(("roi", "scales"), np.zeros(0) if graph.opset < 13 else None)
    if mode and graph.takes(op, "antialias") and graph.pick("antialias", (False, True)):
        named |= {"antialias": 1, "exclude_outside": 1}
    spatial = list(range(2, x.rank))
    orders = {"all": None, "spatial": spatial, "reversed": spatial[::-1], "negative": [n - x.rank for n in spatial]}
    axes = named["axes"] = orders[graph.pick("axes", list(orders))] if graph.takes(op, "axes") else None
    by = graph.pick("by", ("sizes", "scales"))
    named[by] = (sizes if by == "sizes" else sizes / x.shape)[axes or slice(None)]
    return graph.add(op, x, **named)


@layer("GridSample", least=4)
def grid_sample(graph: ModelBuilder, op: str, x: Value) -> Value:
    prefix = "bi" * (graph.opset < 20)
    if prefix and x.rank > 4:
        raise InvalidModel("it takes only pictures")
    mode = graph.pick("mode", (None, "nearest", *[f"{prefix}cubic"] * (x.rank == 4)))
    named = {"align_corners": (None, 1), "padding_mode": (None, "border", "reflection")}
    reach, shape = graph.pick("reach", (1.0, 1.5)), (x.shape[0], *(2, 3, 2)[: x.rank - 2], x.rank - 2)
    grid = graph.given(graph.rng.uniform(-reach, reach, shape).astype(np.float32))
    return graph.add(op, x, grid, mode=mode, **{name: graph.pick(name, each) for name, each in named.items()})

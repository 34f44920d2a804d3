"""The rule for each of PyTorch's operators. A rule takes its arguments by name, and the result's "dtype"."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from neurofuzz.bounds.lowering import arithmetic, layers, reductions, windows
from neurofuzz.bounds.lowering.arithmetic import number
from neurofuzz.bounds.lowering.tensor import Tensor, Value, constant, rearranged
from neurofuzz.bounds.nodes import smooth
from neurofuzz.bounds.precision import Unbounded

Arguments = dict[str, Any]
Rule = Callable[[Arguments], Tensor]

# Operators that only copy elements, and how many of their first arguments they copy from.
MOVES = dict.fromkeys(
    (
        *("view", "_unsafe_view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "permute", "transpose"),
        *("t", "select", "slice", "narrow", "expand", "repeat", "flip", "roll", "cat", "stack", "clone", "contiguous"),
        *("alias", "detach", "lift_fresh_copy", "split", "split_with_sizes", "chunk", "unbind", "index", "gather"),
        *("index_select", "pixel_shuffle", "pixel_unshuffle", "movedim"),
    ),
    1,
) | dict.fromkeys(("copy", "slice_scatter", "select_scatter"), 2)
SHAPED = ("zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full", "fill")


def _refuse(what: str) -> Unbounded:
    return Unbounded(f"there is no sound rule for {what}")


def _operand(given: Arguments, name: str, dtype: np.dtype | None = None) -> Any:
    """In the type that the operator computes in, to which PyTorch rounds a Python number."""
    value, dtype = given.get(name), dtype or given["dtype"]
    if isinstance(value, Tensor):
        return arithmetic.cast(value, dtype)
    if (
        value is not None
        and dtype == np.float16
        and np.float16(value).astype(float).tolist() != np.asarray(value).tolist()
    ):
        raise _refuse("a constant that half precision rounds")
    with np.errstate(over="ignore"):
        return None if value is None else np.asarray(value).astype(dtype)


def _of(function: Callable[..., Any], *more: Any, names: Sequence[str] = ("self",)) -> Rule:
    return lambda given: function(*(_operand(given, name) for name in names), *more)


def _pair(function: Callable[[Value, Value], Tensor]) -> Rule:
    def rule(given: Arguments) -> Tensor:
        if given.get("alpha", 1) != 1 or given.get("rounding_mode"):
            raise _refuse("an alpha or a rounding mode")
        return function(_operand(given, "self"), _operand(given, "other"))

    return rule


def _comparison(function: Callable[[Value, Value], Tensor]) -> Rule:
    def rule(given: Arguments) -> Tensor:
        sides = given["self"], given["other"]
        dtypes = {x.precision.dtype if isinstance(x, Tensor) else x.dtype for x in sides if hasattr(x, "shape")}
        if len(dtypes) > 1 or (dtype := dtypes.pop()).kind != "f":
            raise _refuse("a comparison of integers or of mixed types")
        return function(_operand(given, "self", dtype), _operand(given, "other", dtype))

    return rule


def _reduction(function: Callable[..., Tensor], pairwise: Callable[[Value, Value], Tensor] | None = None) -> Rule:
    def rule(given: Arguments) -> Tensor:
        if pairwise and "other" in given:
            return _pair(pairwise)(given)
        axes = [] if given.get("dim") is None else np.ravel(given["dim"]).tolist()
        return function(_operand(given, "self"), axes or None, given.get("keepdim", False))

    return rule


def _linear(given: Arguments) -> Tensor:
    return _affine(given["input"], reductions.transposed(given["weight"]), given["bias"])


def _addmm(given: Arguments) -> Tensor:
    if given["alpha"] != 1 or given["beta"] != 1:
        raise _refuse("a scaled addmm")
    return _affine(given["mat1"], given["mat2"], given["self"])


def _affine(a: Value, b: Value, bias: Value | None) -> Tensor:
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        raise _refuse("a layer in which only the bias varies")
    product = reductions.matmul(a, b)
    return product if bias is None else arithmetic.add(product, bias)


def _window(given: Arguments, size: Sequence[int], axes: int) -> windows.SlidingWindow:
    def each_axis(value: Any) -> list[int]:
        return list(np.broadcast_to(value, axes).tolist())

    size, dilations = each_axis(size), each_axis(given.get("dilation", 1))
    if isinstance(given["padding"], str):
        needed = (np.array(size) - 1) * dilations * (given["padding"] == "same")
        before, after = each_axis(needed // 2), each_axis(needed - needed // 2)
    else:
        before = after = each_axis(given["padding"])
    return windows.SlidingWindow(
        size, each_axis(given["stride"] or size), dilations, before, after, given.get("ceil_mode", False)
    )


def _batched(x: Value, axes: int) -> Tensor:
    if not isinstance(x, Tensor) or x.ndim != axes + 2:
        raise _refuse("a window over a tensor without a batch axis")
    return x


def _conv(is_transposed: bool) -> Rule:
    def rule(given: Arguments) -> Tensor:
        kernel, groups = constant(given["weight"], "a convolution's kernel"), given["groups"]
        x = _batched(given["input"], kernel.ndim - 2)
        window = _window(given, kernel.shape[2:], x.ndim - 2)
        if not given.get("transposed", is_transposed):
            return windows.convolve(x, kernel, given["bias"], groups, window.patches(x.shape[2:]))
        patches = window.spread_patches(x.shape[2:], np.broadcast_to(given["output_padding"], x.ndim - 2).tolist())
        return windows.convolve(x, windows.flipped(kernel, groups), given["bias"], groups, patches)

    return rule


def _max_pool(axes: int, given: Arguments) -> Tensor:
    return windows.max_pool(_batched(given["self"], axes), _window(given, given["kernel_size"], axes))


def _average_pool(axes: int, given: Arguments) -> Tensor:
    if given.get("divisor_override"):
        raise _refuse("a mean with its own divisor")
    window = _window(given, given["kernel_size"], axes)
    return windows.average_pool(_batched(given["self"], axes), window, given["count_include_pad"])


def _adaptive_pool(axes: int, given: Arguments) -> Tensor:
    x = _batched(given["self"], axes)
    size, left_over = np.divmod(x.shape[2:], given["output_size"])
    if left_over.any():
        raise _refuse("adaptive pooling with uneven windows")
    return windows.average_pool(
        x, windows.SlidingWindow(size.tolist(), size.tolist(), [1] * axes, [0] * axes, [0] * axes), False
    )


def _batch_norm(given: Arguments) -> Tensor:
    if given.get("training"):
        raise _refuse("a batch norm that uses the batch's own statistics")
    usual = {"weight": 1.0, "bias": 0.0, "running_mean": 0.0, "running_var": 1.0}
    statistics = [number(usual[key]) if given[key] is None else constant(given[key], "a statistic") for key in usual]
    return layers.batch_norm(given["input"], statistics, given["eps"])


def _softplus(given: Arguments) -> Tensor:
    x, beta = _operand(given, "self"), given["beta"]
    if not (arithmetic.SOFTPLUS_IS_STRAIGHT <= given["threshold"] <= 80 and beta > 0):
        raise _refuse("a softplus with this threshold")
    if beta == 1:
        return arithmetic.curve(x, smooth.SOFTPLUS)
    return arithmetic.multiply(
        arithmetic.curve(arithmetic.multiply(x, number(beta), 2), smooth.SOFTPLUS), number(1 / beta), 4
    )


def _pad(given: Arguments) -> Tensor:
    x, modes = given["self"], {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    widths = [(0, 0)] * (x.ndim - len(given["pad"]) // 2) + np.reshape(given["pad"], (-1, 2))[::-1].tolist()
    if np.min(widths) < 0:
        raise _refuse("negative padding")
    mode: Any = modes[given.get("mode", "constant")]
    filling = np.asarray(given["value"] or 0, given["dtype"])
    return rearranged(
        [x, filling],
        lambda index, fill: [np.pad(index, widths, mode, **({"constant_values": fill} if mode == "constant" else {}))],
    )[0]


def _nan_to_num(given: Arguments) -> Tensor:
    x = _operand(given, "self")
    usual = {"nan": 0, "neginf": -x.precision.largest, "posinf": x.precision.largest}
    for_nan, for_low, for_high = (np.asarray(usual[k] if given[k] is None else given[k], given["dtype"]) for k in usual)
    largest = number(x.precision.largest)
    x = arithmetic.where(arithmetic.is_nan(x), for_nan, x)
    x = arithmetic.where(arithmetic.greater(x, largest), for_high, x)
    return arithmetic.where(arithmetic.greater(-largest, x), for_low, x)


def _round(given: Arguments) -> Tensor:
    if given.get("decimals"):
        raise _refuse("rounding to decimals")
    return arithmetic.rounded(_operand(given, "self"), np.rint)


def _prelu(given: Arguments) -> Tensor:
    return arithmetic.leaky(given["self"], windows.per_channel(given["weight"], given["self"]))


def _nearest(given: Arguments) -> Tensor:
    """Where a sample falls on the edge of a pixel, rounding decides, and PyTorch's kernels round differently."""
    x = given["input"] if "input" in given else given["self"]
    scales = given.get("scale_factors") or [given[key] for key in given if key.startswith("scales")] or [None] * x.ndim
    for axis, scale in zip(range(2, x.ndim), scales, strict=False):
        length = x.shape[axis]
        count = given["output_size"][axis - 2] if given["output_size"] else int(length * scale)
        places, step = np.arange(count), 1 / scale if scale else length / count
        exact, single = places * step, places * float(np.float32(step))
        sources = [exact, exact.astype(np.float32), single, single.astype(np.float32)]
        sources += [places * length // count] * (count in (length, 2 * length))
        options = np.unique(np.minimum(np.floor(sources), length - 1).astype(np.int64), axis=0)
        x = functools.reduce(arithmetic.one_of, [x.moved(np.take, each, axis) for each in options])
    assert isinstance(x, Tensor)
    return x


_CURVES = {"exp": smooth.EXP, "log": smooth.LOG, "log10": smooth.LOG10, "sigmoid": smooth.SIGMOID}
_CURVES |= {"tanh": smooth.TANH, "erf": smooth.ERF, "atan": smooth.ATAN}
_POWERS = {"sqrt": 0.5, "rsqrt": -0.5, "reciprocal": -1, "square": 2}

RULES: dict[str, Rule] = {
    **{name: _of(arithmetic.curve, shape) for name, shape in _CURVES.items()},
    **{name: _of(arithmetic.power, number(exponent)) for name, exponent in _POWERS.items()},
    **dict.fromkeys(("to", "_to_copy", "type_as"), _of(lambda x: x)),
    **dict.fromkeys(("clamp", "clip", "clamp_min", "clamp_max"), _of(arithmetic.clip, names=("self", "min", "max"))),
    **dict.fromkeys(("conv1d", "conv2d", "conv3d", "convolution"), _conv(False)),
    **{f"conv_transpose{axes}d": _conv(True) for axes in (1, 2, 3)},
    **{f"max_pool{axes}d": functools.partial(_max_pool, axes) for axes in (1, 2, 3)},
    **{f"avg_pool{axes}d": functools.partial(_average_pool, axes) for axes in (1, 2, 3)},
    **{f"adaptive_avg_pool{axes}d": functools.partial(_adaptive_pool, axes) for axes in (1, 2, 3)},
    **dict.fromkeys(("batch_norm", "_native_batch_norm_legit_no_training"), _batch_norm),
    **dict.fromkeys(("pad", "constant_pad_nd"), _pad),
    **dict.fromkeys(("mm", "bmm"), _of(reductions.matmul, names=("self", "mat2"))),
    **{f"upsample_nearest{axes}d": _nearest for axes in (1, 2, 3)},
    "matmul": _pair(reductions.matmul),
    "linear": _linear,
    "addmm": _addmm,
    "add": _pair(arithmetic.add),
    "sub": _pair(arithmetic.subtract),
    "rsub": _pair(lambda a, b: arithmetic.subtract(b, a)),
    "mul": _pair(arithmetic.multiply),
    "div": _pair(arithmetic.divide),
    "pow": _of(arithmetic.power, names=("self", "exponent")),
    "neg": _of(arithmetic.negate),
    "abs": _of(arithmetic.magnitude),
    "sign": _of(arithmetic.sign),
    "maximum": _pair(arithmetic.maximum),
    "minimum": _pair(arithmetic.minimum),
    "floor": _of(arithmetic.rounded, np.floor),
    "ceil": _of(arithmetic.rounded, np.ceil),
    "round": _round,
    "sin": _of(arithmetic.sinusoid, np.sin),
    "cos": _of(arithmetic.sinusoid, np.cos),
    "gt": _comparison(arithmetic.greater),
    "ge": _comparison(lambda a, b: arithmetic.greater(a, b, True)),
    "lt": _comparison(lambda a, b: arithmetic.greater(b, a)),
    "le": _comparison(lambda a, b: arithmetic.greater(b, a, True)),
    "isnan": lambda given: arithmetic.is_nan(given["self"]),
    "nan_to_num": _nan_to_num,
    "where": lambda given: arithmetic.where(given["condition"], _operand(given, "self"), _operand(given, "other")),
    "relu": _of(layers.relu),
    "relu6": _of(arithmetic.clip, number(0), number(6)),
    "hardtanh": _of(arithmetic.clip, names=("self", "min_val", "max_val")),
    "leaky_relu": _of(arithmetic.leaky, names=("self", "negative_slope")),
    "prelu": _prelu,
    "elu": lambda given: layers.elu(given["self"], given["alpha"], given["scale"], given["input_scale"]),
    "selu": _of(layers.elu, 1.6732632423543772, 1.0507009873554805),
    "celu": lambda given: layers.celu(given["self"], given["alpha"]),
    "hardsigmoid": _of(layers.hard_sigmoid),
    "hardswish": _of(layers.hard_swish),
    "silu": _of(layers.swish),
    "mish": _of(layers.mish),
    "gelu": lambda given: layers.gelu(given["self"], given["approximate"] == "tanh"),
    "softplus": _softplus,
    "softmax": lambda given: reductions.softmax(_operand(given, "self"), [given["dim"]]),
    "log_softmax": lambda given: reductions.softmax(_operand(given, "self"), [given["dim"]], in_logs=True),
    "sum": _reduction(reductions.total),
    "mean": _reduction(reductions.mean),
    "amax": _reduction(reductions.largest),
    "amin": _reduction(reductions.smallest),
    "max": _reduction(reductions.largest, arithmetic.maximum),
    "min": _reduction(reductions.smallest, arithmetic.minimum),
    "layer_norm": lambda given: layers.normalise(
        given["input"], range(-len(given["normalized_shape"]), 0), given["eps"], given["weight"], given["bias"]
    ),
}

"""Surrogate gradients, for where the true ones vanish. Forward values never change.

Rounding uses the straight-through estimator. Clamps, rectifiers and sigmoids leak a tiny gradient, which matters only
once nothing else is left. Divisors and the arguments of roots and logarithms are recorded as hazards: distances from a
NaN or an infinity, which a search can minimise.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from neurofuzz.models.pytorch.layers import function_name

_LEAK = 1e-6
_LARGEST_EXPONENT = 89.0
_ROUNDING = {"round", "floor", "ceil", "trunc", "fix", "sign", "sgn", "fake_quantize_per_tensor_affine"}
_SATURATING = {
    *("relu", "relu6", "clamp", "clip", "clamp_min", "clamp_max", "hardtanh", "hardsigmoid", "threshold"),
    *("sigmoid", "tanh", "softplus", "elu", "selu", "erf", "softshrink", "hardshrink"),
}
_COMPARISONS = {
    "gt": 1,
    "ge": 1,
    "greater": 1,
    "greater_equal": 1,
    "lt": -1,
    "le": -1,
    "less": -1,
    "less_equal": -1,
}
_CASTS = {"float", "double", "half", "to", "type", "type_as", "to_copy", "int", "long"}
_DIVISORS = {"div": 1, "truediv": 1, "itruediv": 1, "divide": 1, "true_divide": 1}
_DIVISORS |= {"rtruediv": 0, "rdiv": 0, "reciprocal": 0}
_DISTANCES: dict[str, Callable[[Tensor], Tensor]] = {
    **dict.fromkeys(["sqrt", "rsqrt", "log", "log2", "log10"], lambda x: x),
    **dict.fromkeys(["asin", "acos", "atanh"], lambda x: 1 - x.abs()),
    "log1p": lambda x: x + 1,
    "exp": lambda x: _LARGEST_EXPONENT - x,
}
_GATES, _FLOORED = {"mul", "rmul", "where"}, {"floordiv", "floor_divide"}
_EXTREMES = {"minimum", "maximum", "min", "max"}
_OVERRIDDEN = {"pow"}.union(
    _ROUNDING, _SATURATING, _COMPARISONS, _CASTS, _DIVISORS, _DISTANCES, _GATES, _FLOORED, _EXTREMES
)

# Tensors that a result's gradient also reaches, each times its slope.
Sources = list[tuple[Tensor, Any]]


class _ExtraGradientPaths(torch.autograd.Function):
    """`result` unchanged. Its gradient, times each slope, also reaches each source."""

    @staticmethod
    def forward(context: Any, result: Tensor, is_copied: bool, slopes: list[Any], *sources: Tensor) -> Tensor:
        context.ways = [(slope, source.shape) for slope, source in zip(slopes, sources, strict=True)]
        return result.clone() if is_copied else result.detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return gradient, None, None, *((gradient * slope).sum_to_size(shape) for slope, shape in context.ways)


def _varies(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


class SurrogateGradients(TorchFunctionMode):
    """A context in which PyTorch's operators have surrogate gradients, and hazards are recorded.

    `is_pure` promises that no tensor is changed in place, which spares copies.
    """

    def __init__(self, is_pure: bool = False) -> None:
        super().__init__()
        self.hazards: list[Callable[[], Tensor]] = []
        self._is_pure = is_pure
        # Truths and whole numbers carry no gradient, so what each was made from is kept beside it.
        self._made_from: dict[int, tuple[Tensor, Sources]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, function_name(func)
        if name not in _OVERRIDDEN or not args or not torch.is_grad_enabled():
            return func(*args, **kwargs)
        first = args[0]
        if _varies(first) and (name in _ROUNDING or name in _SATURATING):
            return self._with_slope(func, args, kwargs, 1.0 if name in _ROUNDING else _LEAK)
        self._note_hazard(name, args)
        result = func(*args, **kwargs)
        if not isinstance(result, Tensor):
            return result
        if name in _COMPARISONS and len(args) == 2 and any(map(_varies, args)):
            sides = zip(args, (_COMPARISONS[name], -_COMPARISONS[name]), strict=True)
            self._made_from[id(result)] = result, [(side, sign) for side, sign in sides if _varies(side)]
        elif name in _CASTS and _varies(first) and not result.is_floating_point():
            self._made_from[id(result)] = result, [(first, 1)]
        elif name in _CASTS and id(first) in self._made_from and result.is_floating_point():
            return self._through(result, self._made_from[id(first)][1])
        elif name in _GATES and result.is_floating_point():
            return self._gated(name, args, result)
        elif name in _FLOORED or (name == "div" and kwargs.get("rounding_mode")):
            return self._through(result.detach(), [(first, 1 / args[1])]) if _varies(first) else result
        elif name in _EXTREMES and len(args) == 2 and _varies(first):
            is_clamp = isinstance(args[1], Tensor) and not _varies(args[1])
            return self._through(result, [(first, _LEAK)]) if is_clamp else result
        return result

    def _through(self, result: Tensor, sources: Sources) -> Tensor:
        tensors, slopes = zip(*sources, strict=True)
        apply: Callable[..., Tensor] = _ExtraGradientPaths.apply
        return apply(result, not self._is_pure, list(slopes), *tensors)

    def _with_slope(self, func: Any, args: Any, kwargs: Any, slope: float) -> Tensor:
        first = args[0]
        in_place = kwargs.get("inplace") or func.__name__.partition(".")[0].endswith("_")
        if not in_place:
            return self._through(func(*args, **kwargs), [(first, slope)])
        result = func(first.clone(), *args[1:], **kwargs)
        updated: Tensor = first.copy_(self._through(result, [(first.clone(), slope)]))
        return updated

    def _gated(self, name: str, args: Any, result: Tensor) -> Tensor:
        """Give `x * (g > t)` and `where(g > t, a, b)` a gradient in g, towards the larger branch."""
        gate = next((arg for arg in args if id(arg) in self._made_from), None)
        if gate is None or gate.dtype != torch.bool:
            return result
        branches = [arg for arg in args if arg is not gate]
        moving = [branch for branch in branches if _varies(branch)]
        if len(moving) > 1 or len(branches) != (2 if name == "where" else 1):
            return result
        with torch.no_grad():
            jump = torch.as_tensor(branches[0] - (branches[1] if name == "where" else 0))
        jump, scale = (jump.clamp(min=0), _LEAK) if moving else (jump, 1)
        sides = [(side, jump * (sign * scale)) for side, sign in self._made_from[id(gate)][1]]
        return self._through(result, [*sides, *((branch, _LEAK) for branch in moving)])

    def _note_hazard(self, name: str, args: Any) -> None:
        position = _DIVISORS.get(name, 0)
        if position >= len(args) or not _varies(risky := args[position]):
            return
        if name == "pow" and len(args) == 2 and not _varies(args[1]):
            exponent = torch.as_tensor(args[1]).float()
            name = "sqrt" if (exponent % 1 != 0).any() else "reciprocal" if (exponent < 0).any() else name
        if distance := torch.abs if name in _DIVISORS else _DISTANCES.get(name):
            self.hazards.append(lambda: distance(risky))
            # One infinite slope, such as that of sqrt(0), would spread to every input as NaN.
            risky.register_hook(lambda slope: None if slope is None else slope.nan_to_num(0, 0, 0))

"""A limit that the user wrote as a Python function of the signals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from neurofuzz.arrays import host
from neurofuzz.errors import ModelError, brief

# The finite differences move a signal's elements in this many groups, by this share of its largest element.
_GROUPS, _STEP = 64, 1e-4


@dataclass(frozen=True, eq=False)
class PythonLimit:
    """The `detail` of an expression whose op is "call"."""

    name: str
    function: Callable[..., Any] | None  # None in a stored run, which keeps the function's values beside the outputs
    parameters: tuple[str, ...]
    scales: tuple[float, ...]  # of each parameter's unit, in SI units

    @property
    def key(self) -> str:
        """The name under which its values are kept."""
        return f"limit.{self.name}"

    def call(self, signals: Sequence[np.ndarray]) -> np.ndarray:
        """What the function returns for signals in SI units, each with the tests on axis 0."""
        assert self.function is not None
        given = {
            name: signal / scale for name, signal, scale in zip(self.parameters, signals, self.scales, strict=True)
        }
        try:
            with np.errstate(all="ignore"):
                return np.asarray(self.function(**given))
        except (Exception, SystemExit) as error:
            raise ModelError(f"the function of the limit '{self.name}' raised {brief(error)}") from error

    def values(self, signals: Sequence[np.ndarray], shape: tuple[int, ...], is_truth: bool) -> np.ndarray:
        """(tests, *shape): ratios, or 1 and 0 for true and false. A test with NaN in a signal gets NaN."""
        returned, tests = self.call(signals), len(signals[0])
        if returned.shape != (tests, *shape) or returned.dtype.kind not in ("b" if is_truth else "fiu"):
            raise ModelError(
                f"the function of the limit '{self.name}' returned {returned.dtype} {list(returned.shape)} for "
                f"{tests} tests, which is not the type and shape that it returned at first"
            )
        has_nan = reduce(np.logical_or, (np.isnan(signal).reshape(tests, -1).any(1) for signal in signals))
        return np.where(has_nan.reshape(-1, *(1,) * len(shape)), np.nan, returned.astype(np.float64))

    def with_gradient(self, tensors: Sequence[Any], shape: tuple[int, ...], is_truth: bool) -> Any:
        """`values` of PyTorch tensors, with a gradient from finite differences."""
        signals = [host(tensor.detach()) for tensor in tensors]
        values = self.values(signals, shape, is_truth)
        result = tensors[0].new_tensor(values)
        for position, (tensor, signal) in enumerate(zip(tensors, signals, strict=True)):
            if is_truth or not tensor.requires_grad:
                continue
            flat = signal.reshape(len(signal), -1)
            steps = _STEP * np.maximum(abs(flat).max(1), _STEP * self.scales[position])
            # Zero in value, so it carries only the gradient.
            movement = (tensor - tensor.detach()).reshape(flat.shape).nan_to_num(0)
            order = np.random.default_rng(0).permutation(flat.shape[1])
            for group in np.array_split(order, min(_GROUPS, len(order))):
                moved = flat.copy()
                moved[:, group] += steps[:, None]
                others = [*signals[:position], moved.reshape(signal.shape), *signals[position + 1 :]]
                by_test = (-1, *(1,) * len(shape))
                slope = (self.values(others, shape, is_truth) - values) / steps.reshape(by_test)
                slope = tensor.new_tensor(np.nan_to_num(slope, posinf=0, neginf=0))
                result = result + slope * movement[:, group].mean(1).reshape(by_test)
        return result

"""Runs tests through the model's PyTorch form, for gradients or activations.

It only screens: whatever it finds is confirmed on the model's own runtime.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neurofuzz.arrays import HOST, Array, beside, host, laid_out, library, on_host
from neurofuzz.errors import ModelError, brief, is_out_of_device_memory
from neurofuzz.gradients.output_gradients import finite, output_gradients_of
from neurofuzz.gradients.surrogate_gradients import SurrogateGradients
from neurofuzz.gradients.tuned_kernels import TunedKernels, Tuning
from neurofuzz.models.base import Network, NoNetwork, to_array
from neurofuzz.models.pytorch.precision import full_precision
from neurofuzz.models.runner import BatchingMode, agree
from neurofuzz.target.batch_splitter import Activations, joined
from neurofuzz.target.target import Target

MOST_HAZARDS = 32
# A quantiser may round a few elements the other way in another runtime.
_DISAGREEING_SHARE = 0.02
_LEAST_COSINE = 0.98

Tensors = dict[str, Tensor]


class TorchSurrogate:
    """A differentiable PyTorch copy of the model. Raises NoNetwork if it fails, or gives other outputs.

    Its methods take flat rows, (tests, space.size), and return NumPy for NumPy and tensors for tensors.
    """

    def __init__(self, network: Network, target: Target, device: str) -> None:
        self.network, self.device, self._target = network, device, target
        self.failure = ""  # why a batch last had to go to the model's own runtime instead
        self.runner, self.space, self.limits = target.runner, target.space, target.limits
        self._probes = self.space.flatten(self.runner.probes)
        self._read = sorted({name for node in self.limits.signals.values() for name in node.sources})
        try:
            outputs, _ = self.run_piece(partial(TorchSurrogate._watch, layers=(), digest=None), self._probes)
        except ModelError as error:
            raise NoNetwork(f"the model fails in PyTorch ({_cause_of(error)})") from error
        if not self._agrees(outputs):
            raise NoNetwork("our PyTorch reading of the model differs from its own runtime")

    @cached_property
    def hazards(self) -> int:
        """How many divisors, roots and logarithms vary with the input. Raises NoNetwork without gradients."""
        try:
            aim = np.array([self.limits.movable.argmax()])
            _, extras = self._run_fresh(TorchSurrogate._climb, self._probes[-1:], aim, np.zeros(1, int))
        except ModelError as error:
            raise NoNetwork(f"the model has no gradient ({_cause_of(error)})") from error
        return int(np.isfinite(extras["hazards"]).sum())

    @cached_property
    def tuning(self) -> Tuning:
        """The fastest kernels whose outputs and gradients agree with the plain ones on the probes."""
        if self.device != HOST:
            return Tuning.NONE
        sites, seed = np.flatnonzero(self.limits.movable), np.zeros(len(self._probes), int)
        aim = np.resize(sites[:: max(1, len(sites) // len(seed))], len(seed))
        plain = None
        for tuning in (Tuning.INT8_BACKWARD, Tuning.FLOAT32):
            with suppress(ModelError, NoNetwork):
                outputs, tuned = self.run_piece(partial(TorchSurrogate._climb, tuning=tuning), self._probes, aim, seed)
                if not self._agrees(outputs):
                    break
                if not tuned["used_int8"].any():
                    return Tuning.FLOAT32
                plain = plain or self.run_piece(TorchSurrogate._climb, self._probes, aim, seed)[1]
                if _point_alike(tuned["gradient"], plain["gradient"]):
                    return tuning
        return Tuning.NONE

    def _agrees(self, outputs: dict[str, Array]) -> bool:
        is_comparable = self.runner.batching is not BatchingMode.UNREPEATABLE
        return not is_comparable or agree(self.runner.fingerprint, outputs, except_share=_DISAGREEING_SHARE)

    def outputs(self, x: Array) -> Activations:
        return self._or_own_runtime(lambda: self.activations(x, ()), x, {})

    def activations(
        self, x: Array, layers: Sequence[str], digest: Callable[[Array], Array] | None = None
    ) -> Activations:
        """The outputs, and each layer's values, or their `digest`, with the tests on axis 0."""
        return self._in_pieces(partial(TorchSurrogate._watch, layers=layers, digest=digest), x)

    def climb(self, x: Array, aim: np.ndarray, seed: np.ndarray, tuning: Tuning = Tuning.NONE) -> Activations:
        """Return the outputs and, as the extra "gradient", each row's input gradient up to a positive factor.

        A row's `aim` is a site, whose smoothed score is to rise, or `sites + h` for hazard h, whose distance is to
        fall. The extra "hazards" holds those distances, and their gradients are not rescaled.
        """
        blind = {"gradient": (0, x.shape[1]), "hazards": (np.nan, MOST_HAZARDS)}
        method = partial(TorchSurrogate._climb, tuning=tuning)
        outputs, extras = self._or_own_runtime(lambda: self._in_pieces(method, x, aim, seed), x, blind)
        return outputs, extras | {"aim": aim}

    def run_piece(self, method: Callable[..., Activations], *columns: Array) -> Activations:
        if self.runner.batching is BatchingMode.STEADY:
            return self._run_fresh(method, *columns)
        rows = range(len(columns[0]))
        return joined(self._run_fresh(method, *(each[row : row + 1] for each in columns)) for row in rows)

    def _run_fresh(self, method: Callable[..., Activations], *columns: Array) -> Activations:
        # A network on another device is a copy, with state of its own.
        fresh_state = getattr(self.network, "fresh_state", self.runner.model.fresh_state)
        with full_precision(self.device), self.runner.model.files.running(), fresh_state():
            return method(self, *columns)

    def _in_pieces(self, method: Callable[..., Activations], *columns: Array) -> Activations:
        if self.device != HOST:
            return self.run_piece(method, *columns)
        # Fixes this thread's own count, which would otherwise follow that of the threads below.
        torch.get_num_threads()
        return self._target.spread.map(self._target, partial(_on_host, method), *columns)

    def _or_own_runtime(
        self, forward: Callable[[], Activations], x: Array, fills: dict[str, tuple[float, int]]
    ) -> Activations:
        try:
            return forward()
        except (ModelError, NoNetwork) as error:
            if self.device != HOST and is_out_of_device_memory(error):
                raise
            failure = _cause_of(error)
        # If the fault is the model's, its own runtime raises it again.
        extras = {name: np.full((len(x), width), value, np.float32) for name, (value, width) in fills.items()}
        outputs, self.failure = self.runner(self.space.split(host(x))), failure
        return {n: beside(a, x) for n, a in outputs.items()}, {n: beside(a, x) for n, a in extras.items()}

    def _watch(self, x: Array, layers: Sequence[str], digest: Callable[[Array], Array] | None) -> Activations:
        with torch.no_grad(), _blaming_the_model():
            outputs, inner = (_as_given(each, x) for each in self._forward(self._inputs(x), layers))
        return outputs, {name: digest(values) for name, values in inner.items()} if digest else inner

    def _inputs(self, x: Array) -> Tensors:
        arrays = self.space.split(x, copy=not self.runner.model.is_pure)
        return {name: torch.as_tensor(array).to(self.device) for name, array in arrays.items()}

    def _forward(self, inputs: Tensors, layers: Sequence[str] = ()) -> tuple[Tensors, Tensors]:
        tests = len(next(iter(inputs.values())))
        self.runner.calls += tests
        outputs, inner = self.network(inputs, layers)
        return self.runner.arrange(outputs, tests, torch), inner

    def _climb(self, x: Array, aim: np.ndarray, seed: np.ndarray, tuning: Tuning = Tuning.NONE) -> Activations:
        is_pure = self.runner.model.is_pure
        kernels = TunedKernels(tuning, any_layout=is_pure)
        with torch.enable_grad(), _blaming_the_model():
            inputs = self._inputs(x)
            leaves = {n: inputs[n].requires_grad_() for n in self.space.columns if inputs[n].is_floating_point()}
            # Copies, since a model may work on its input in place.
            copies = inputs if is_pure else {name: tensor.clone() for name, tensor in inputs.items()}
            with kernels if tuning else nullcontext(), SurrogateGradients(is_pure) as mode:
                outputs, _ = self._forward(copies)
            given, hazards = _as_given(outputs, x), self._hazard_distances(mode, len(x))
        ends = {name: tensor for name, tensor in (inputs | outputs).items() if tensor.requires_grad}
        if not ends.keys() & outputs.keys():
            raise NoNetwork("no gradient reaches the model's outputs")
        values = _as_given({name: inputs[name] for name in self._read if name in inputs}, x) | given
        upstream = output_gradients_of({n: values[n] for n in self._read if n in values}, self.limits, aim, seed)
        roots = [(tensor, torch.as_tensor(upstream[n]).to(tensor)) for n, tensor in ends.items() if n in upstream]
        if len(rows := np.flatnonzero(aim >= self.limits.sites)) and hazards.requires_grad:
            downhill = torch.zeros_like(hazards)
            downhill[rows, aim[rows] - self.limits.sites] = -1
            roots.append((hazards, downhill))
        with torch.enable_grad(), _blaming_the_model():
            # Given `grad_outputs` instead, PyTorch would spend half a second importing SymPy.
            sums = [(tensor * weights).sum() for tensor, weights in roots]
            slopes = torch.autograd.grad(sums, [*leaves.values()], allow_unused=True) if sums else [None] * len(leaves)
        by_input = {n: slope.reshape(len(x), -1) for n, slope in zip(leaves, slopes, strict=True) if slope is not None}
        parts = [
            beside(by_input[name].float(), x) if name in by_input else library(x).zeros_like(x[:, columns])
            for name, columns in self.space.columns.items()
        ]
        gradient = laid_out(parts[0], np.float32) if len(parts) == 1 else library(x).concatenate(parts, 1)
        extras = {"gradient": finite(gradient), "used_int8": np.full(len(x), kernels.used_int8)}
        return given, extras | _as_given({"hazards": hazards}, x)

    def _hazard_distances(self, mode: SurrogateGradients, tests: int) -> Tensor:
        """(tests, MOST_HAZARDS), NaN past the last hazard."""
        distances = torch.full((tests, MOST_HAZARDS), torch.nan, device=self.device)
        for column, hazard in enumerate(mode.hazards[:MOST_HAZARDS]):
            distance = hazard()
            if tests == 1 or distance.shape[:1] == (tests,):
                distances[:, column] = distance.reshape(tests, -1).nan_to_num(0).amin(1).to(self.device)
        return distances


@contextmanager
def _blaming_the_model() -> Iterator[None]:
    """Mark the code whose failure is the model's. An error elsewhere is our own bug, and must not be hidden."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise ModelError(f"the model raised {brief(error)}") from error


def _point_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether each row of one has nearly the direction of the same row of the other."""
    first, second = first.astype(np.float64), second.astype(np.float64)
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return bool((((first * second).sum(1) > _LEAST_COSINE * lengths) | ~second.any(1)).all())


def _cause_of(error: Exception) -> str:
    return brief(error.__cause__ or error)


def _on_host(method: Callable[..., Activations], target: Target, *columns: Any) -> Activations:
    # The piece is on a thread of its own already.
    if target.runner.model.is_thread_safe and torch.get_num_threads() > 1:
        torch.set_num_threads(1)
    if HOST not in target.surrogates:  # on a worker
        target.surrogates[HOST] = TorchSurrogate(target.runner.model.network(HOST), target, HOST)
    surrogate: TorchSurrogate = target.surrogates[HOST]
    return surrogate.run_piece(method, *columns)


def _as_given(tensors: Tensors, x: Array) -> dict[str, Array]:
    """Copies, since a model may reuse its buffer."""
    return {name: to_array(tensor) if on_host(x) else tensor.detach().clone() for name, tensor in tensors.items()}

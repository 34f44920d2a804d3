"""The interface that every model adapter provides."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from neurofuzz.errors import InputError, ModelError, brief, suggest
from neurofuzz.models.loaded_files import MOST_MODEL_BYTES as MOST_MODEL_BYTES
from neurofuzz.models.loaded_files import LoadedFiles

if TYPE_CHECKING:
    from torch import Tensor

Arrays = dict[str, np.ndarray]
RESAVE_IN_EVALUATION_MODE = "Switch the model to evaluation mode, with eval() in PyTorch, and export it again."
LOAD_IT_IN_PYTHON = (
    'write a Python file that builds the model and loads its weights, and name that: python = "encoder.py:model"'
)


@dataclass(frozen=True)
class Port:
    """An input or output as the model's file declares it, batch axis included. None is any length."""

    shape: tuple[int | None, ...] | None
    dtype: np.dtype
    span: tuple[float, float] | None = None  # the real values that a quantised port can hold


class NoNetwork(Exception):
    """The model has no PyTorch form, so it gives no gradients or activations. The message says why."""


class ModelHang(ModelError):
    """The model made no progress for too long. Trying it on another input would only cost as long again."""


@dataclass(frozen=True)
class Observed:
    """What an adapter has seen of its model during calls."""

    writes_state: bool = False  # a call left something behind, which had to be put back
    mode_doubt: str = ""  # why the model may not have run in evaluation mode
    notes: tuple[str, ...] = ()  # for the user, on how it is called


class Network(Protocol):
    """A model in PyTorch, for gradients and activations."""

    def __call__(
        self, inputs: dict[str, "Tensor"], layers: Sequence[str] = ()
    ) -> tuple[dict[str, "Tensor"], dict[str, "Tensor"]]:
        """The outputs, and the activations of `layers`."""

    def layers(self) -> list[str]:
        """The dense and convolutional layers."""


class Model(ABC):
    """A model under test. To test something that no adapter reads, subclass this, set `kind` and write `run`."""

    kind: str
    inputs: Mapping[str, Port] = {}  # empty where the model declares none
    outputs: Mapping[str, Port] = {}
    traced_shapes: Sequence[tuple[int, ...]] = ()  # of the inputs that it was traced with, where it declares none
    without_batch: Collection[str] = ()  # the inputs that it is given with no batch axis
    files = LoadedFiles()
    fixed_batch: int | None = None
    follows_device = False  # its network computes on the device that it is asked for
    is_dense = False  # known to have no convolution, recurrence or attention
    is_pure = False  # neither it nor its network changes any array in place
    is_thread_safe = False  # and it, and its network, use one thread to a call
    most_probes: int | None = None  # at start-up, if its tests are dear
    has_known_batch_axis = False  # its first axis needs no check that it is one
    reports_failures = False  # among its outputs, with a text for each test
    writes_state = False
    mode_doubt = ""

    @abstractmethod
    def run(self, inputs: Arrays) -> Arrays:
        """Runs the user's own model, exactly as it was given.

        Args:
            inputs: The arrays by input name, each with shape (tests, *input shape).

        Returns:
            The arrays by output name, each with the tests on axis 0.
        """

    def fresh_state(self) -> AbstractContextManager[object]:
        """The scope of one test. Calls inside it share state, and afterwards the model is as it was loaded."""
        return nullcontext()

    def run_fresh(self, calls: Sequence[Arrays]) -> list[Arrays]:
        """Makes these calls in turn, starting from the state that the model was loaded with."""
        with self.files.running(), self.fresh_state():
            return [self.run(inputs) for inputs in calls]

    def observed(self) -> Observed:
        """Return what its calls so far have shown: whether it keeps state, and whether its mode is in doubt."""
        return Observed(self.writes_state, self.mode_doubt)

    def end_probing(self, state_matters: bool) -> None:
        """Called after the start-up probes, with whether state left by one call changed the outputs of another."""
        self.files.complete()

    def method(self, name: str) -> Callable[[], object] | None:
        """The function that the key `reset` means by this name, if the model has one."""
        return None

    def input_names(self) -> list[str]:
        """Name the inputs that a call must be given, in the model's own order."""
        return list(self.inputs)

    def unfixed(self) -> "Model | None":
        """For a fixed batch size, a form that might take any. It is checked before it is used."""
        return None

    def network(self, device: str) -> Network:
        """Return its PyTorch form on this device, for gradients and activations. A black box raises NoNetwork."""
        raise NoNetwork(f"a {self.kind} is a black box")

    def hashes(self) -> dict[str, str]:
        """Return the SHA-256 of each file that it came from, by name. A run uses them to notice a changed model."""
        return self.files.hashes()

    def first_non_finite(self, inputs: Arrays) -> str | None:
        """For a batch of one, where the NaN or infinity in its outputs first appears, as "name (operator)".

        None if the outputs are finite, or if it can't be known.
        """
        copies = self.fixed_batch or 1
        filled = {name: np.repeat(a, copies, 0) if a.shape[:1] == (1,) else a for name, a in inputs.items()}
        try:
            with np.errstate(all="ignore"), self.fresh_state():
                return self._trace_non_finite(filled)
        except Exception:
            # Only a diagnosis: a model that resists being looked into must not cost the user the finding.
            return None

    def _trace_non_finite(self, inputs: Arrays) -> str | None:
        return None


def are_dense(kinds_of_layer: Iterable[str]) -> bool:
    """Whether none of these operators or classes applies its weights to many places or times."""
    return not re.search("Conv|RNN|GRU|LSTM|Attention|Loop|Scan|TimeDistributed", " ".join(kinds_of_layer))


def declared_batch(inputs: Mapping[str, Port]) -> int | None:
    return next((port.shape[0] for port in inputs.values() if port.shape), None)


def saved_in_training_mode(operator: str) -> InputError:
    return InputError(
        f"the model was saved in training mode: its {operator} can't be switched to evaluation mode. "
        f"{RESAVE_IN_EVALUATION_MODE} If it is meant to run so, call it from a Python function, and name that."
    )


def attribute_of(homes: Iterable[Any], dotted_name: str) -> Any:
    """The attribute, such as "lstm.reset", of the first of `homes` that has it; else None."""
    for home in homes:
        with suppress(AttributeError):
            return attrgetter(dotted_name)(home)
    return None


def require_known(outputs: Iterable[str], known: Collection[str], what: str) -> None:
    """Checks the names under the key `outputs`."""
    for name in outputs:
        if name not in known:
            # Exporters wrap a layer's name in long paths.
            holding = [each for each in known if name.lower() in each.lower()]
            hint = (
                f"These hold that name: {', '.join(holding[-8:])}."
                if len(holding) > 1
                else suggest(name, holding or known)
            )
            raise InputError(f"outputs: the model has no {what} '{name}'. {hint}")


def with_exposed(outputs: Mapping[str, Any], calls: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """Adds inner layers to the outputs. `calls` holds what each returned, every time that it ran."""
    joined = dict(outputs)
    for layer, results in calls.items():
        if len(results) != 1:
            raise InputError(f"outputs: '{layer}' runs {len(results)} times in one call. Name a layer that runs once.")
        named = name_outputs(results[0], layer)
        if taken := named.keys() & outputs.keys():
            raise InputError(f"outputs: the model already returns an output named '{min(taken)}'. Remove it here.")
        joined |= named
    return joined


@contextmanager
def reading(path: Path, form: str, remedy: str = "Copy or export it again.") -> Iterator[None]:
    """Turns whatever a framework raises while it loads a file into a message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{path} can't be loaded as {form}; it may be truncated or damaged ({brief(error)}). {remedy}"
        ) from error


def name_outputs(result: Any, prefix: str = "output") -> dict[str, Any]:
    """One array is `output`; a tuple is `output0`, `output1`...; a dict keeps its names. Texts are left out."""
    if isinstance(result, Mapping):
        parts = {str(key) if prefix == "output" else f"{prefix}_{key}": part for key, part in result.items()}
    elif isinstance(result, tuple | list) and any(_holds_arrays(part) for part in result):
        parts = {f"{prefix}{'' if prefix == 'output' else '_'}{i}": part for i, part in enumerate(result)}
    else:
        return {} if result is None or _is_text(result) else {prefix: result}
    named: dict[str, Any] = {}
    for name, part in parts.items():
        named |= name_outputs(part, name)
    return named


def _holds_arrays(part: Any) -> bool:
    if isinstance(part, tuple | list):
        return any(_holds_arrays(inner) for inner in part)
    return isinstance(part, Mapping) or len(getattr(part, "shape", ())) > 0


def _is_text(part: Any) -> bool:
    return any(map(_is_text, part)) if isinstance(part, tuple | list) else isinstance(part, str | bytes)


def to_array(value: Any) -> np.ndarray:
    """A copy, since a model may reuse its buffer."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if "bfloat" in str(value.dtype) else value).numpy()
    return np.array(value)

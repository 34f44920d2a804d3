"""For model.against: runs the model together with other runtimes or exports of it."""

import functools
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from neurofuzz.errors import InputError, brief, located
from neurofuzz.files import sha256
from neurofuzz.limits import parser, units
from neurofuzz.models import backends, loading
from neurofuzz.models.base import Arrays, Model, Network, NoNetwork, Observed
from neurofuzz.models.onnx.model import OnnxModel
from neurofuzz.processes.supervisor import WorkerFailure
from neurofuzz.target.schema import ComparisonSpec, TargetSpec
from neurofuzz.target.wrappers import hosted_runtime
from neurofuzz.target.wrappers.wiring import wired

_COMPILING_SECONDS = 600


class ComparedModel(Model):
    """Returns the model's own outputs, and those of each comparison back end as `backend.output`."""

    def __init__(self, own: Model, rivals: Mapping[str, "ComparisonBackend"]) -> None:
        self.own, self.rivals = own, rivals
        self.kind = f"{own.kind} with rivals"
        self.inputs, self.files, self.fixed_batch = own.inputs, own.files, own.fixed_batch
        self.without_batch = own.without_batch

    def run(self, inputs: Arrays) -> Arrays:
        # A copy, since a model may overwrite its inputs.
        own = self.own.run({name: array.copy() for name, array in inputs.items()})
        outputs = dict(own)
        for name, rival in self.rivals.items():
            try:
                found = rival.beside(own, inputs)
            except Exception as error:
                raise RuntimeError(f"{name} failed: {cause_of(error)}") from error
            outputs |= {f"{name}.{output}": _shaped_like(own[output], array) for output, array in found.items()}
        return outputs

    def fresh_state(self) -> AbstractContextManager[object]:
        return self.own.fresh_state()

    def observed(self) -> Observed:
        return self.own.observed()

    def end_probing(self, state_matters: bool) -> None:
        self.own.end_probing(state_matters)

    def network(self, device: str) -> Network:
        raise NoNetwork("runtimes are compared as black boxes")

    def hashes(self) -> dict[str, str]:
        theirs = {f"{name}: {key}": each for name, rival in self.rivals.items() for key, each in rival.hashes.items()}
        return self.own.hashes() | theirs

    def first_non_finite(self, inputs: Arrays) -> str | None:
        return self.own.first_non_finite(inputs)


class ComparisonBackend:
    """Another runtime or export, whose outputs are compared with the model's."""

    def __init__(self, spec: ComparisonSpec, target: TargetSpec, folder: Path) -> None:
        if spec.path is None and (spec.runtime is None or target.model.path is None):
            raise InputError("give a 'path', a 'runtime' for the target's own ONNX file, or both.")
        path = folder / Path(spec.path or target.model.path or "").expanduser()
        model = loading.from_file(path, outputs=() if spec.path else target.model.outputs or ())
        self.hashes = model.hashes()
        if spec.runtime:
            if not isinstance(model, OnnxModel):
                raise InputError(f"{spec.runtime} runs ONNX files, and {path.name} is none. Export it first.")
            model = on_runtime = _OnRuntime(model, backends.file_of(spec.runtime, folder), target)
            self.hashes |= on_runtime.hashes()
        given = [name for name, each in target.inputs.items() if each.to_model]
        # The key names a method of the target's own model.
        stateless = target.model_copy(update={"model": target.model.model_copy(update={"reset": None})})
        self._model = wired(_Renamed(model, given), stateless)

    def beside(self, own: Arrays, inputs: Arrays) -> Arrays:
        """Runs it, and returns its outputs under the names of the model's own."""
        found = self._model.run_fresh([inputs])[0]
        return {name: found[theirs] for name, theirs in _paired(list(own), list(found), "outputs").items()}


class _Renamed(Model):
    """An export whose inputs may have other names, or half precision."""

    def __init__(self, inner: Model, names: Sequence[str]) -> None:
        self.inner, self.kind = inner, inner.kind
        self._theirs = _paired(names, inner.input_names() or names, "inputs")

    def fresh_state(self) -> AbstractContextManager[object]:
        return self.inner.fresh_state()

    def run(self, inputs: Arrays) -> Arrays:
        given = {self._theirs[name]: array for name, array in inputs.items()}
        floats = {name: port.dtype for name, port in self.inner.inputs.items() if port.dtype.kind == "f"}
        return self.inner.run({name: array.astype(floats.get(name, array.dtype)) for name, array in given.items()})


class _OnRuntime(Model):
    """An ONNX model that another inference runtime runs, in a worker process."""

    def __init__(self, model: OnnxModel, file: Path, target: TargetSpec) -> None:
        self.kind, self.inputs, self.outputs, self._file = model.kind, model.inputs, model.outputs, file
        with located("model.timeout"):
            self._seconds = parser.quantity(target.model.timeout, units.DURATION)
        self._worker = hosted_runtime.start(file, target.model.memory_mb)
        self._version = hosted_runtime.traits_of(self._worker).version
        self._load = functools.partial(self._worker.call, "load", model.proto().SerializeToString())
        self._is_loaded = False

    def run(self, inputs: Arrays) -> Arrays:
        if not self._is_loaded:
            self._load(seconds=_COMPILING_SECONDS)
        # After a failure the worker may be a new one.
        self._is_loaded = False
        found = self._worker.call("run", {name: inputs[name] for name in self.inputs}, seconds=self._seconds)
        self._is_loaded = True
        return dict(zip(self.outputs, found, strict=True))

    def hashes(self) -> dict[str, str]:
        is_own = self._file not in backends.BUILT_IN.values()
        return {"version": self._version} | ({self._file.name: sha256(self._file)} if is_own else {})


def with_comparisons(own: Model, spec: TargetSpec, folder: Path) -> Model:
    rivals = {}
    for name, rival in spec.model.against.items():
        with located(f"model.against.{name}"):
            rivals[name] = ComparisonBackend(rival, spec, folder)
    return ComparedModel(own, rivals)


def same_shape(own: np.ndarray, found: np.ndarray) -> bool:
    """Whether two shapes differ only in axes of length one, which some runtimes add or drop."""
    return own.squeeze().shape == found.squeeze().shape


def _shaped_like(own: np.ndarray, found: np.ndarray) -> np.ndarray:
    """No value of an output with the wrong shape can be trusted."""
    return found.reshape(own.shape) if same_shape(own, found) else np.full(own.shape, np.nan, np.float32)


def _paired(ours: Sequence[str], theirs: Sequence[str], what: str) -> dict[str, str]:
    """Pairs two lists of names. Only a single name is paired with another spelling, since converters reorder."""
    if set(ours) <= set(theirs):
        return {name: name for name in ours}
    lone, other = ([name for name in names if name not in rest] for names, rest in ((ours, theirs), (theirs, ours)))
    if len(lone) != 1 or len(other) != 1:
        raise InputError(f"its {what} are {', '.join(theirs)}, not {', '.join(ours)}. Export it with the same names.")
    return {name: other[0] if name in lone else name for name in ours}


def cause_of(error: Exception) -> str:
    return hosted_runtime.error_of(error)[:400] if isinstance(error, WorkerFailure) else brief(error)

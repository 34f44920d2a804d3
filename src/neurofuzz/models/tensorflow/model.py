"""TensorFlow functions: a SavedModel's signature, a frozen graph, or a live tf.function."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

from neurofuzz.errors import InputError
from neurofuzz.models.base import (
    LOAD_IT_IN_PYTHON,
    Arrays,
    Model,
    Network,
    Observed,
    attribute_of,
    declared_batch,
    name_outputs,
    reading,
    require_known,
    saved_in_training_mode,
)
from neurofuzz.models.extras import import_extra, quietly, tensorflow
from neurofuzz.models.loaded_files import LoadedFiles
from neurofuzz.models.operations import blame, find_layers
from neurofuzz.models.python.function import required_arguments
from neurofuzz.models.tensorflow.function import ROUNDING, CompiledFunction, Values, nodes_of, port_of
from neurofuzz.models.tensorflow.graph import LAYERS, FlatGraph, flatten

_SERVING = "serving_default"
_VARIABLES = {"Variable", "VariableV2", "VarHandleOp"}
_SOURCES = {"Const", "Placeholder", "PlaceholderWithDefault"}
_BATCH_NORM = re.compile("(?i)batch_?norm")


class _GraphModel(Model):
    """The base of the TensorFlow adapters. `_ends` gives each output's tensor in `_graph`."""

    _graph: FlatGraph
    _ends: dict[str, str]

    @cached_property
    def _compiled(self) -> CompiledFunction:
        return CompiledFunction(self._compute, self._differentiable)

    def run(self, inputs: Arrays) -> Arrays:
        return self._compiled.forward(inputs)[0]

    def compute(self, inputs: Values) -> Values:
        """The outputs, as tensors."""
        return self._compute(inputs, ())[0]

    def fresh_state(self) -> AbstractContextManager[object]:
        return self._compiled.fresh_state()

    def observed(self) -> Observed:
        return Observed(self._compiled.writes_state)

    def network(self, device: str) -> Network:
        from neurofuzz.models.tensorflow.network import TensorFlowNetwork

        return TensorFlowNetwork(
            self._compiled, lambda: find_layers(self._graph.operations, self.input_names(), LAYERS)
        )

    def _compute(self, inputs: Values, layers: tuple[str, ...]) -> tuple[Values, Values]:
        values = self._graph.compute(inputs, [*self._ends.values(), *layers])
        return {name: values[end] for name, end in self._ends.items()}, {name: values[name] for name in layers}

    def _differentiable(self, inputs: Values, layers: tuple[str, ...]) -> tuple[Values, Values]:
        return self._compute(inputs, layers)

    def _trace_non_finite(self, inputs: Arrays) -> str | None:
        written = [name for name in self._graph.inner() if self._graph.tensors[name].dtype.is_floating]
        _, values = self._compiled.forward(inputs, written)
        return blame(self._graph.operations, inputs, values, self._ends.values())


class FrozenModel(_GraphModel):
    """The adapter for a frozen graph (.pb)."""

    kind = "frozen TensorFlow graph"

    def __init__(self, path: Path, outputs: Sequence[str] = ()) -> None:
        self.files = LoadedFiles()
        content = self.files.read(path)
        tf = tensorflow()
        with reading(path, "a frozen TensorFlow graph"), quietly():
            graph_def = tf.compat.v1.GraphDef.FromString(content)
            if any(node.op in _VARIABLES for node in graph_def.node):
                raise InputError(f"{path} is not frozen: its weights lie elsewhere. Freeze it, or {LOAD_IT_IN_PYTHON}")
            nodes = [name.partition(":")[0] for name in outputs] or _last_nodes(graph_def)
            require_known(nodes, [node.name for node in graph_def.node], "node")
            graph_def = tf.compat.v1.graph_util.extract_sub_graph(graph_def, nodes)
            _refuse_training_mode(graph_def)
            feeds = {node.name: node.name for node in graph_def.node if node.op == "Placeholder"}
            if not feeds:
                raise InputError(f"{path} has no placeholder that its outputs read. Check the file, and 'outputs'.")
            self._graph = FlatGraph(graph_def, feeds, {})
        full = {name: name if ":" in name else f"{name}:0" for name in outputs or nodes}
        require_known([full[name] for name in outputs], self._graph.name_of, "tensor")
        self._ends = {name: self._graph.name_of[full[name]] for name in full if full[name] in self._graph.name_of}
        self.inputs = {name: port_of(self._graph.tensors[name]) for name in feeds}
        self.outputs = {name: port_of(self._graph.tensors[end]) for name, end in self._ends.items()}
        self.fixed_batch = declared_batch(self.inputs)


class FunctionGraphModel(_GraphModel):
    """The adapter for a tf.function. Its graph is flattened only when a value inside it is wanted."""

    kind = "TensorFlow function"

    def __init__(
        self, call: Callable[[Values], Any], specs: Values, names: Sequence[str], exposed: Sequence[str]
    ) -> None:
        self._call, self._specs, self._names, self._exposed = call, specs, list(names), exposed
        self.inputs = {name: port_of(spec) for name, spec in specs.items()}
        self.fixed_batch = declared_batch(self.inputs)
        if specs:
            _refuse_training_mode(self._traced.graph.as_graph_def())
            outputs = self._traced.structured_outputs
            inner = {name: self._graph.tensors[self._ends[name]] for name in exposed}
            self.outputs = {name: port_of(tensor) for name, tensor in sorted(outputs.items()) + list(inner.items())}

    def input_names(self) -> list[str]:
        return list(self._specs) or self._names

    def run(self, inputs: Arrays) -> Arrays:
        if not self._specs:
            self._specs = {n: tensorflow().TensorSpec([None, *a.shape[1:]], a.dtype) for n, a in inputs.items()}
        return super().run(inputs)

    def hashes(self) -> dict[str, str]:
        """Variables too, since the code may load them from anywhere."""
        digest = hashlib.sha256()
        for variable in self._traced.variables if self._specs else ():
            digest.update(variable.numpy().tobytes())
        return super().hashes() | {"parameters": digest.hexdigest()}

    @cached_property
    def _traced(self) -> Any:
        def positional(*tensors: Any) -> Values:
            return name_outputs(self._call(dict(zip(self._specs, tensors, strict=True))))

        with tensorflow().init_scope():
            return tensorflow().function(positional).get_concrete_function(*self._specs.values())

    @cached_property
    def _flat(self) -> tuple[FlatGraph, dict[str, str]]:
        # It may first be wanted in the middle of a trace, which it must outlive.
        with tensorflow().init_scope():
            graph, results = flatten(self._traced, list(self._specs))
        # TensorFlow flattens a dict in the order of its keys.
        ends = dict(zip(sorted(self._traced.structured_outputs), results, strict=True))
        require_known(self._exposed, [*ends, *graph.inner()], "tensor")
        return graph, {name: name for name in self._exposed} | ends

    @property
    def _graph(self) -> FlatGraph:  # type: ignore[override]
        return self._flat[0]

    @property
    def _ends(self) -> dict[str, str]:  # type: ignore[override]
        return self._flat[1]

    def _compute(self, inputs: Values, layers: tuple[str, ...]) -> tuple[Values, Values]:
        if layers or self._exposed:
            return super()._compute(inputs, layers)
        return name_outputs(self._call(inputs)), {}

    def _differentiable(self, inputs: Values, layers: tuple[str, ...]) -> tuple[Values, Values]:
        """Only in the flat graph can rounding be given a gradient."""
        rounds = any(node.op in ROUNDING for node in nodes_of(self._traced.graph.as_graph_def()))
        return super()._compute(inputs, layers) if rounds else self._compute(inputs, layers)


class SavedModel(FunctionGraphModel):
    """The adapter for a SavedModel's serving signature."""

    kind = "TensorFlow SavedModel"

    def __init__(self, folder: Path, exposed: Sequence[str] = ()) -> None:
        if not (folder / "saved_model.pb").is_file():
            raise InputError(f"{folder} is a folder with no saved_model.pb. Name a SavedModel, or a model's file.")
        parts = (file for part in ("variables", "assets") for file in sorted((folder / part).rglob("*")))
        self.files, paths = LoadedFiles(), [folder / "saved_model.pb", *filter(Path.is_file, parts)]
        # It registers the optimiser that Keras 2 saved with its models.
        import_extra("tf_keras", "tensorflow")
        with self.files.loading(paths), reading(folder, "a SavedModel"), quietly():
            self._loaded = tensorflow().saved_model.load(str(folder))  # owns the variables
            signature = _signature(self._loaded.signatures, folder)
            specs = _argument_specs(signature)
            super().__init__(lambda inputs: signature(**inputs), specs, (), exposed)

    def method(self, name: str) -> Callable[[], object] | None:
        found = attribute_of([self._loaded], name)
        return found if callable(found) else None


def from_function(function: Any, files: LoadedFiles | None, exposed: Sequence[str]) -> Model:
    """A tf.function, or a concrete function."""
    if hasattr(function, "structured_input_signature"):
        specs = _argument_specs(function)
    else:
        specs = _argument_specs(function.get_concrete_function()) if function.input_signature else {}
    names = list(specs) or required_arguments(function)
    model = FunctionGraphModel(lambda inputs: function(**inputs), specs, names, exposed)
    model.files = files or LoadedFiles()
    return model


def _refuse_training_mode(graph_def: Any) -> None:
    """Layer and instance normalisation use the same fused operator, so its name must say what it is."""
    for node in (node for node in nodes_of(graph_def) if _BATCH_NORM.search(node.name.rpartition("/")[0])):
        is_fused = node.op.startswith("FusedBatchNorm") and (
            "is_training" not in node.attr or node.attr["is_training"].b
        )
        if is_fused or node.op.startswith("Assign") or "/moments/" in node.name:
            raise saved_in_training_mode("batch normalisation")


def _argument_specs(concrete: Any) -> Values:
    parameters = concrete.function_type.parameters
    specs = {name: parameter.type_constraint for name, parameter in parameters.items()}
    return {name: spec for name, spec in specs.items() if isinstance(spec, tensorflow().TensorSpec)}


def _signature(signatures: Mapping[str, Any], folder: Path) -> Any:
    if _SERVING not in signatures and len(signatures) != 1:
        found = ", ".join(signatures) or "none"
        raise InputError(
            f"{folder} has no signature '{_SERVING}' (it has: {found}). Load it in a Python file, "
            'and name the function to test: python = "encoder.py:model"'
        )
    return signatures[_SERVING if _SERVING in signatures else next(iter(signatures))]


def _last_nodes(graph_def: Any) -> list[str]:
    read = {name.partition(":")[0] for node in graph_def.node for name in node.input if not name.startswith("^")}
    return [node.name for node in graph_def.node if node.name not in read and node.op not in (*_SOURCES, "NoOp")]

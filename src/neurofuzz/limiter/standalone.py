"""A limiter by itself: its ONNX graph, a target that states its limits, and a function of arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.graph import editing
from neurofuzz.graph.builder import declare, serialise, type_of
from neurofuzz.limiter.attaching import with_limiter_inputs
from neurofuzz.limiter.builder import OPSET, RowBuilder
from neurofuzz.limiter.circuit import LimiterGraph, Tap
from neurofuzz.limiter.wrapper import NEXT_STATE, RAW, STATE, Limiter
from neurofuzz.models.base import Arrays
from neurofuzz.models.runner import count, join, take
from neurofuzz.target.schema import InputSpec, ModelSpec, TargetSpec
from neurofuzz.target.search_spec import SearchSpec
from neurofuzz.target.target import Target

_LAYOUTS: dict[int, Any] = {1: "T", 2: "TC", 3: "THW", 4: "THWC"}
# How far past the model's usual outputs a search of the limiter goes. Its proof covers every float.
_SEARCHED = 8
_ELEMENTS_AT_ONCE = 2**16


def graph_of(circuit: LimiterGraph) -> bytes:
    """It takes raw_NAME and gives NAME for each output that signals read, with the batch on axis 0."""
    stimulus, graph = circuit.stimulus, RowBuilder("limiter/", OPSET)
    taps = {name: Tap(RAW + name, circuit.shape_of(name), is_plain=True) for name in stimulus.shapes}
    taps |= {name: Tap(name, stimulus.inputs[name].shape[1:], is_plain=True) for name in circuit.inputs}
    dtypes = stimulus.dtypes | {name: stimulus.inputs[name].dtype for name in circuit.inputs}
    if circuit.memory:
        taps[STATE], dtypes[STATE] = Tap(STATE, (circuit.memory.size,), is_plain=True), stimulus.dtype
    types = {name: type_of(dtypes[name], ["batch", *tap.shape]) for name, tap in taps.items()}
    limited = circuit.write(graph, taps)
    model = graph.model({tap.name: types[name] for name, tap in taps.items()}, [])
    editing.add_outputs(model, {name: wire.name for name, wire in limited.items()})
    for value in model.graph.outputs:
        declare(value, types[STATE if value.name == NEXT_STATE else str(value.name)])
    return serialise(model)


def spec_of(circuit: LimiterGraph, target: Target) -> TargetSpec:
    """The target's limits on the limiter alone, whose raw inputs may be any floats."""
    spec, inputs = with_limiter_inputs(circuit, target).spec, dict[str, InputSpec]()
    for name in circuit.stimulus.shapes:
        usual = target.runner.fingerprint[name]
        if circuit.is_per_frame and usual.ndim - 1 not in _LAYOUTS:
            raise InputError(f"model: one frame of '{name}' has over three axes. Flatten it.")
        layout = _LAYOUTS[usual.ndim - 1] if circuit.is_per_frame else None
        inputs[RAW + name] = InputSpec(shape=list(usual.shape[1:]), layout=layout, **_any_value(usual))
    read = {name for node in target.limits.signals.values() for name in node.sources}
    for name in (name for name in spec.inputs if name in read or (name == STATE and circuit.memory)):
        inputs[name] = spec.inputs[name].model_copy(
            update={"batch_axis": 0, "to_model": name in (*circuit.inputs, STATE)}
        )
    model = ModelSpec(per_frame=circuit.is_per_frame, state={STATE: NEXT_STATE} if circuit.memory else {})
    return spec.model_copy(update={"model": model, "inputs": inputs, "search": SearchSpec()})


def _any_value(usual: np.ndarray) -> dict[str, Any]:
    if usual.dtype.kind != "f":
        info = np.iinfo(np.uint8 if usual.dtype == bool else usual.dtype)
        return {"range": [info.min, 1 if usual.dtype == bool else info.max]}
    most = min(
        _SEARCHED * float(abs(usual[np.isfinite(usual)]).max(initial=0) or 1), float(np.finfo(usual.dtype).max) / 2
    )
    return {"range": [-float(f"{most:.1e}"), float(f"{most:.1e}")], "non_finite": True}


def as_function(circuit: LimiterGraph) -> Callable[[Arrays], Arrays]:
    """From a batch's inputs and outputs, by name, to the same with the outputs limited. Each test is a sequence."""
    limiter, stimulus = Limiter(graph_of(circuit)), circuit.stimulus

    def in_parts(batch: Arrays) -> Arrays:
        rows, most = np.arange(count(batch)), max(1, _ELEMENTS_AT_ONCE // stimulus.size)
        return join([run(take(batch, rows[start : start + most].tolist())) for start in rows[::most]])

    def run(batch: Arrays) -> Arrays:
        limiter.reset()
        if circuit.is_per_frame:
            frames = batch[min(stimulus.shapes)].shape[1]
            steps = [limiter(**batch | {name: batch[name][:, at] for name in stimulus.shapes}) for at in range(frames)]
            limited = {name: np.stack([step[name] for step in steps], 1) for name in stimulus.shapes}
        else:
            limited = limiter(**batch)
        others = (name for name in stimulus.limits.outputs if name in batch and name not in limited)
        return batch | limited | {name: np.nan_to_num(batch[name], posinf=0, neginf=0) for name in others}

    return in_parts


def function_or_nothing(target: Target) -> Callable[[Arrays], Arrays]:
    """`as_function` or, if the limits can't be enforced, a function that changes nothing."""
    try:
        return as_function(LimiterGraph(target))
    except InputError:
        return lambda arrays: arrays

"""A target's limiter: behind its model in one ONNX graph, or by itself for arrays."""

from collections.abc import Callable

import numpy as np
import onnx
import onnx_ir as ir

from neurofuzz.errors import InputError
from neurofuzz.graph import editing
from neurofuzz.graph.builder import serialise, type_of
from neurofuzz.graph.reader import opset_of
from neurofuzz.graph.session import open_session
from neurofuzz.limiter.builder import OPSET, RowBuilder
from neurofuzz.limiter.circuit import LimiterGraph, Tap
from neurofuzz.limiter.frames import single_frame
from neurofuzz.limiter.stimulus import Stimulus
from neurofuzz.models.base import Arrays
from neurofuzz.target.target import Target

_SAMPLES = 32


def circuit_of(target: Target) -> LimiterGraph:
    """Raises InputError, naming every limit that can't be enforced."""
    space, spec = target.space, target.spec
    if not any(node.sources.intersection(target.limits.outputs) for node in target.limits.measured.values()):
        raise InputError("signals: none reads an output, so there is no stimulus to limit. Add one that has 'from'.")
    rows = [space.low[None], space.high[None], space.uniform(_SAMPLES - 2, np.random.default_rng(0)).x]
    inputs = space.split(np.concatenate(rows))
    for each in space.searched:
        if each.non_finite:
            inputs[each.name][-1] = np.nan
    limits, examples = target.limits, {name: target.runner.fingerprint[name][:1] for name in target.limits.outputs}
    if spec.model.per_frame:
        limits, examples = single_frame(target, examples)
    withheld = {name: space.inputs[name].value for name, each in spec.inputs.items() if not each.to_model}
    constants = {name: inputs[name][0] for name, value in withheld.items() if value is not None}
    return LimiterGraph(Stimulus(limits, examples, inputs), constants, withheld.keys() - constants.keys())


def attach(circuit: LimiterGraph, target: Target, proto: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of the model with the limiter behind it, under the same names."""
    model, layouts = editing.upgraded(proto, OPSET), target.runner.layouts or {}
    graph, values = RowBuilder(editing.unused_prefix(model, "limiter"), opset_of(model)), editing.values_of(model)
    taps = {name: Tap(name, tuple(each.shape), each.batch_axis) for name, each in target.spec.inputs.items()}
    for name, example in circuit.stimulus.examples.items():
        is_flat = len(values[name].shape or ()) == example.ndim == 2 and layouts[name].axis == 0
        taps[name] = Tap(name, example.shape[1:], layouts[name].axis or 0, is_flat)
    limited = {name: wire.name for name, wire in circuit.write(graph, taps).items()}
    if passed_through := [name for name in limited if values[name].producer() is None]:
        raise InputError(f"model: its output '{passed_through[0]}' is an input or a constant. Export it without.")
    graph.append_to(model)
    editing.replace_outputs(model, limited, f"{graph.prefix}raw/")
    # The limiter is made for the target's shapes, so the file must refuse others.
    editing.fix_input_shapes(model, _input_shapes(target))
    return ir.serde.serialize_model(model)


def alone(circuit: LimiterGraph) -> Callable[[Arrays], Arrays]:
    """A function from a batch's inputs and outputs, by name, to the same with the outputs limited."""
    arrays = circuit.stimulus.inputs | circuit.stimulus.examples
    taps = {name: Tap(f"raw/{name}", array.shape[1:], is_flat=array.ndim == 2) for name, array in arrays.items()}
    graph = RowBuilder("limiter/", OPSET)
    limited = circuit.write(graph, taps)
    read = {name for node in graph.nodes for name in node.inputs}
    given = [name for name, tap in taps.items() if tap.name in read]
    inputs = {taps[name].name: type_of(arrays[name].dtype) for name in given}
    session = open_session(serialise(graph.model(inputs, [wire.name for wire in limited.values()])))

    def run(batch: Arrays) -> Arrays:
        # A limiter of single frames takes a sequence as so many more tests.
        feeds = {taps[name].name: batch[name].reshape(-1, *taps[name].shape) for name in given}
        results = zip(limited, session.run(None, feeds), strict=True)
        return batch | {name: result.reshape(batch[name].shape) for name, result in results}

    return run


def alone_or_nothing(target: Target) -> Callable[[Arrays], Arrays]:
    """`alone` or, if the limits can't be enforced, a function that changes nothing."""
    try:
        return alone(circuit_of(target))
    except InputError:
        return lambda arrays: arrays


def _input_shapes(target: Target) -> dict[str, list[int | None]]:
    """The shape of each input in one call of the model, with None for the batch."""
    shapes = {}
    for name, spec in target.spec.inputs.items():
        time = (spec.layout or "").find("T") if target.spec.model.per_frame else -1
        shape: list[int | None] = [length for axis, length in enumerate(spec.shape) if axis != time]
        if spec.batch_axis is not False:
            shape.insert(spec.batch_axis, None)
        shapes[name] = shape
    return shapes

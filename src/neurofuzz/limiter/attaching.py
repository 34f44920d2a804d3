"""Puts a limiter behind a model, in one ONNX graph."""

from dataclasses import dataclass, replace

import numpy as np
import onnx
import onnx_ir as ir

from neurofuzz.errors import InputError
from neurofuzz.graph import editing
from neurofuzz.graph.builder import declare, type_of
from neurofuzz.graph.reader import opset_of
from neurofuzz.limiter.builder import OPSET, RowBuilder, Wire
from neurofuzz.limiter.circuit import LimiterGraph, Tap
from neurofuzz.limiter.wrapper import NEXT_STATE, STATE
from neurofuzz.target.schema import InputSpec
from neurofuzz.target.target import Target

_RESHAPES = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")


@dataclass(frozen=True)
class Attached:
    """A model with its limiter."""

    model: onnx.ModelProto
    downstream: list[str]  # the other outputs that are computed from the limited stimulus


def with_limiter_inputs(circuit: LimiterGraph, target: Target) -> Target:
    """The target, with the keys that the limited model needs: it is given what the limits read, and its state."""
    spec, axis = target.spec, {"batch_axis": False} if _is_unbatched(target) else {}
    inputs = spec.inputs | {x: spec.inputs[x].model_copy(update={"to_model": True} | axis) for x in circuit.new_inputs}
    model = spec.model
    if circuit.memory:
        if STATE in inputs:
            raise InputError(f"inputs.{STATE}: the model has a limiter with a memory already. Limit the original.")
        inputs[STATE] = InputSpec.model_validate({"shape": [circuit.memory.size], "value": 0} | axis)
        model = model.model_copy(update={"state": model.state | {STATE: NEXT_STATE}})
    return replace(target, spec=spec.model_copy(update={"inputs": inputs, "model": model}))


def attach(circuit: LimiterGraph, target: Target, proto: onnx.ModelProto) -> Attached:
    """A copy of the model with the limiter behind it, under the same names."""
    model, layouts, stimulus = editing.upgraded(proto, OPSET), target.runner.layouts or {}, circuit.stimulus
    graph, values = RowBuilder(editing.unused_prefix(model, "limiter"), opset_of(model)), editing.values_of(model)
    spec = with_limiter_inputs(circuit, target).spec
    shapes = {name: _per_call(each, spec.model.per_frame) for name, each in spec.inputs.items() if each.to_model}
    for name in [*circuit.new_inputs, *[STATE] * bool(circuit.memory)]:
        if name in values:
            raise InputError(f"inputs.{name}: the model has a value of this name. Give the input another.")
        dtype = stimulus.dtype if name == STATE else target.space.inputs[name].dtype
        model.graph.inputs.append(declare(ir.Value(name=name), type_of(dtype, [x or "batch" for x in shapes[name]])))
    taps = {name: Tap(name, tuple(each.shape), each.batch_axis) for name, each in spec.inputs.items()}
    for name in stimulus.shapes:
        shape, axis = circuit.shape_of(name), layouts[name].axis
        taps[name] = Tap(name, shape, axis or 0, axis == 0 and len(values[name].shape or ()) == len(shape) + 1)
    limited = {name: wire.name for name, wire in circuit.write(graph, taps).items()}
    next_state = limited.pop(NEXT_STATE, None)
    others = [
        name for name in target.limits.outputs if name not in limited and stimulus.examples[name].dtype.kind == "f"
    ]
    if passed_through := [name for name in (*limited, *others) if values[name].producer() is None]:
        raise InputError(f"model: its output '{passed_through[0]}' is an input or a constant. Export it without.")
    stand_ins = {old: new for name in limited for old, new in _stand_ins(graph, values[name], limited[name]).items()}
    finite = {name: _finite(graph, name, stimulus.examples[name].dtype) for name in others}
    graph.append_to(model)
    editing.redirect_readers(model, stand_ins, sparing=list(stand_ins.values()))
    downstream = editing.computed_from(model, list(limited.values()))
    editing.replace_outputs(model, limited | finite, f"{graph.prefix}raw/")
    if next_state:
        state_type = type_of(stimulus.dtype, [each or "batch" for each in shapes[STATE]])
        editing.add_outputs(model, {NEXT_STATE: next_state}, {NEXT_STATE: state_type})
    # The limiter is made for the target's shapes, so the file must refuse others.
    editing.fix_input_shapes(model, shapes)
    editing.remove_unused(model)
    return Attached(ir.serde.serialize_model(model), [name for name in others if finite[name] in downstream])


def _stand_ins(graph: RowBuilder, output: ir.Value, limited: str) -> dict[str, str]:
    """The limited form of an output, and of each value that it is only a reshaping of."""
    found, value = {str(output.name): limited}, output
    while (node := value.producer()) and node.op_type in _RESHAPES and not node.domain and node.inputs[0]:
        value = node.inputs[0]
        found[str(value.name)] = graph.op("Reshape", limited, graph.op("Shape", value.name))
    return found


def _finite(graph: RowBuilder, name: str, dtype: np.dtype) -> str:
    """An output that no signal reads, with zero for NaN and infinity."""
    raw = Wire(name, 1)
    is_finite = graph.node("Less", graph.node("Abs", raw), np.array(np.inf, dtype))
    return graph.node("Where", graph.negated(is_finite), np.zeros((), dtype), raw).name


def _is_unbatched(target: Target) -> bool:
    return all(each.batch_axis is False for each in target.spec.inputs.values() if each.to_model)


def _per_call(spec: InputSpec, is_per_frame: bool) -> list[int | None]:
    """The shape of an input in one call of the model, with None for the batch."""
    time = (spec.layout or "").find("T") if is_per_frame else -1
    shape: list[int | None] = [length for axis, length in enumerate(spec.shape) if axis != time]
    if spec.batch_axis is not False:
        shape.insert(spec.batch_axis, None)
    return shape

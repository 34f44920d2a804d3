"""Decides which inputs of a model have no batch axis."""

from collections.abc import Collection

from neurofuzz.models.base import Model
from neurofuzz.target.schema import InputSpec, TargetSpec


def with_batch_axes(spec: TargetSpec, model: Model) -> TargetSpec:
    """`spec`, with `batch_axis = false` on each input whose `shape` is the whole shape that the model declares."""
    shapes = {name: _per_call(each, spec) for name, each in spec.inputs.items() if each.to_model}
    declared = {name: port.shape for name, port in model.inputs.items()}
    if list(model.traced_shapes) == list(shapes.values()):
        declared = dict(shapes)
    # [1, 49, 49] is more often a batch axis written by mistake, and indices in signals would then mean other axes.
    may_be_batch = all(port.shape is None or port.shape[:1] in ((1,), (None,)) for port in model.outputs.values())
    whole = [
        name
        for name, shape in shapes.items()
        if (own := declared.get(name)) is not None
        and len(own) == len(shape)
        and not (shape[:1] == (1,) and len(shape) > 1 and may_be_batch)
        and "batch_axis" not in spec.inputs[name].model_fields_set
    ]
    return without_batch_axes(spec, whole)


def without_batch_axes(spec: TargetSpec, names: Collection[str]) -> TargetSpec:
    changed = {name: spec.inputs[name].model_copy(update={"batch_axis": False}) for name in names}
    return spec.model_copy(update={"inputs": spec.inputs | changed}) if changed else spec


def _per_call(each: InputSpec, spec: TargetSpec) -> tuple[int, ...]:
    """The input's shape as the model gets it, which for a `per_frame` model is without time."""
    time = each.layout.find("T") if each.layout and spec.model.per_frame else -1
    return tuple(length for axis, length in enumerate(each.shape) if axis != time)

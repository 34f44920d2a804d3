"""The [model] table of a target, turned into an adapter."""

from pathlib import Path
from typing import Any

from neurofuzz.errors import InputError, located
from neurofuzz.files import user_path
from neurofuzz.models import loading
from neurofuzz.models.base import Model
from neurofuzz.target.schema import TargetSpec
from neurofuzz.target.wrappers.batch_axes import with_batch_axes
from neurofuzz.target.wrappers.implant_encoder import ImplantEncoder
from neurofuzz.target.wrappers.isolation import IsolatedModel
from neurofuzz.target.wrappers.wiring import wired


def open_model(spec: TargetSpec, folder: Path, live: Any = None) -> Model:
    if not spec.model.isolate:
        if (idle := spec.model.model_fields_set & {"timeout", "memory_mb"}) and not spec.model.against:
            raise InputError(f"model.{min(idle)}: only an isolated model has this limit. Add isolate = true.")
        return open_here(spec, folder, live)
    if live is not None:
        raise InputError("model.isolate: a worker loads its model from files. Name one with 'path' or 'python'.")
    return IsolatedModel(spec, folder)


def open_here(spec: TargetSpec, folder: Path, live: Any = None) -> Model:
    """Opens the model in this process, even if the target asks for isolation."""
    adapter = _adapter(spec, folder, live)
    if spec.plant:
        from neurofuzz.target.wrappers.closed_loop import ClosedLoop

        return ClosedLoop(adapter, spec, folder)
    spec = with_batch_axes(spec, adapter)
    model = wired(adapter, spec)
    if not spec.model.against:
        return model
    from neurofuzz.target.wrappers.comparison import with_comparisons

    return with_comparisons(model, spec, folder)


def host(written: dict[str, Any], folder: Path) -> tuple[Model, tuple[Any, ...]]:
    """Opens the model inside the worker process of an isolated target."""
    model = open_here(TargetSpec.model_validate(written), folder)
    ports = dict(model.inputs), dict(model.outputs)
    return model, (model.kind, *ports, model.files, model.fixed_batch, model.hashes())


def _adapter(target: TargetSpec, folder: Path, live: Any) -> Model:
    spec, outputs = target.model, target.model.outputs or ()
    if live is not None:
        return loading.from_object(live, outputs=outputs)
    if [spec.path, spec.python, spec.pulse2percept].count(None) != 2:
        raise InputError('model: give either path = "encoder.onnx" or python = "encoder.py:model", under [model].')
    if spec.path is not None:
        with located("model.path"):
            weights, code = (user_path(folder, name) if name else None for name in (spec.weights, spec.code))
            return loading.from_file(user_path(folder, spec.path), weights, code, outputs)
    if spec.weights or spec.code:
        raise InputError(f"model.{'weights' if spec.weights else 'code'}: this goes with a 'path'. Remove it.")
    if spec.python is not None:
        with located("model.python"):
            return loading.from_python(spec.python, folder, outputs)
    with located("model.pulse2percept"):
        return ImplantEncoder(target)

"""A model as one ONNX graph, with the names that its adapter gives its inputs and outputs."""

import onnx

from neurofuzz.errors import InputError, brief
from neurofuzz.graph.reader import inlined
from neurofuzz.models.base import Arrays, Model
from neurofuzz.models.extras import quietly
from neurofuzz.models.onnx.model import OnnxModel


def to_onnx(model: Model, example: Arrays, batch_axes: dict[str, int]) -> onnx.ModelProto:
    """`example` is one call's inputs. A PyTorch model is traced on it, so check the result on others."""
    if isinstance(model, OnnxModel):
        return inlined(model.proto())
    from neurofuzz.models.pytorch.module import ModuleModel
    from neurofuzz.models.pytorch.program import ProgramModel
    from neurofuzz.models.pytorch.tracing import trace

    if not isinstance(model, ModuleModel | ProgramModel):
        raise InputError(
            f"a {model.kind} can't be rewritten: that takes an ONNX file or a PyTorch model. "
            "Convert it to ONNX, and name that file under [model]."
        )
    try:
        with quietly():
            return trace(model, example, {} if model.fixed_batch else batch_axes)
    except Exception as error:
        raise InputError(
            f"the {model.kind} can't be exported to ONNX ({brief(error)}). "
            "Export it yourself, and name that file under [model]."
        ) from error

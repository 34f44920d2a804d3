"""A model as one ONNX graph, with the names that its adapter gives its inputs and outputs."""

import onnx

from neurofuzz.errors import InputError, brief
from neurofuzz.graph.reader import inlined
from neurofuzz.models.base import Arrays, Model
from neurofuzz.models.extras import quietly
from neurofuzz.models.onnx.model import OnnxModel

_TRACED = ("PyTorch module", "PyTorch program")
_CONVERTED = ("Keras model", "TensorFlow SavedModel", "TensorFlow function", "frozen TensorFlow graph", "TFLite model")


def has_graph(model: Model) -> bool:
    """Whether `to_onnx` takes this kind of model."""
    return isinstance(model, OnnxModel) or model.kind in (*_TRACED, *_CONVERTED)


def is_converted(model: Model) -> bool:
    """Whether it is of a framework that the bounds can't read, so that only its conversion can be proved."""
    return model.kind in _CONVERTED


def to_onnx(model: Model, example: Arrays, batch_axes: dict[str, int]) -> onnx.ModelProto:
    """`example` is one call's inputs. The model is traced on it, so check the result on others."""
    if isinstance(model, OnnxModel):
        return inlined(model.proto())
    if not has_graph(model):
        raise InputError(
            f"a {model.kind} can't be rewritten: that takes an ONNX, PyTorch, Keras, TensorFlow or TFLite model. "
            "Convert it to ONNX, and name that file under [model]."
        )
    try:
        with quietly():
            return _exported(model, example, {} if model.fixed_batch else batch_axes)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the {model.kind} can't be exported to ONNX ({brief(error)}). "
            "Export it yourself, and name that file under [model]."
        ) from error


def _exported(model: Model, example: Arrays, batch_axes: dict[str, int]) -> onnx.ModelProto:
    if not is_converted(model) or getattr(model, "backend", "") == "torch":
        from neurofuzz.models.pytorch.tracing import trace

        return trace(model, example, batch_axes)
    from neurofuzz.models import onnx_conversion

    convert = onnx_conversion.from_tflite if model.kind == "TFLite model" else onnx_conversion.from_tensorflow
    return convert(model, example, batch_axes)

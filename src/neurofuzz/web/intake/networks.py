"""Model files are looked through before any runtime gets them: they may name no file but their own weights."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from neurofuzz.errors import InputError, located
from neurofuzz.files import MEGABYTE, read_text
from neurofuzz.models.base import reading
from neurofuzz.models.caffe import prototxt
from neurofuzz.models.extras import import_extra
from neurofuzz.web.intake import kinds, paths

_ONNX_DOMAINS = {"", "ai.onnx", "ai.onnx.ml", "com.microsoft"}
_LOADS_A_FILE = {"EPContext"}
# In lower case and without underscores, since old files write INNER_PRODUCT.
_CAFFE_LAYERS = """
    absval accuracy argmax axpy batchnorm bias bn bnll clip concat convolution convolutiondepthwise correlation crop
    deconvolution depthwiseconvolution detectionoutput dropout eltwise elu exp flatten innerproduct input interp log
    lrn lstm maxunpool mvn normalize permute pooling power prelu priorbox proposal psroipooling reduction relu relu6
    reorg reshape resize rnn roipooling scale shufflechannel sigmoid silence slice softmax softmaxloss softmaxwithloss
    split swish tanh threshold tile upsample
"""
_CAFFE_FILE_FIELDS = {"source", "root_folder", "file_name", "module", "output_directory", "save_output_param"}


def require_pure(path: Path) -> list[Path]:
    """Returns the files that hold its external data."""
    suffix = kinds.suffix(path)
    if suffix == ".onnx":
        return _onnx_weights(path)
    if suffix == ".tflite":
        _check_tflite(path)
    else:
        _check_caffe(path if suffix == ".prototxt" else path.with_suffix(".prototxt"))
    return []


def _onnx_weights(path: Path) -> list[Path]:
    import onnx

    with reading(path, "ONNX"):
        model = onnx.load(path, format="protobuf", load_external_data=False)
    if not model.graph.output:
        raise InputError(f"{path} is not an ONNX model with outputs. Export it again.")
    own = {(function.domain, function.name) for function in model.functions}
    locations = set()
    for message in _messages(model):
        if isinstance(message, onnx.TensorProto):
            locations |= {entry.value for entry in message.external_data if entry.key == "location"}
        elif isinstance(message, onnx.NodeProto):
            is_known = message.domain in _ONNX_DOMAINS or (message.domain, message.op_type) in own
            if not is_known or message.op_type in _LOADS_A_FILE:
                name = f"{message.domain}.{message.op_type}"
                raise InputError(f"{path} is refused: its operator {name!r} needs code from outside the model.")
    return [_external_data(path, location) for location in sorted(locations)]


def _messages(message: Any) -> Iterator[Any]:
    """By reflection, so that subgraphs, functions, sparse tensors and whatever ONNX adds are all reached."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _messages(inner)


def _external_data(model: Path, location: str) -> Path:
    with located(f"{model}: its external data"):
        if not model.parent.joinpath(*paths.parts_of(location)).is_file():
            raise InputError(f"'{location}' is missing. Upload it together with the model.")
        kinds.require_accepted(location, kinds.ONNX_WEIGHTS)
        return paths.inside(model.parent, location)


def _check_tflite(path: Path) -> None:
    schema = import_extra("ai_edge_litert.schema_py_generated", "tflite")
    content = path.read_bytes()
    if content[4:8] != b"TFL3":
        raise InputError(f"{path} is not the TFLite file that its name says. Convert the model again.")
    with reading(path, "TFLite"):
        model = schema.Model.GetRootAs(content)
        custom = [model.OperatorCodes(index).CustomCode() for index in range(model.OperatorCodesLength())]
        has_external_data = model.ExternalBuffersLength() or model.ExternalBufferGroupsLength()
    if flex := [name for name in custom if name and name.startswith(b"Flex")]:
        raise InputError(
            f"{path} is refused: {flex[0].decode(errors='replace')!r} would run TensorFlow. Use built-ins."
        )
    if has_external_data:
        raise InputError(f"{path} is refused: it keeps weights in other files. Convert it to one file.")


def _check_caffe(path: Path) -> None:
    with reading(path, "a Caffe network"):
        net = prototxt.parse(read_text(path, 16 * MEGABYTE))
        kinds_of_layer = [kind for layer in net["layer"] + net["layers"] for kind in layer["type"]]
        fields = set(_fields(net))
    remedy = "Upload the deploy .prototxt, with only standard layers."
    if named := [field for field in fields if field in _CAFFE_FILE_FIELDS or field.endswith("_file")]:
        raise InputError(f"{path} is refused: its field '{min(named)}' names a file or a module. {remedy}")
    if unknown := [kind for kind in kinds_of_layer if str(kind).lower().replace("_", "") not in _CAFFE_LAYERS.split()]:
        raise InputError(f"{path} is refused: layers of the type {unknown[0]!r} are not allowed here. {remedy}")


def _fields(message: dict[str, list[Any]]) -> Iterator[str]:
    for field, values in message.items():
        yield field
        for inner in values:
            yield from _fields(inner) if isinstance(inner, dict) else ()

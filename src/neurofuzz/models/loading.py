"""From a path, a "file.py:name" or a live object to the adapter that fits."""

import functools
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neurofuzz.errors import InputError, suggest
from neurofuzz.files import user_path
from neurofuzz.models.base import LOAD_IT_IN_PYTHON, Model
from neurofuzz.models.keras.model import KerasModel, keras_of
from neurofuzz.models.loaded_files import LoadedFiles
from neurofuzz.models.python.function import FunctionModel
from neurofuzz.models.python.user_code import UserCode

_KERAS = (".keras", ".h5", ".hdf5")
_CAFFE = (".prototxt", ".caffemodel")
_TORCHSCRIPT = (".pt", ".pth", ".jit", ".ts", ".torchscript")
SUFFIXES = (".onnx", ".pt2", *_TORCHSCRIPT, *_KERAS, ".pb", ".tflite", *_CAFFE)


def from_file(path: Path, weights: Path | None = None, code: Path | None = None, outputs: Sequence[str] = ()) -> Model:
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if weights and suffix != ".prototxt":
        raise InputError(f"weights: this is for a .prototxt, which {path} is not. Remove it, or {LOAD_IT_IN_PYTHON}")
    if code and suffix not in (*_KERAS, *_CAFFE):
        raise InputError(f"code: this is for Keras and Caffe files, which {path} is not. Remove it.")
    if path.is_dir() or path.name == "saved_model.pb":
        from neurofuzz.models.tensorflow.model import SavedModel

        return SavedModel(path if path.is_dir() else path.parent, outputs)
    if suffix == ".onnx":
        from neurofuzz.models.onnx.model import OnnxModel

        return OnnxModel(path, outputs)
    if suffix == ".pt2":
        from neurofuzz.models.pytorch.program import ProgramModel

        return ProgramModel(path, outputs)
    if suffix in _TORCHSCRIPT:
        from neurofuzz.models.pytorch.script import load_script

        return load_script(path, outputs)
    if suffix in _KERAS:
        from neurofuzz.models.keras.files import load_keras

        return load_keras(path, code, outputs)
    if suffix == ".pb":
        from neurofuzz.models.tensorflow.model import FrozenModel

        return FrozenModel(path, outputs)
    if suffix == ".tflite":
        from neurofuzz.models.tensorflow.tflite import TfliteModel

        return TfliteModel(path, outputs)
    if suffix in _CAFFE:
        from neurofuzz.models.caffe.model import CaffeModel

        if not path.with_suffix(".prototxt").exists() and suffix == ".caffemodel":
            raise InputError(f"{path} holds weights only. Give its .prototxt as 'path', and this file as 'weights'.")
        return CaffeModel(path.with_suffix(".prototxt") if suffix == ".caffemodel" else path, weights, code, outputs)
    raise InputError(
        f"{path} is none of {', '.join(SUFFIXES)} or a SavedModel's folder. For weights alone, or any other "
        f"model, {LOAD_IT_IN_PYTHON}"
    )


def from_python(reference: str, folder: Path, outputs: Sequence[str] = ()) -> Model:
    code = UserCode()
    return from_object(named_object(reference, folder, code, "encoder.py:model"), code, outputs)


def named_object(reference: str, folder: Path, code: UserCode, example: str) -> Any:
    """Run the file of a "file.py:name", and return that object. `code` records the files that it loads."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name:
        raise InputError(f"'{reference}' must name a Python file and an object in it: \"{example}\"")
    path = user_path(folder, file)
    module = code.import_file(path)
    try:
        return functools.reduce(getattr, name.split("."), module)
    except AttributeError as error:
        callables = [key for key, value in vars(module).items() if callable(value)]
        raise InputError(f"{path} defines no '{name}'. {suggest(name, callables)}") from error


def from_object(model: Any, files: LoadedFiles | None = None, outputs: Sequence[str] = ()) -> Model:
    if isinstance(model, str | Path):
        return from_file(Path(model), outputs=outputs)
    if isinstance(model, type):
        raise InputError(f"{model.__name__} is a class. Name an instance of it, with its weights loaded.")
    # Before PyTorch: on that back end, a Keras model is a module too.
    if keras_of(type(model)):
        return KerasModel(model, files, outputs)
    # Whoever made a module has imported torch; a plain function needn't wait for that.
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        from neurofuzz.models.pytorch.module import ModuleModel

        return ModuleModel(model, files, outputs)
    if (tf := sys.modules.get("tensorflow")) and isinstance(model, tf.types.experimental.Callable):
        from neurofuzz.models.tensorflow.model import from_function

        return from_function(model, files, outputs)
    if not callable(model) and not isinstance(model, Model):
        raise InputError(f"a {type(model).__name__} is no model. Name a torch.nn.Module, a Keras model or a function.")
    if outputs:
        raise InputError("outputs: a function can't be looked into. Return those values from it, in a dict.")
    return model if isinstance(model, Model) else FunctionModel(model, files)

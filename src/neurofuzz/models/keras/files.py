"""Loads a .keras or .h5 file with the Keras that fits it."""

import importlib.util
import json
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from neurofuzz.errors import InputError
from neurofuzz.models.base import LOAD_IT_IN_PYTHON, reading
from neurofuzz.models.extras import import_extra, quietly
from neurofuzz.models.keras.model import KerasModel, keras_of
from neurofuzz.models.python.user_code import UserCode

_UNKNOWN_OBJECT = re.compile(r"(?:Unknown [a-z_ ]+: |Could not locate \w+ |Could not deserialize \w+ )'?([\w>]+)")
# Keras 2 fails on a .keras file without saying which class it lacks.
_FOREIGN_CLASS = re.compile(r'"module": "(?!keras|tf_keras|builtins)[^"]*", "class_name": "(\w+)"')
_NAME_THE_CODE = 'name it under [model]: code = "layers.py"'


def load_keras(path: Path, code: Path | None, exposed: Sequence[str]) -> KerasModel:
    files = UserCode()
    with files.loading([path]):
        return KerasModel(_model_in(path, code, files), files, exposed)


def _model_in(path: Path, code: Path | None, files: UserCode) -> Any:
    with reading(path, "a Keras model"):
        version, config = _description(path)
    if not config:
        raise InputError(f"{path} holds weights only, without the model. So {LOAD_IT_IN_PYTHON}")
    if not code and re.search(r'"class_name":\s*"(Lambda|__lambda__)"', config):
        raise InputError(
            f"{path} has a Lambda layer, so loading it runs the Python code inside it. If you trust it, put what "
            f"that code refers to in a Python file (which may be empty), and {_NAME_THE_CODE}"
        )
    is_old = version.startswith(("1.", "2."))
    if importlib.util.find_spec("tensorflow") is None:
        # Keras 3 has no back end of its own, and asks for TensorFlow unless told otherwise.
        os.environ.setdefault("KERAS_BACKEND", "torch")
    with quietly(), _tf_keras_meaning(is_old):
        defined = vars(files.import_file(code)) if code else {}
    custom = {name: value for name, value in defined.items() if not name.startswith("__")}
    # Custom layers work only in the Keras that they derive from.
    bases = {keras_of(value) for value in custom.values() if isinstance(value, type)} - {None}
    is_old = "tf_keras" in bases if len(bases) == 1 else is_old
    keras = import_extra("tf_keras", "tensorflow") if is_old else import_extra("keras", "keras")
    with reading(path, "a Keras model", f"Save it again, or {LOAD_IT_IN_PYTHON}"), quietly():
        return _load(keras, path, config, custom, code)


def _description(path: Path) -> tuple[str, str]:
    """The version of Keras that wrote the file, and the model's architecture as JSON."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read("metadata.json"))["keras_version"], archive.read("config.json").decode()
    with import_extra("h5py", "keras").File(path, "r") as file:
        found = (file.attrs.get(key, "") for key in ("keras_version", "model_config"))
        version, config = (each.decode() if isinstance(each, bytes) else str(each) for each in found)
    return version, config


def _load(keras: Any, path: Path, config: str, custom: dict[str, Any], code: Path | None) -> Any:
    try:
        return keras.models.load_model(str(path), custom_objects=custom, compile=False, safe_mode=code is None)
    except (TypeError, ValueError) as error:
        named = [each.rpartition(">")[2] for each in _UNKNOWN_OBJECT.findall(str(error))] + _FOREIGN_CLASS.findall(
            config
        )
        # A model or layer that is known may be named too, for holding one that is not.
        known = {*custom, *dir(keras.layers), "Functional", "Sequential", "Model"}
        if not (name := next((each for each in named if each not in known), None)):
            raise
        remedy = f"Define it in {code}." if code else f"Put its code in a Python file, and {_NAME_THE_CODE}"
        raise InputError(f"{path} uses '{name}', which Keras can't find. {remedy}") from error


@contextmanager
def _tf_keras_meaning(is_old: bool) -> Iterator[None]:
    """Code that was written for a Keras 2 file means Keras 2 by `tf.keras`."""
    is_ours = is_old and "TF_USE_LEGACY_KERAS" not in os.environ
    if is_ours:
        os.environ["TF_USE_LEGACY_KERAS"] = "1"
    try:
        yield
    finally:
        if is_ours:
            del os.environ["TF_USE_LEGACY_KERAS"]

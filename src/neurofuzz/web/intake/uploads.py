"""Unpacks and checks the files of one upload, and describes each for the pages."""

import math
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from neurofuzz import files
from neurofuzz.errors import InputError
from neurofuzz.models import loading
from neurofuzz.models.base import Model, Port
from neurofuzz.target.inputs import MOST_ELEMENTS
from neurofuzz.target.template import Shape, shape_in_target, signal_sources
from neurofuzz.web import layout, target_text
from neurofuzz.web.intake import archives, contents, kinds, listing, networks, targets

_MOST_TARGETS, _MOST_MODELS = 20, 20
_TARGET_KEY = re.compile(r"^\s*(format\s*=|\[?\s*(model|inputs)\b)", re.MULTILINE)


def admit(received: Path, unpacked: Path, media_folder: str, most_mb: int) -> dict[str, Any]:
    """Fills `unpacked`. Target files are handed back as text, to be checked as any other target is."""
    unpacked.mkdir(exist_ok=True)
    budget = archives.UnpackBudget(most_mb)
    for path in sorted(received.iterdir()):
        kinds.require_accepted(path.name)
        if kinds.suffix(path) == kinds.ARCHIVE:
            archives.unpack(path, unpacked, budget)
        else:
            budget.take(path.stat().st_size)
            parts = [*media_folder.split("/"), path.name] if kinds.suffix(path) in kinds.MEDIA else [path.name]
            shutil.copyfile(path, archives.new_file(unpacked, parts))
    texts = _take_targets(unpacked, budget)
    for path in _files_in(unpacked, kinds.SEEDS):
        contents.require_matching_suffix(path, budget)
    models = _read_models(unpacked)
    entries = [listing.describe(entry, models.values()) for entry in sorted(unpacked.iterdir()) if _files_in(entry)]
    return {"entries": entries, "targets": texts, "left_out": budget.left_out}


def _files_in(entry: Path, suffixes: tuple[str, ...] = kinds.ACCEPTED) -> list[Path]:
    return [path for path in layout.files_under(entry) if kinds.suffix(path) in suffixes]


def _take_targets(unpacked: Path, budget: archives.UnpackBudget) -> list[tuple[str, str]]:
    """Remove the target files, and return the name and text of each."""
    found = []
    for path in _files_in(unpacked, (kinds.TARGET,)):
        text = files.read_text(path, kinds.MOST_TARGET_BYTES)
        if path.parent == unpacked:
            found.append((path.stem, text))
        elif _TARGET_KEY.search(text):
            # A project's paths start at its top. If the file can't be read, its dry run will say why.
            with suppress(InputError):
                given = targets.given_keys(targets.read(path))
                text = target_text.rewritten(text, given, targets.seen_from(unpacked, path.parent, given))
            found.append((path.stem, text))
        else:
            budget.left_out.append(path.relative_to(unpacked).as_posix())
        path.unlink()
    if len(found) > _MOST_TARGETS:
        raise InputError(f"the upload holds more than the limit of {_MOST_TARGETS} target files. Send fewer.")
    return found


def _read_models(unpacked: Path) -> dict[Path, dict[str, Any]]:
    found, models, claimed = _files_in(unpacked, kinds.MODELS), {}, set()
    if len(found) > _MOST_MODELS:
        raise InputError(f"the upload holds more than the limit of {_MOST_MODELS} models. Send fewer.")
    for path in found:
        claimed.update(networks.require_pure(path))
        weights = _caffe_weights(path) if kinds.suffix(path) == ".prototxt" else None
        model = loading.from_file(path, weights)
        needed = [unpacked / file.relative_to(unpacked.absolute()) for file in model.files]
        claimed.update(needed)
        named = {"path": path, **({"weights": weights} if weights else {})}
        models[path] = {
            "keys": {key: file.relative_to(unpacked).as_posix() for key, file in named.items()},
            "needs": sorted({file.relative_to(unpacked).parts[0] for file in needed}),
            "kind": model.kind,
            "inputs": [_port(name, port, shape_in_target(model, port)) for name, port in model.inputs.items()],
            "outputs": [_output(model, name, port) for name, port in _outputs(model).items()],
        }
    if strays := [p for p in _files_in(unpacked, (*kinds.CAFFE_WEIGHTS, *kinds.ONNX_WEIGHTS)) if p not in claimed]:
        raise InputError(f"{strays[0]} belongs to no model in this upload. Send weights together with their model.")
    return models


def _caffe_weights(network: Path) -> Path:
    beside = [path for path in network.parent.iterdir() if kinds.suffix(path) in kinds.CAFFE_WEIGHTS]
    fitting = [path for path in beside if path.stem == network.stem] or beside
    if len(fitting) != 1:
        raise InputError(f"{network} needs its weights. Upload it together with one .caffemodel.")
    return fitting[0]


def _outputs(model: Model) -> dict[str, Port]:
    """Return the model's outputs. Where their lengths are left open, one run fills them in."""
    outputs = dict(model.outputs)
    shapes = {name: shape_in_target(model, port) for name, port in model.inputs.items()}
    is_runnable = all(
        None not in shape and math.prod(filter(None, shape)) <= MOST_ELEMENTS for shape in shapes.values()
    )
    if is_runnable and any(None in shape_in_target(model, port, is_output=True) for port in outputs.values()):
        zeros = {name: np.zeros([n or 1 for n in port.shape or ()], port.dtype) for name, port in model.inputs.items()}
        # Only a help with the form: if the model can't run, the dry run will say why.
        with suppress(Exception):
            return {name: replace(outputs[name], shape=array.shape) for name, array in model.run(zeros).items()}
    return outputs


def _output(model: Model, name: str, port: Port) -> dict[str, Any]:
    shape = shape_in_target(model, port, is_output=True)
    return _port(name, port, shape) | {"sources": signal_sources(name, shape)}


def _port(name: str, port: Port, shape: Shape) -> dict[str, Any]:
    return {"name": name, "shape": shape, "dtype": str(port.dtype), "span": port.span}

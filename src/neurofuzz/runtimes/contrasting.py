"""Searches a target's own model for the inputs on which runtimes, or its exports, disagree."""

import math
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx

from neurofuzz import api
from neurofuzz.errors import InputError, NeurofuzzError, brief, located, suggest
from neurofuzz.models import backends, loading
from neurofuzz.models.extras import quietly
from neurofuzz.models.runner import take
from neurofuzz.remedy_files.writing import onnx_of
from neurofuzz.runtimes.exports import EXPORTS
from neurofuzz.runtimes.output_agreement import sameness
from neurofuzz.store.directory import MANIFEST, RunDirectory
from neurofuzz.target.loading import build
from neurofuzz.target.schema import ComparisonSpec
from neurofuzz.target.target import Target
from neurofuzz.target.wrappers import comparison

DEFAULT_TESTS, DEFAULT_TOLERANCE = 20_000, 0.01
FOLDER = "exports"
_OWN_RUNTIME = "onnxruntime"


def contrast(
    target: Target | api.Location,
    out: api.Location,
    *,
    against: Sequence[str] = (),
    tolerance: float = DEFAULT_TOLERANCE,
    tests: int | None = None,
    time: float | str | None = None,
    warn: Callable[[str], object] = lambda _: None,
    **options: Any,
) -> api.Run:
    """An ordinary search, whose limits are that each rival keeps the target's limits just where the model does,
    and that no signal differs by more than `tolerance` of its size.

    A rival is a runtime, "float16", "int8", a model's file, or "RUNTIME:FILE.onnx"; by default, every runtime that
    can run the model. `warn` hears of those that can't. Other keywords are those of `neurofuzz.fuzz`.
    """
    if not (math.isfinite(tolerance) and tolerance > 0):
        raise InputError(f"--tolerance: {tolerance} won't do. Give a share above zero, such as 0.01.")
    out = Path(out)
    RunDirectory(out).require_free()
    if (out / FOLDER).exists():
        raise InputError(f"--out: {out / FOLDER} exists, and is never overwritten. Name another folder.")
    target = target if isinstance(target, Target) else api.load(target)
    if target.is_live or target.spec.model.against:
        raise InputError("model: name one model by its files, with 'path' or 'python', and without 'against'.")
    try:
        chosen, notes = _Field(target, out.absolute() / FOLDER).assemble(against)
        for note in notes:
            warn(note)
        if not chosen:
            raise NeurofuzzError("no other runtime can run this model, so there is nothing to compare it with.")
        derived = build(sameness(target, chosen, tolerance, " ".join(notes)), target.folder)
        tests = DEFAULT_TESTS if tests is None and time is None else tests
        return api.fuzz(derived, out=out, tests=tests, time=time, **options)
    finally:
        if not (out / MANIFEST).exists():
            shutil.rmtree(out / FOLDER, ignore_errors=True)


class _Field:
    """The rivals of one target. Those that have to be made are written to `exports`."""

    def __init__(self, target: Target, exports: Path) -> None:
        self.target, self.exports = target, exports
        self.is_onnx = (target.spec.model.path or "").lower().endswith(".onnx")

    def assemble(self, asked: Sequence[str]) -> tuple[dict[str, ComparisonSpec], list[str]]:
        usual = [name for name in backends.DEFAULT if name != _OWN_RUNTIME or not self.is_onnx]
        chosen: dict[str, ComparisonSpec] = {}
        notes = []
        for word in dict.fromkeys(asked or usual):
            with located(f"--against {word}" if asked else self.target.name):
                name, spec = self._rival(word)
                if name in chosen:
                    raise InputError(f"there is another rival named '{name}'. Rename the file.")
            try:
                notes += [f"{name} {remark}" for remark in self._try(spec)]
                chosen[name] = spec
            except InputError as error:
                if asked:
                    raise InputError(f"--against {word}: {error}") from error
                notes.append(f"{name} was not compared: {str(error).rstrip('.')}.")
        return chosen, notes

    def _rival(self, word: str) -> tuple[str, ComparisonSpec]:
        runtime, colon, file = word.partition(":")
        if word in EXPORTS:
            # On a CPU, onnxruntime computes most of a float16 model in float32, which would hide the loss.
            return word, ComparisonSpec(
                runtime=backends.INTERPRETER if word == "float16" else None, path=self._export(word)
            )
        if word in backends.BUILT_IN or word.endswith(".py"):
            return _runtime_name(word), ComparisonSpec(
                runtime=_runtime(word), path=None if self.is_onnx else self._export()
            )
        if colon and (runtime in backends.BUILT_IN or runtime.endswith(".py")):
            path = self._export(file) if file in EXPORTS else str(Path(file).absolute())
            return f"{_runtime_name(runtime)}-{_file_name(file)}", ComparisonSpec(runtime=_runtime(runtime), path=path)
        if not Path(word).exists() and Path(word).suffix.lower() not in loading.SUFFIXES:
            raise InputError(f"this is no runtime, export or file. {suggest(word, [*backends.BUILT_IN, *EXPORTS])}")
        return _file_name(word), ComparisonSpec(path=str(Path(word).absolute()))

    def _export(self, form: str = "model") -> str:
        path = self.exports / f"{form}.onnx"
        if not path.exists():
            proto = onnx_of(self.target)
            self.exports.mkdir(parents=True, exist_ok=True)
            try:
                with quietly():
                    EXPORTS[form](proto, self.target, path) if form in EXPORTS else onnx.save(proto, path)
            except OSError:
                raise
            except Exception as error:
                raise InputError(f"the export failed ({brief(error)}). Make it yourself, and name its file.") from error
        return str(path)

    def _try(self, spec: ComparisonSpec) -> list[str]:
        """Raises InputError unless it runs. Returns what the user should know of it."""
        runner = self.target.runner
        rival = comparison.ComparisonBackend(spec, self.target.spec, self.target.folder)
        probe = take(runner.probes, [0] * (runner.model.fixed_batch or 1))
        own = runner.model.run({name: array.copy() for name, array in probe.items()})
        try:
            found = rival.beside(own, probe)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"it can't run this model ({comparison.cause_of(error)}).") from error
        return [
            f"gives '{name}' the shape {list(found[name].shape)}, not {list(array.shape)}; that counts as NaN."
            for name, array in own.items()
            if not comparison.same_shape(array, found[name])
        ]


def _runtime(word: str) -> str:
    return word if word in backends.BUILT_IN else str(backends.file_of(word))


def _runtime_name(word: str) -> str:
    return word if word in backends.BUILT_IN else _file_name(word)


def _file_name(path: str) -> str:
    return "".join(c if c.isascii() and c.isalnum() else "-" for c in Path(path).stem) or "rival"

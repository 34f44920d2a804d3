"""Searches a target's own model for the inputs on which runtimes, or its exports, disagree."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import onnx

from neurofuzz.engine.events import Listener, Message
from neurofuzz.errors import InputError, NeurofuzzError, OptionError, brief, located, option, suggest
from neurofuzz.models import backends, loading
from neurofuzz.models.extras import quietly
from neurofuzz.models.runner import take
from neurofuzz.remedy_files.writing import onnx_of
from neurofuzz.runtimes.exports import EXPORTS
from neurofuzz.runtimes.options import RuntimesOptions
from neurofuzz.runtimes.output_agreement import agreement_spec
from neurofuzz.store.directory import MANIFEST
from neurofuzz.target.loading import build
from neurofuzz.target.schema import ComparisonSpec
from neurofuzz.target.target import Target
from neurofuzz.target.wrappers import comparison

FOLDER = "exports"
_UNFINISHED = ".unfinished"  # marks exports that no run refers to yet, which the next attempt may clear away
_OWN_RUNTIME = "onnxruntime"


@contextmanager
def compared(target: Target, out: Path, options: RuntimesOptions, listener: Listener) -> Iterator[Target]:
    """Yield a target whose limits are that each back end agrees with the model. The listener hears of any left out.

    Exports are written into `out`, and are removed again unless a run begins there within the block.
    """
    exports = out.absolute() / FOLDER
    if (exports / _UNFINISHED).exists():
        shutil.rmtree(exports)
    if exports.exists() and (exports.is_file() or any(exports.iterdir())):
        raise OptionError("out", f"{out / FOLDER} exists, and is never overwritten. Name another folder.")
    if target.is_live or target.spec.model.against:
        raise InputError("model: name one model by its files, with 'path' or 'python', and without 'against'.")
    try:
        chosen, notes = _BackendChooser(target, exports).assemble(options.against)
        for note in notes:
            listener(Message(note, is_warning=True))
        if not chosen:
            raise NeurofuzzError("no other runtime can run this model, so there is nothing to compare it with.")
        yield build(agreement_spec(target, chosen, options.tolerance, " ".join(notes)), target.folder)
    finally:
        if (out / MANIFEST).exists():
            (exports / _UNFINISHED).unlink(missing_ok=True)
        else:
            shutil.rmtree(exports, ignore_errors=True)


class _BackendChooser:
    """Turns the words of `against` into back ends to compare with. Those that must be exported go to `exports`."""

    def __init__(self, target: Target, exports: Path) -> None:
        self.target, self.exports = target, exports
        self.is_onnx = (target.spec.model.path or "").lower().endswith(".onnx")

    def assemble(self, asked: Sequence[str]) -> tuple[dict[str, ComparisonSpec], list[str]]:
        usual = [name for name in backends.DEFAULT if name != _OWN_RUNTIME or not self.is_onnx]
        chosen: dict[str, ComparisonSpec] = {}
        notes = []
        for word in dict.fromkeys(asked or usual):
            with located(f"{option('against')} {word}" if asked else self.target.name):
                name, spec = self._backend(word)
                if name in chosen:
                    raise InputError(f"there is another back end named '{name}'. Rename the file.")
            try:
                notes += [f"{name} {remark}" for remark in self._try(spec)]
                chosen[name] = spec
            except InputError as error:
                if asked:
                    raise InputError(f"{option('against')} {word}: {error}") from error
                notes.append(f"{name} was not compared: {str(error).rstrip('.')}.")
        return chosen, notes

    def _backend(self, word: str) -> tuple[str, ComparisonSpec]:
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
            (self.exports / _UNFINISHED).touch()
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
        backend = comparison.ComparisonBackend(spec, self.target.spec, self.target.folder)
        probe = take(runner.probes, [0] * (runner.model.fixed_batch or 1))
        own = runner.model.run({name: array.copy() for name, array in probe.items()})
        try:
            found = backend.beside(own, probe)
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

"""Any Python function, as a black box."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from neurofuzz.models.base import Arrays, Model, attribute_of, name_outputs, to_array
from neurofuzz.models.loaded_files import LoadedFiles
from neurofuzz.models.python.snapshot import Snapshot


class PythonModel(Model):
    """A model that is a Python object. Its state is saved before each test, and put back after it."""

    def __init__(self, root: Any, files: LoadedFiles | None) -> None:
        self.files, self._root = files or LoadedFiles(), root
        self._snapshot: Snapshot | None = Snapshot(root, follows_code=True)
        self._is_probing = True

    @contextmanager
    def fresh_state(self) -> Iterator[None]:
        if self._snapshot is None:
            yield
            return
        with self._snapshot.restoring(on_change=lambda: setattr(self, "writes_state", True)):
            yield
            if self._is_probing and not self.mode_doubt and "torch" in sys.modules:
                from neurofuzz.models.pytorch.training_mode import left_in_training

                self.mode_doubt = left_in_training(self._beyond_control(self._snapshot.objects))

    def end_probing(self, state_matters: bool) -> None:
        if self._is_probing and self._snapshot:
            self.files.add_named(self._snapshot.paths(), next(iter(self.files), Path("model")).parent)
            # Counters, logs and caches in the code's globals don't reach the outputs, so they are left to run.
            self._snapshot = self._snapshot if state_matters else self._lasting_snapshot()
        self._is_probing = False
        super().end_probing(state_matters)

    def method(self, name: str) -> Callable[[], object] | None:
        """A method of the model's object, or a function beside a model that is a function."""
        beside = SimpleNamespace(**getattr(self._root, "__globals__", {}))
        found = attribute_of([self._root, getattr(self._root, "__self__", None), beside], name)
        return found if callable(found) else None

    def _lasting_snapshot(self) -> Snapshot | None:
        """The state that is put back after each test even where the probes saw no effect of it."""
        return None

    def _beyond_control(self, objects: Iterable[Any]) -> Iterable[Any]:
        """Those of the model's objects that the adapter does not switch to evaluation mode."""
        return objects


class FunctionModel(PythonModel):
    """The adapter for a function of NumPy arrays."""

    kind = "Python function"

    def __init__(self, function: Callable[..., Any], files: LoadedFiles | None = None) -> None:
        super().__init__(function, files)
        self.function = function

    def run(self, inputs: Arrays) -> Arrays:
        return {name: to_array(value) for name, value in name_outputs(self.function(**inputs)).items()}

    def input_names(self) -> list[str]:
        return required_arguments(self.function)


def required_arguments(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]

"""Saves the state that a Python model keeps between calls, and puts it back.

Random generators are left alone, so that a random model is still seen to be random.
"""

import functools
import operator
import os
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from neurofuzz.models.python.user_code import is_library

# Larger tensors are watched by their version counter, and larger NumPy arrays are taken for weights.
_MOST_COMPARED_ELEMENTS, _MOST_ARRAY_ELEMENTS = 2**16, 2**22
_MOST_OBJECTS = 100_000
# Their callable objects keep caches, which must not be put back.
_FRAMEWORKS = {"neurofuzz", "numpy", "scipy", "numba", "torch", "tensorflow", "keras", "tf_keras", "jax", "jaxlib"}
_RANDOM_STATES = ("seed_generator", "StateVar")  # what Keras and TensorFlow call a generator's variable


class Slot(NamedTuple):
    """One place that can hold state."""

    has_changed: Callable[[], bool]
    restore: Callable[[], object]


class Snapshot:
    """The state that is reachable from `root`. With `follows_code`, that includes its functions' globals."""

    def __init__(self, root: Any, follows_code: bool) -> None:
        self._root, self._follows_code = root, follows_code
        self._take()

    @contextmanager
    def restoring(self, on_change: Callable[[], None]) -> Iterator[None]:
        """Undoes what changes inside the block. What the user changed before it, by training say, is kept."""
        if any(slot.has_changed() for slot in self._slots):
            self._take()
        slots = self._slots
        try:
            yield
        finally:
            for slot in [slot for slot in slots if slot.has_changed()]:
                slot.restore()
                on_change()

    def paths(self) -> list[str]:
        """Every text and path that the model holds, among them those of files that its libraries opened."""
        held = [*self.objects, *(getattr(each, "__dict__", {}).get("_model_path") for each in self.objects)]
        return [str(each) for each in held if isinstance(each, str | os.PathLike)]

    def _take(self) -> None:
        self._slots: list[Slot] = []
        self.objects, seen = [self._root], {id(self._root)}
        for each in self.objects:
            for child in self._visit(each):
                if id(child) not in seen and len(seen) < _MOST_OBJECTS and not isinstance(child, int | float):
                    seen.add(id(child))
                    self.objects.append(child)

    def _visit(self, each: Any) -> Iterable[Any]:
        """Saves what this object holds directly, and returns the objects inside it."""
        torch, kinds = sys.modules.get("torch"), {kind.__name__ for kind in type(each).__mro__}
        if isinstance(each, dict):
            self._slots.append(_mapping_slot(each))
            return list(each.values())
        if isinstance(each, list | deque | set):
            self._slots.append(_collection_slot(each))
            return list(each)
        if isinstance(each, tuple):
            return each
        if isinstance(each, np.ndarray):
            is_state = each.flags.writeable and each.size <= _MOST_ARRAY_ELEMENTS and each.dtype.kind in "fiubc"
            self._slots += [_array_slot(each)] if is_state else []
        elif torch and isinstance(each, torch.Tensor):
            is_plain = each.layout == torch.strided and not (each.is_meta or torch.nn.parameter.is_lazy(each))
            self._slots += [_tensor_slot(each)] if is_plain else []
        elif torch and isinstance(each, torch.jit.ScriptModule):
            return self._visit_script(each)
        elif "BaseResourceVariable" in kinds:
            self._slots += variable_slots([each])
        elif kinds & {"Layer", "Trackable"} and hasattr(each, "variables"):
            self._slots += variable_slots(state_variables(each))
        elif "Interpreter" in kinds and hasattr(each, "reset_all_variables"):
            self._slots += _interpreter_slots(each)
        elif torch and isinstance(each, torch.nn.Module):
            self._slots.append(_mapping_slot(vars(each)))
            return [type(each), *(value for name, value in vars(each).items() if "_hooks" not in name)]
        elif isinstance(each, FunctionType | MethodType | functools.partial | CellType | type | ModuleType):
            return self._visit_code(each) if self._follows_code else ()
        elif isinstance(each, SimpleNamespace | Namespace) or is_users_own(type(each)) or self._is_packaged_model(each):
            slotted = [name for kind in type(each).__mro__ for name in vars(kind).get("__slots__", ())]
            return [type(each), getattr(each, "__dict__", None), *self._visit_attributes(each, slotted)]
        return ()

    def _is_packaged_model(self, each: Any) -> bool:
        """Whether it is a callable object, or the owner of the model's method, from an installed package."""
        package = str(type(each).__module__).partition(".")[0]
        is_model = callable(each) or each is getattr(self._root, "__self__", None)
        return is_model and package not in _FRAMEWORKS and package not in sys.stdlib_module_names

    def _visit_code(self, each: Any) -> Iterable[Any]:
        if isinstance(each, MethodType):
            return each.__self__, each.__func__
        if isinstance(each, functools.partial):
            return each.func, each.args, each.keywords
        if isinstance(each, CellType):
            return self._visit_attributes(each, ["cell_contents"])
        if isinstance(each, FunctionType):
            # A library's decorator, such as torch.no_grad(), holds the user's function in its closure.
            inside = [each.__closure__, each.__defaults__, each.__kwdefaults__, vars(each)]
            if is_library(each.__code__.co_filename):
                return [getattr(each, "__wrapped__", None)]
            self._slots.append(_mapping_slot(each.__globals__, are_globals=True))
            return [*inside, *map(each.__globals__.get, global_names(each.__code__))]
        if not is_users_own(each):
            return ()
        own = [name for name in vars(each) if not name.startswith("__") or name == "__call__"]
        return [*getattr(each, "__bases__", ()), *self._visit_attributes(each, own, lambda name: vars(each)[name])]

    def _visit_script(self, module: Any) -> Iterable[Any]:
        """TorchScript keeps its attributes in C++. Those that matter are named in its graph."""
        graph = module.inlined_graph if hasattr(module, "forward") else None
        nodes = (
            [node for kind in ("GetAttr", "SetAttr") for node in graph.findAllNodes(f"prim::{kind}")] if graph else []
        )
        names, values = {node.s("name") for node in nodes}, []
        for part in module.modules():
            own = [name for name in names if part._c.hasattr(name) and name not in dict(part.named_children())]
            values += [_leaves(value) for value in self._visit_attributes(part, own, part._c.getattr)]
        return [tuple(leaves) for leaves in values]

    def _visit_attributes(self, owner: Any, names: Iterable[str], get: Callable[[str], Any] | None = None) -> list[Any]:
        values = []
        for name in names:
            with suppress(AttributeError, ValueError):  # an empty slot or cell
                read = functools.partial(get, name) if get else functools.partial(getattr, owner, name)
                values.append(value := read())
                self._slots.append(_attribute_slot(owner, name, value, read))
        return values


def state_variables(model: Any) -> list[Any]:
    """The variables of a Keras layer or TensorFlow module that a call may write to."""
    layers: list[Any] = getattr(model, "_flatten_layers", list)()
    states = _leaves([getattr(layer, "states", None) for layer in layers if getattr(layer, "stateful", False)])
    untrained = [each for each in model.variables if not each.trainable]
    return [each for each in (*untrained, *states) if hasattr(each, "assign")]


def variable_slots(variables: Iterable[Any]) -> list[Slot]:
    def slot(variable: Any) -> Slot:
        saved = np.array(variable.numpy())
        return Slot(lambda: np.asarray(variable.numpy()).tobytes() != saved.tobytes(), lambda: variable.assign(saved))

    return [slot(each) for each in variables if not any(word in each.name for word in _RANDOM_STATES)]


def _interpreter_slots(interpreter: Any) -> list[Slot]:
    """A TFLite interpreter that the user's code calls. Its state is in tensors that no operation writes."""
    operations = interpreter._get_ops_details()
    is_recurrent = any(word in each["op_name"] for each in operations for word in ("LSTM", "RNN", "SVDF"))
    return [Slot(lambda: True, interpreter.reset_all_variables)] if is_recurrent else []


def _mapping_slot(mapping: dict[Any, Any], are_globals: bool = False) -> Slot:
    saved = dict(mapping)

    def own() -> dict[Any, Any]:
        # torch.compile and the warnings module keep their own state among a module's globals, under such names.
        return {key: value for key, value in mapping.items() if not are_globals or key in saved or key[:2] != "__"}

    def has_changed() -> bool:
        return not _same_objects(mapping.values(), saved.values()) and not _same_objects(own().values(), saved.values())

    def restore() -> None:
        for key in own().keys() - saved.keys():
            del mapping[key]
        for key, value in saved.items():
            mapping[key] = value

    return Slot(has_changed, restore)


def _collection_slot(collection: Any) -> Slot:
    saved = list(collection)

    def restore() -> None:
        collection.clear()
        (collection.update if isinstance(collection, set) else collection.extend)(saved)

    return Slot(lambda: not _same_objects(collection, saved), restore)


def _attribute_slot(owner: Any, name: str, saved: Any, read: Callable[[], Any]) -> Slot:
    def has_changed() -> bool:
        # TorchScript makes a new number or list each time that one is read.
        now, before = ([(type(x), x) if np.isscalar(x) else id(x) for x in _leaves(v)] for v in (read(), saved))
        return now != before

    return Slot(lambda: read() is not saved and has_changed(), lambda: setattr(owner, name, saved))


def _array_slot(array: np.ndarray) -> Slot:
    saved = array.copy()
    return Slot(lambda: array.tobytes() != saved.tobytes(), lambda: np.copyto(array, saved))


def _tensor_slot(tensor: Any) -> Slot:
    storage, saved, is_leaf = tensor.data, tensor.detach().clone(), tensor.is_leaf
    version = [_version(tensor)]
    is_compared = (tensor.numel() <= _MOST_COMPARED_ELEMENTS or tensor.is_inference()) and bool(saved.equal(saved))

    def has_changed() -> bool:
        return _version(tensor) != version[0] or (is_compared and not storage.equal(saved))

    def restore() -> None:
        if is_leaf and not tensor.is_leaf:
            tensor.detach_()
        with sys.modules["torch"].inference_mode(tensor.is_inference()), sys.modules["torch"].no_grad():
            tensor.data = storage.copy_(saved)
        version[0] = _version(tensor)

    return Slot(has_changed, restore)


def _version(tensor: Any) -> tuple[int, int]:
    return tensor.data_ptr(), 0 if tensor.is_inference() else tensor._version


def _same_objects(now: Any, before: Any) -> bool:
    return len(now) == len(before) and all(map(operator.is_, now, before))


def _leaves(nest: Any) -> list[Any]:
    parts = nest.values() if isinstance(nest, dict) else nest if isinstance(nest, list | tuple) else None
    return [nest] if parts is None else [leaf for part in parts for leaf in _leaves(part)]


def global_names(code: CodeType) -> set[str]:
    """The names that this code, or code nested in it, may look up among its globals."""
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*map(global_names, inner))


def is_users_own(kind: type | ModuleType) -> bool:
    """Whether a class or a module is defined in the user's own code."""
    module = kind if isinstance(kind, ModuleType) else sys.modules.get(kind.__module__)
    file = vars(module).get("__file__") if module else None
    return not is_library(file) if file else module is None or module.__name__ == "__main__"

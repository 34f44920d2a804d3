"""Bytes that change whenever a Python function's code changes, or a value that it reads from outside itself."""

import io
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from neurofuzz.models.python.snapshot import global_names, is_users_own
from neurofuzz.models.python.user_code import is_library


def fingerprint(function: Callable[..., Any]) -> bytes:
    """Random, and so equal to no other, if the function holds something that can't be pickled."""
    stream = io.BytesIO()
    with suppress(pickle.PicklingError, TypeError, AttributeError, ValueError, RecursionError):
        _ByValue(stream).dump(function)
        return stream.getvalue()
    return os.urandom(32)


class _ByValue(pickle.Pickler):
    """Pickles the user's functions, classes and modules by what they hold, not by name. Nothing reads the result."""

    def reducer_override(self, each: Any) -> Any:
        if isinstance(each, FunctionType):
            inside = [each.__closure__, each.__defaults__, each.__kwdefaults__]
            if is_library(each.__code__.co_filename):
                return dict, (), [each.__module__, each.__qualname__, getattr(each, "__wrapped__", None)]
            return dict, (), [each.__code__, *inside, *map(each.__globals__.get, sorted(global_names(each.__code__)))]
        if isinstance(each, CodeType):
            return dict, (), [each.co_code, each.co_consts, each.co_names, each.co_varnames]
        if isinstance(each, CellType):
            return dict, (), [each.cell_contents]
        if isinstance(each, type | ModuleType) and is_users_own(each):
            members = {name: value for name, value in vars(each).items() if name == "__call__" or name[:2] != "__"}
            return dict, (), [getattr(each, "__bases__", ()), members]
        if isinstance(each, ModuleType):
            return dict, (), [each.__name__]
        if is_users_own(type(each)) and hasattr(each, "__dict__"):
            return dict, (), [type(each), vars(each)]
        return NotImplemented

"""Lets a package offer names without importing them, so that reading a job's options loads nothing heavy."""

import ast
import inspect
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any


def lazy_exports(package: str) -> Callable[[str], Any]:
    """Return a `__getattr__` for the package, which makes its imports under `if TYPE_CHECKING:` on first use."""

    def find(name: str) -> Any:
        if name not in sys.modules[package].__all__:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        return getattr(import_module(_modules_by_name(package)[name]), name)

    return find


@cache
def _modules_by_name(package: str) -> dict[str, str]:
    nodes = ast.walk(ast.parse(inspect.getsource(sys.modules[package])))
    return {each.name: str(node.module) for node in nodes if isinstance(node, ast.ImportFrom) for each in node.names}

"""The only way in which the service loads a target."""

import os
from collections.abc import Collection
from importlib import import_module
from pathlib import Path
from typing import Any

from neurofuzz.errors import InputError, brief, suggest
from neurofuzz.target import loading
from neurofuzz.target.schema import TargetSpec
from neurofuzz.target.target import Target
from neurofuzz.web.intake import keys, networks
from neurofuzz.web.layout import target_file_name


def read(path: Path) -> TargetSpec:
    spec = loading.read_spec(path)
    keys.require_allowed(given_keys(spec))
    return spec


def given_keys(spec: TargetSpec) -> dict[str, Any]:
    return spec.model_dump(by_alias=True, exclude_unset=True)


def build(spec: TargetSpec, folder: Path, name: str, environments: Collection[str] = ()) -> Target:
    """Load a target whose files are in `folder`. `environments` are the plants that the administrator allows."""
    for reference in keys.references(given_keys(spec)):
        reference.require_inside(folder)
    if spec.plant:
        _register(spec.plant.id or "", environments)
    if spec.model.path:
        networks.require_pure(folder / spec.model.path)
    # Under the name that it is exported by, so that the command line knows it for the same target.
    return loading.build(spec, folder, folder / target_file_name(name))


def seen_from(root: Path, folder: Path, given: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of a target file in `folder`, with the paths of files that exist made relative to `root`."""

    def moved(reference: keys.FileReference) -> str:
        exists = (folder / keys.file_of(reference)).exists()
        return os.path.relpath((folder / reference.path).resolve(), root.resolve()) if exists else reference.path

    return dict(keys.with_paths(given, moved))


def _register(plant: str, environments: Collection[str]) -> None:
    """Require an allowed environment. One that is allowed as MODULE:ID is registered by importing its module."""
    modules = {name: module for module, _, name in (each.rpartition(":") for each in environments)}
    if plant not in modules:
        raise InputError(
            f"plant.id: '{plant}' is not allowed on this server, since an environment is code. "
            f"{suggest(plant, modules)} The administrator can allow more, with --allow-environment."
        )
    try:
        if modules[plant]:
            import_module(modules[plant])
    except ImportError as error:
        raise InputError(
            f"plant.id: the server can't import {modules[plant]} ({brief(error)}). Tell the administrator."
        ) from error

"""Finds out which runtimes can take part in a hunt."""

from collections.abc import Sequence
from pathlib import Path

from neurofuzz.errors import InputError, for_option, option
from neurofuzz.files import sha256
from neurofuzz.models import backends
from neurofuzz.runtimes.pool import RuntimePool, pool_for
from neurofuzz.runtimes.records import HuntManifest, HuntSettings
from neurofuzz.store.manifest import library_versions


def plan(names: Sequence[str], settings: HuntSettings) -> HuntManifest:
    """With no names, every runtime that can be started; the others are listed as missing."""
    with for_option("runtime"):
        files = list(dict.fromkeys(backends.file_of(name) for name in names or backends.DEFAULT))
        own = {backends.name_of(file): file for file in files if file not in backends.BUILT_IN.values()}
        named = [backends.name_of(file) for file in files]
        if taken := [name for name in own if name in backends.BUILT_IN or named.count(name) > 1]:
            raise InputError(f"there is another runtime named '{taken[0]}'. Rename {own[taken[0]]}.")
    manifest = HuntManifest(
        settings=settings,
        runtimes=dict.fromkeys(named, ""),
        files={name: str(file) for name, file in own.items()},
        hashes={name: sha256(file) for name, file in own.items()},
        missing={},
    )
    pool = assemble(manifest)
    for name in named:
        try:
            manifest.runtimes[name] = pool.traits(name).version
        except InputError as error:
            if names:
                raise InputError(f"{option('runtime')} {name}: {error}.") from error
            manifest.missing[name] = f"{error}."
            del manifest.runtimes[name]
    return manifest


def assemble(manifest: HuntManifest) -> RuntimePool:
    """Starts all the workers at once, so that they load side by side."""
    pool = pool_for(manifest.lineup)
    pool.reference()
    pool.start(manifest.runtimes)
    return pool


def require_unchanged(manifest: HuntManifest) -> None:
    """Otherwise the rest of the hunt would not be that of its start."""
    for name, file in manifest.files.items():
        if not Path(file).is_file() or sha256(Path(file)) != manifest.hashes[name]:
            raise InputError(f"{file} changed since this hunt began. Restore it, or start a new hunt.")
    assemble(manifest).require_versions(manifest.runtimes)
    now = library_versions()
    for name, before in manifest.versions.items():
        if now[name] != before:
            raise InputError(f"this hunt began with {name} {before}, not {now[name]}. Restore it, or start a new hunt.")

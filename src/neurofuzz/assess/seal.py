"""SHA256SUMS: the hash of every file of evidence in an assessment's folder, in the form that `sha256sum -c` reads.

The summary and the document are not in it. They hold its own hash, and are checked by making them again.
"""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from neurofuzz import files
from neurofuzz.assess.steps import JOURNAL, ORIGINAL, STEPS
from neurofuzz.scan.run import ScanRun
from neurofuzz.store.directory import MANIFEST

SUMS = "SHA256SUMS"
PARTS = (MANIFEST, JOURNAL, ORIGINAL, *(step.name for step in STEPS))


def write(folder: Path) -> None:
    lines = [f"{files.sha256(folder / name)}  {_escaped(name)}\n" for name in _evidence(folder)]
    files.write_text(folder / SUMS, "".join(lines))


def fingerprint(folder: Path) -> str:
    return files.sha256(folder / SUMS) if (folder / SUMS).is_file() else ""


def listed(folder: Path) -> dict[str, str]:
    """Read each file's hash, by its name."""
    lines = (folder / SUMS).read_text(encoding="utf-8", errors="replace").split("\n")
    return {name: digest for digest, _, name in (line.rstrip("\r").partition("  ") for line in lines if line)}


def differences(folder: Path) -> list[str]:
    """Name each listed file that is missing or has changed. Only files of the folder itself are opened."""
    if not (folder / SUMS).is_file():
        return [f"{SUMS} is missing."]
    present = {_escaped(name): folder / name for name in _evidence(folder)}
    return [
        f"{name} is missing." if name not in present else f"{name} has changed: its hash is not the one in {SUMS}."
        for name, digest in listed(folder).items()
        if name not in present or files.sha256(present[name]) != digest
    ]


def unlisted(folder: Path) -> list[str]:
    """Name the files that lie among the evidence, and are not in the list."""
    known = listed(folder) if (folder / SUMS).is_file() else {}
    return [name for name in _evidence(folder) if _escaped(name) not in known]


def make_portable(folder: Path, step: str) -> None:
    """Let a step's manifests name a target in the folder by a relative path, so that the folder can be moved."""
    for file in (folder / step).rglob(MANIFEST):
        keys = json.loads(file.read_bytes())
        for key in ("folder", "target_file"):
            if keys.get(key) and Path(keys[key]).is_absolute() and Path(keys[key]).is_relative_to(folder):
                keys[key] = Path(os.path.relpath(keys[key], file.parent)).as_posix()
        files.write_text(file, json.dumps(keys, indent=2) + "\n")


def keep_recordings(scan: ScanRun) -> None:
    """Copy into a scan's folder the recordings that its findings need. Only a model with state needs any."""
    if not scan.summary.carries_state:
        return
    keys = json.loads((scan.path / MANIFEST).read_bytes())
    for number, source in enumerate(keys["settings"]["options"]["sources"], 1):
        is_needed = any(source["name"] in finding.seed_name for finding in scan.findings)
        for index, path in enumerate(map(Path, source["paths"])):
            if is_needed and path.is_absolute():
                (scan.path / (name := f"source-{number}")).mkdir(exist_ok=True)
                shutil.copyfile(path, scan.path / name / path.name)
                source["paths"][index] = f"{name}/{path.name}"
    files.write_text(scan.path / MANIFEST, json.dumps(keys, indent=2) + "\n")


def _evidence(folder: Path) -> Iterator[str]:
    """Yield the files of each part, without locks, caches and the hidden files that file managers leave."""
    for part in (folder / name for name in PARTS):
        for file in sorted(part.rglob("*")) if part.is_dir() else [part]:
            name = file.relative_to(folder)
            is_litter = file.name in (".lock", ".DS_Store", ".anonymised") or file.name.startswith("._")
            if file.is_file() and not is_litter and "__pycache__" not in name.parts:
                yield name.as_posix()


def _escaped(name: str) -> str:
    return name.encode(errors="backslashreplace").decode().replace("\n", "\\n").replace("\r", "\\r")

"""The folder of a comparison. It takes more runs later, but only on the terms of the first."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from neurofuzz import files
from neurofuzz.compare.plan import ComparisonPlan
from neurofuzz.errors import InputError, OptionError, located, on_command_line
from neurofuzz.store.directory import MANIFEST, RunDirectory

RECORD = "compare.json"


class _BeganWith(BaseModel):
    """compare.json: the settings that later runs must share."""

    format: int = 1
    terms: dict[str, Any]
    digests: dict[str, str] = {}


def require_usable(path: Path) -> None:
    is_empty = path.is_dir() and not any(path.glob("[!.]*"))
    if path.exists() and not is_empty and not (path / RECORD).is_file():
        raise OptionError("out", f"{path} exists, and holds no comparison. Name a new folder.")


@contextmanager
def claimed(path: Path, plan: ComparisonPlan) -> Iterator[None]:
    require_usable(path)
    path.mkdir(parents=True, exist_ok=True)
    with RunDirectory(path).locked():
        record = _record_of(plan)
        if (path / RECORD).is_file():
            earlier = _read(path / RECORD)
            with located(path):
                _require_same(earlier, record)
            _require_same_targets(path, plan)
            record.digests = earlier.digests | record.digests
        files.write_text(path / RECORD, record.model_dump_json(indent=2) + "\n")
        yield


def _record_of(plan: ComparisonPlan) -> _BeganWith:
    terms = plan.shared
    given = {"--tests": terms.tests, "--time": terms.seconds, "--black-box": terms.black_box}
    # A feature network may be named later. Where it steers a search, its digest is held instead.
    given |= {f"--set {key}": value for key, value in terms.overrides.items() if key != "features"}
    digests = {
        f"search.{key} of {each.folder.as_posix()}": digest
        for each in plan.configurations
        for key, digest in each.digests.items()
    }
    return _BeganWith.model_validate_json(_BeganWith(terms=given, digests=digests).model_dump_json())


def _read(path: Path) -> _BeganWith:
    try:
        return _BeganWith.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Restore it from a copy, or name a new folder.") from error


def _require_same(earlier: _BeganWith, now: _BeganWith) -> None:
    for flag in earlier.terms | now.terms:
        before, given = (each.terms.get(flag) for each in (earlier, now))
        # A profile may be named by another path. Its digest is compared below.
        if before != given and not (flag == "--set profile" and before and given):
            name = flag if on_command_line.get() else flag.split()[-1].removeprefix("--").replace("-", "_")
            began = f"without {name}" if before is None or before is False else f"with {name} {before}"
            raise InputError(f"this comparison began {began}. Give the same again, or name a new folder.")
    if changed := [name for name, digest in now.digests.items() if earlier.digests.get(name, digest) != digest]:
        raise InputError(f"{changed[0]} changed since this comparison began. Restore it, or name a new folder.")


def _require_same_targets(path: Path, plan: ComparisonPlan) -> None:
    for folder, target in {each.folder.parent: each.target for each in plan.configurations}.items():
        if manifest := next((path / folder).glob(f"*/*/{MANIFEST}"), None):
            with located(manifest.parent):
                RunDirectory(manifest.parent).manifest().require_unchanged(target)

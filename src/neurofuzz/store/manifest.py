"""manifest.json: what was tested, and how. It is written once and never changed."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from neurofuzz.errors import InputError
from neurofuzz.files.validation import Section, validate
from neurofuzz.limits.limit import Limits
from neurofuzz.models.base import Arrays
from neurofuzz.models.runner import BatchingMode
from neurofuzz.space.cohort import PATIENTS
from neurofuzz.target.limits import build_limits
from neurofuzz.target.schema import TargetSpec
from neurofuzz.target.search_spec import SearchSpec
from neurofuzz.target.target import Target

FORMAT = 1
_PACKAGES = ("neurofuzz", "numpy", "onnx", "onnxruntime", "torch", "pillow")


class Settings(Section):
    """A search's budget, seed and strategy. With the target, they decide every test."""

    tests: Annotated[int, Field(gt=0)] | None
    most_tests: int | None = None  # `tests` doubles, up to this, while the search is too weak to support a pass
    seconds: Annotated[float, Field(gt=0)] | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    black_box: bool = False
    device: str = "cpu"
    search: SearchSpec
    options: dict[str, Any] = Field(default_factory=dict)  # a job's own
    # The user's own code, which can't be stored. The manifest names it under `objects`.
    own_strategy: Any = Field(default=None, exclude=True)
    own_mutators: Any = Field(default=(), exclude=True)

    @property
    def strategy_name(self) -> str:
        own = self.own_strategy
        return self.search.strategy if own is None else str(getattr(own, "__name__", type(own).__name__))


def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


class JobManifest(BaseModel):
    """The part of a manifest that every job has."""

    format: int = FORMAT
    job: str = "run"  # the command that made the directory
    started: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    options: dict[str, Any] = {}  # those that were given
    objects: dict[str, str] = {}  # the names of those that were Python objects, which `resume` must be given again
    versions: dict[str, str] = Field(default_factory=library_versions)


class Manifest(JobManifest):
    """The manifest of a search: its target, hashes of the model and seeds, and its settings."""

    name: str
    target: dict[str, Any]
    target_file: str | None
    folder: str
    model_kind: str
    model_is_live: bool
    outputs: dict[str, list[int]]
    seeds: int
    hashes: dict[str, dict[str, str]]
    behaviour: list[float]
    settings: Settings
    baseline: str | None = None  # the run that this one is compared with, as it was named

    @classmethod
    def of(cls, target: Target, settings: Settings) -> "Manifest":
        return cls(
            name=target.name,
            target=target.spec.as_written(),
            target_file=str(target.path) if target.path else None,
            folder=str(target.folder),
            model_kind=target.runner.model.kind,
            model_is_live=target.is_live,
            outputs={name: list(array.shape[1:]) for name, array in target.runner.fingerprint.items()},
            seeds=len(target.space.seeds),
            hashes=target.hashes(),
            behaviour=[] if target.runner.batching is BatchingMode.UNREPEATABLE else _digest(target.runner.fingerprint),
            settings=settings,
        )

    @property
    def spec(self) -> TargetSpec:
        return validate(TargetSpec, self.target)

    def limits(self) -> Limits:
        return build_limits(self.spec, {name: tuple(shape) for name, shape in self.outputs.items()}, self.seeds)

    def change_in(self, target: Target) -> str | None:
        """Name what differs between this run's target and the given one, if anything does."""
        now = Manifest.of(target, self.settings)
        # A format 1 run may list fewer files: not those that the model's code opened.
        if not self.hashes["model"].items() <= now.hashes["model"].items() or any(now.hashes["model"]) > any(
            self.hashes["model"]
        ):
            return "the model"
        if now.hashes["seeds"] != self.hashes["seeds"]:
            is_cohort = now.hashes["seeds"].get(PATIENTS) != self.hashes["seeds"].get(PATIENTS)
            return "the table of patients" if is_cohort else "the seeds"
        # The order of inputs and limits is the order of columns in a checkpoint.
        orders = [[list(each.target.get(key, ())) for key in ("inputs", "limits")] for each in (now, self)]
        if now.target != self.target or orders[0] != orders[1]:
            return "the target file"
        # Code may load its weights from anywhere, so its outputs are compared as well.
        same_size = len(now.behaviour) == len(self.behaviour)
        return None if same_size and np.allclose(now.behaviour, self.behaviour, 1e-5, 0) else "the model's behaviour"

    def require_unchanged(self, target: Target) -> None:
        if change := self.change_in(target):
            raise InputError(f"{change} changed since this run began. Restore it, or start a new run.")


def _digest(outputs: Arrays) -> list[float]:
    sizes = [np.nan_to_num(abs(array.astype(np.float64)), posinf=0).ravel() for array in outputs.values()]
    return [
        float(min(part.sum(), 1e300)) for size in sizes[:8] for part in np.array_split(size, min(size.size, 16) or 1)
    ]

"""The [search] table of a target file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from neurofuzz.files import user_path
from neurofuzz.files.validation import Section, validate

HUB_PREFIX = "hf:"


def _listed(given: Any) -> Any:
    """One name needs no brackets. A PyTorch layer may be named by a number."""
    names = given if isinstance(given, list | tuple) else [given]
    return [str(name) if type(name) is int else name for name in names]


Names = Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]
Location = Annotated[str, Field(min_length=1)]


class SearchSpec(Section):
    """The [search] table. Where a key is None, each strategy has a default of its own."""

    strategy: str = "auto"
    batch: Annotated[int, Field(gt=0, le=65536)] | None = None
    piece: Annotated[int, Field(gt=0, le=65536)] | None = None
    faults: bool = True
    methods: Names | None = None
    mutations: Names | None = None
    bins: Annotated[int, Field(gt=0, le=10_000)] | None = None
    cap: Annotated[float, Field(gt=1)] | None = None
    threshold: Annotated[float, Field(ge=0, lt=1)] | None = None
    top: Annotated[int, Field(gt=0)] | None = None
    layers: Names | None = None
    profile: Location | None = None
    profile_size: Annotated[int, Field(ge=2, le=100_000)] | None = None
    features: Location | None = None
    surrogate: Location | None = None
    corpus_mb: Annotated[float, Field(gt=0, le=900)] = 32

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A copy with these keys changed. Their paths are relative to the working folder, not to the target file."""
        given = {key: value for key, value in changes.items() if value is not None}
        for key in ("profile", "features", "surrogate"):
            if (place := given.get(key)) and isinstance(place, str | Path) and not str(place).startswith(HUB_PREFIX):
                given[key] = str(user_path(Path.cwd(), place))
        return validate(type(self), self.model_dump(exclude_none=True) | given)

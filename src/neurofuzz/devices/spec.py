"""The keys of the [device] and [patients] tables."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from neurofuzz.files.validation import Section

Cell = str | bool | int | float


def _listed(given: Any) -> Any:
    """One text needs no brackets, and a heading or an id may be a number."""
    return [str(each) if type(each) is int else each for each in (given if isinstance(given, list) else [given])]


Texts = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_listed), Field(min_length=1)]


class DeviceSpec(Section):
    """The [device] table."""

    electrodes: str | list[dict[str, Cell]] | None = None
    sheet: str = ""
    implant: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    order: list[str] | Literal["rows"] | None = None
    units: dict[str, str] = Field(default_factory=dict)
    every: dict[str, Cell] = Field(default_factory=dict)
    raster: bool = True
    slot: str | None = None


class PatientsSpec(Section):
    """The [patients] table."""

    table: Texts
    id: Annotated[str, Field(min_length=1)]
    sheet: Texts | None = None
    electrode: str | None = None  # the column that names the electrode, where a patient has a row for each
    only: Texts | None = None  # the patients to test

"""The keys of the [device] table."""

from typing import Any, Literal

from pydantic import Field

from neurofuzz.files.validation import Section

Cell = str | bool | int | float


class DeviceSpec(Section):
    """The [device] table."""

    electrodes: str | list[dict[str, Cell]] | None = None
    implant: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    order: list[str] | Literal["rows"] | None = None
    units: dict[str, str] = Field(default_factory=dict)
    every: dict[str, Cell] = Field(default_factory=dict)
    raster: bool = True
    slot: str | None = None

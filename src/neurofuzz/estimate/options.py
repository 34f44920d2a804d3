"""The options of `neurofuzz estimate`."""

from pathlib import Path
from typing import Literal

from neurofuzz.jobs.options import (
    DEFAULT_TESTS,
    JobOptions,
    Seconds,
    option,
    property_option,
    tests_option,
    time_option,
)

_SHARE = {"ge": 0, "le": 1}


class EstimateOptions(JobOptions):
    """The options of `neurofuzz estimate`.

    Exits 0 once there is an estimate, whether or not it met violations.
    """

    folder_suffix = "estimate"

    tests: int = tests_option("The tests to spend.", DEFAULT_TESTS)
    time: Seconds | None = time_option("Stop after this long, with a wider interval.")
    property: Path | None = property_option()
    distribution: Literal["uniform", "natural"] | None = option(
        None, "How the inputs are drawn.", shown_default="natural if there are seeds"
    )
    strength: float | None = option(None, "Scales the natural transformations.", _SHARE, shown_default="1")
    noise: float | None = option(None, "Sensor noise, as a share of the range.", _SHARE, shown_default="0.02")
    rate: str | float | None = option(None, "The frame rate, for violations per hour.", metavar="30Hz")

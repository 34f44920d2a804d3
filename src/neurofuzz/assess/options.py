"""The options of `neurofuzz assess`."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from neurofuzz.jobs.options import JobOptions, PathText, Seconds, Words, as_list, option, tests_option, time_option

DEFAULT_SECONDS = 600
_RECORDINGS = "Recordings"


class AssessOptions(JobOptions):
    """The options of `neurofuzz assess`.

    Exits 0 if every limit is proved or well searched, 1 on a violation, and 3 if the evidence falls short.
    With --fix, that is the verdict on the fixed model.
    """

    folder_suffix = "assessment"

    tests: int | None = tests_option("The most tests for each step, apart from the recordings.", shown_default="auto")
    time: Seconds | None = time_option("The time for all steps together.", shown_default="at most 10m")
    fix: bool = option(False, "Go on to add a limiter, prove it, and measure what it costs.")
    device: str = option("auto", "Where to search: cpu, cuda, or auto for a GPU if there is one.", local=True)
    data: Annotated[list[PathText], BeforeValidator(as_list)] | None = option(  # type: ignore[assignment]
        None, "Recordings to run frame by frame. May be repeated.", kind=Path, metavar="PATH", group=_RECORDINGS
    )
    rate: str | float | None = option(
        None, "The frame rate, for rates per hour.", metavar="30Hz", shown_default="the file's", group=_RECORDINGS
    )
    channels: Words | None = option(
        None, "The channels of an EDF file, in the model's order.", metavar="A,B", group=_RECORDINGS
    )

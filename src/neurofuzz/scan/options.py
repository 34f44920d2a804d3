"""The options of `neurofuzz scan`."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from neurofuzz.jobs.options import JobOptions, PathText, Seconds, Words, as_list, option, tests_option, time_option


class ScanOptions(JobOptions):
    """The options of `neurofuzz scan`.

    Exits 0 if every frame keeps the limits, 1 on a violation, and 3 if any part could not be scanned.
    """

    folder_suffix = "scan"

    data: Annotated[list[PathText], BeforeValidator(as_list)] | None = option(  # type: ignore[assignment]
        None,
        "Videos, pictures, sound, arrays (.npy, .npz, HDF5, MATLAB) or EDF files, and folders of them.",
        kind=Path,
        metavar="DATA...",
        positional=True,
        required=True,
    )
    tests: int | None = tests_option("Stop after this many frames. What is left gives no pass.", shown_default="all")
    time: Seconds | None = time_option("Stop after this long. What is left gives no pass.")
    rate: str | float | None = option(
        None,
        "The rate of arrays, and of folders whose pictures are frames.",
        metavar="30Hz",
        shown_default="the file's",
    )
    channels: Words | None = option(None, "The channels of an EDF file, in the model's order.", metavar="A,B")

"""The options of `neurofuzz prove`."""

from pathlib import Path

from neurofuzz.jobs.options import JobOptions, Seconds, option, property_option, tests_option, time_option


class ProveOptions(JobOptions):
    """The options of `neurofuzz prove`.

    Exits 0 if all are proved, 1 if one is violated, and 3 if one is left open.
    """

    folder_suffix = "prove"

    tests: int | None = tests_option("The most tests for the search that runs beside the bounds.")
    time: Seconds = time_option("The most time to spend.", 60, shown_default="60s")
    property: Path | None = property_option()
    radius: bool = option(
        False,
        "Also find, for each seed, the largest change of its pixels within which every limit is proved, "
        "and the smallest at which a violation is known. Most of the time then goes to this.",
    )

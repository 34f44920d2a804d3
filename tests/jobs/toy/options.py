from neurofuzz.jobs.options import JobOptions, option


class SweepOptions(JobOptions):
    """The options of `neurofuzz sweep`."""

    folder_suffix = "sweep"

    levels: int = option(5, "How many grey levels to try.", {"ge": 2})

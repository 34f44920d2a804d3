from neurofuzz.jobs.options import JobOptions, option


class SweepOptions(JobOptions):
    """Exits 1 if a level breaks a limit."""

    folder_suffix = "sweep"

    levels: int = option(5, "How many grey levels to try.", {"ge": 2})

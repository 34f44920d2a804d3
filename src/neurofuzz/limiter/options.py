"""The options of `neurofuzz limit`."""

from neurofuzz.jobs.options import JobOptions, PathText, Seconds, data_option, tests_option, time_option

DEFAULT_TESTS = 20_000


class LimitOptions(JobOptions):
    """The options of `neurofuzz limit`.

    Writes model.onnx and target.toml. Exits 0 if they pass every check, and 3 if not.
    """

    folder_suffix = "limited"

    tests: int | None = tests_option("The tests of the search that checks it.", shown_default=str(DEFAULT_TESTS))
    time: Seconds | None = time_option("The most time for that search. Alone, it lifts the cap on tests.")
    data: PathText | None = data_option("Ordinary inputs to measure its effect on", shown_default="the seeds")

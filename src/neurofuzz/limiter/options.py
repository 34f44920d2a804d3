"""The options of `neurofuzz limit`."""

from pathlib import Path
from typing import Any

from neurofuzz.jobs.options import JobOptions, PathText, Seconds, data_option, option, tests_option, time_option

DEFAULT_TESTS = 20_000


class LimiterOptions(JobOptions):
    """Put a limiter behind the model, so that no output can break a limit, and prove the written file.

    Writes model.onnx, target.toml and limiter.onnx. Exits 0 if they pass every check, and 3 if not.
    """

    folder_suffix = "limited"

    tests: int | None = tests_option("The tests of the search that checks it.", shown_default=str(DEFAULT_TESTS))
    time: Seconds | None = time_option(
        "The most time for that search. If no number of tests is given as well, they are not capped."
    )
    data: PathText | None = data_option("Ordinary inputs to measure its effect on", shown_default="the seeds")
    loss: Any = option(
        None, "Show loss(outputs, inputs, labels) before and after.", kind=Path, metavar="FILE.py:NAME", local=True
    )
    percept: Any = option(
        None, "Show percept(outputs, inputs) before and after.", kind=Path, metavar="FILE.py:NAME", local=True
    )
    alone: bool = option(False, "Write only the limiter, for an encoder that runs elsewhere.")

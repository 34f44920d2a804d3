"""The options of `neurofuzz harden`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from neurofuzz.jobs import options as common
from neurofuzz.jobs.options import DEFAULT_TESTS, JobOptions, PathText, Seconds, option

DEFAULT_SECONDS, DEFAULT_DRIFT, MOST_ROUNDS = 300, 0.03, 100


class HardenOptions(JobOptions):
    """The options of `neurofuzz harden`.

    Writes model.onnx and target.toml. Exits 0 once they are searched, even if violations remain.
    """

    folder_suffix = "hardened"

    tests: int = common.tests_option("The most tests of the search before, and after.", DEFAULT_TESTS)
    time: Seconds | None = common.time_option("The most time to take, all included.", shown_default="5m")
    data: PathText | None = common.data_option("Ordinary inputs to train on", shown_default="the seeds")
    labels: PathText | None = option(None, "The labels of the data.", kind=Path, metavar="PATH")
    rounds: int | None = option(None, "The most rounds. Without a time as well, the result is repeatable.", {"ge": 1})
    drift: float = option(DEFAULT_DRIFT, "How far behaviour on ordinary inputs may move.", {"gt": 0, "lt": 1})
    loss: Any = option(
        None, "Keep loss(outputs, inputs, labels), not the outputs.", kind=Path, metavar="FILE.py:NAME", local=True
    )
    freeze: Annotated[list[str], BeforeValidator(common.as_list)] = option(
        [], "Leave these weights alone, as in 'stem.*'.", metavar="PATTERN"
    )

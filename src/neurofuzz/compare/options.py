"""The options of `neurofuzz compare`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from neurofuzz.jobs import options as common
from neurofuzz.jobs.options import ClusterOptions, Overrides, Seconds, Words, option

DEFAULT_TESTS, DEFAULT_OUT = 10_000, "runs/compare"


class CompareOptions(ClusterOptions):
    """The options of `neurofuzz compare`.

    Exits 0 once every run has a verdict, whatever they found, and 3 if one has none.
    """

    target: Annotated[list[Any], BeforeValidator(common.as_list)] = option(
        [], "Target files.", kind=Path, metavar="TARGET...", positional=True, required=True
    )
    out: Path | None = option(None, "Name it again to carry on.", metavar="DIR", shown_default=DEFAULT_OUT, local=True)
    tests: int | None = common.tests_option("The tests of each run.", shown_default=str(DEFAULT_TESTS))
    time: Seconds | None = common.time_option("The time of each run. Without a number of tests, those are not capped.")
    seed: int = option(0, "The first seed.", {"ge": 0})
    seeds: int = option(5, "How many runs of each, with one seed after another.", {"ge": 1, "le": 1000})
    strategy: Words = option([], "Which strategies.", metavar="NAME,NAME", shown_default="all that can run")
    features: common.PathText | None = option(
        None, "A pretrained network, for div-approx and input diversity.", metavar="FILE|hf:ID", local=True
    )
    black_box: bool = option(False, "Use only the models' outputs.")
    overrides: Overrides = common.overrides_option()
    names: list[str] = option([], "What to call each target in the results.", python_only=True)

    def default_out(self) -> Path:
        return Path(DEFAULT_OUT)

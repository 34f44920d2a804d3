"""The options of `neurofuzz guard`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from neurofuzz.errors import OptionError
from neurofuzz.jobs import options as common
from neurofuzz.jobs.options import JobOptions, PathText, Seconds, option

DEFAULT_TESTS, LONGER_TESTS, DEFAULT_SECONDS = 20_000, 100_000, 120
DEFAULT_DETECTOR, DEFAULT_ROUNDS = "combined", 4
SourceRule = Literal["auto", "files", "inputs"]


def _rate(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    try:
        return float(given.strip().removesuffix("%")) / (100 if "%" in given else 1)
    except ValueError:
        raise OptionError("false_alarms", f"'{given}' is not a rate. Write one such as 0.01 or 1%.") from None


class GuardOptions(JobOptions):
    """The options of `neurofuzz guard`.

    Writes model.onnx and target.toml. Exits 0 once they are checked, even if the guard was evaded.
    """

    folder_suffix = "guarded"

    tests: int | None = common.tests_option("For each search.", shown_default=str(DEFAULT_TESTS))
    time: Seconds | None = common.time_option("For each search.", shown_default="2m")
    data: Annotated[list[PathText], BeforeValidator(common.as_list)] = option(  # type: ignore[assignment]
        [], "Ordinary inputs to add to the seeds, in any of their forms. May be repeated.", kind=Path, metavar="PATH"
    )
    false_alarms: Annotated[float, BeforeValidator(_rate)] | None = option(
        None, "The share of ordinary inputs to flag.", kind=str, metavar="RATE", shown_default="1%, or more for few"
    )
    sources: SourceRule = option("auto", "What is independent of the rest: inferred, each file, or each input.")
    variations: bool | None = option(None, "Count natural variations as ordinary.", shown_default="for a few seeds")
    detector: Any = option(DEFAULT_DETECTOR, "combined, netchopper, mmutant, mahalanobis or surprise.", kind=str)
    mutants: int | None = option(None, "How many mutants the detector has. Fewer are faster.", shown_default="10")
    rounds: int | None = option(
        None,
        "The most searches whose findings the guard learns from, before the two that check it.",
        {"ge": 0, "le": 100},
        shown_default=f"{DEFAULT_ROUNDS} for {DEFAULT_DETECTOR}, else 0",
    )
    is_built: bool = option(False, "Only check the guard that `build` wrote into `out`.", python_only=True)

"""The options of `neurofuzz run`."""

from pathlib import Path
from typing import Any

from neurofuzz.jobs.options import ClusterOptions, Overrides, option, overrides_option, property_option

MOST_TESTS = 400_000  # to which a run with no budget carries on, while it is too weak to support a pass


class SearchOptions(ClusterOptions):
    """The options of `neurofuzz run`.

    Exits 0 if none is found, 1 on a violation, and 3 if the search was too weak or could not have found one.
    With no budget given, it spends 100,000 tests, and up to 400,000 to settle a verdict.
    """

    property: Path | None = property_option()
    strategy: Any = option(None, "How to search.", kind=str, shown_default="auto")
    mutators: Any = option(None, "Functions that vary inputs, beside the built-in ones.", python_only=True)
    black_box: bool = option(False, "Use only the model's outputs.")
    device: str = option("auto", "Where to search: cpu, cuda, or auto for a GPU if there is one.", local=True)
    overrides: Overrides = overrides_option()
    baseline: Any = option(None, "Replay this run's findings first, and compare.", kind=Path, metavar="OLD_RUN")

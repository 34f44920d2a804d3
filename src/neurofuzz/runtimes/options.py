"""The options of `neurofuzz runtimes`."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from neurofuzz.errors import OptionError
from neurofuzz.jobs import options as common
from neurofuzz.jobs.options import ClusterOptions, PathText, Seconds, Words, option

DEFAULT_TESTS = 20_000
_GENERATED, _OWN = "Without TARGET: generated models", "With TARGET: your own model"


class RuntimesOptions(ClusterOptions):
    """The options of `neurofuzz runtimes`.

    Exits 0 if they agree, 1 on a disagreement, and 3 if one of them could not be judged.
    """

    folder_suffix = "runtimes"

    target: Any = option(None, "A target file.", kind=Path, metavar="[TARGET]", positional=True)
    time: Seconds | None = common.time_option("The most time to search. With TARGET, it lifts the cap on tests.")
    models: int = option(5000, "How many to try.", {"ge": 1, "le": 10_000_000}, group=_GENERATED)
    runtime: Words = option(
        [], "Test these: names, or .py files.", metavar="NAME,NAME", shown_default="all", group=_GENERATED, local=True
    )
    vary: Any = option(
        None, "Start from your own .onnx or target file.", kind=Path, metavar="FILE", group=_GENERATED, local=True
    )
    generator: Literal["agent", "random"] = option("agent", "What draws the models.", group=_GENERATED)
    timeout: Seconds = option(
        10.0, "For one model on one runtime.", kind=str, metavar="10s", shown_default="10s", group=_GENERATED
    )
    memory_mb: int = option(2048, "For one model on one runtime.", {"ge": 64}, group=_GENERATED, local=True)
    against: Words = option(
        [],
        "Runtimes, float16, int8, or files.",
        metavar="NAME,FILE",
        shown_default="all runtimes",
        group=_OWN,
        local=True,
    )
    tolerance: float = option(0.01, "The gap allowed, as a share of a signal.", {"gt": 0}, group=_OWN)
    tests: int | None = common.tests_option("The most tests to spend.", shown_default=str(DEFAULT_TESTS), group=_OWN)
    data: PathText | None = common.data_option("Ordinary inputs to use as the seeds", group=_OWN)

    @model_validator(mode="after")
    def _suits_the_mode(self) -> Self:
        for each in self.parameters():
            if each.name in self.model_fields_set and each.presentation.group == (_GENERATED if self.target else _OWN):
                use = "generated models. Leave out" if self.target else "your own model. Name a"
                raise OptionError(each.name, f"this is for {use} TARGET.")
        return self

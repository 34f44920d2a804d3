"""The `run` job, and `fuzz`, which starts it from Python."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, cast

from neurofuzz.engine.events import Listener, ignore
from neurofuzz.errors import OptionError, for_option, on_command_line
from neurofuzz.execution.gpu import chosen_device
from neurofuzz.jobs import life
from neurofuzz.jobs.options import DEFAULT_TESTS, Location
from neurofuzz.jobs.search.base import SearchJob
from neurofuzz.jobs.search.options import MOST_TESTS, SearchOptions
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.store.baseline import Baseline
from neurofuzz.store.evidence import Evidence
from neurofuzz.strategies import Mutators, StrategyFactory
from neurofuzz.target.search_spec import SearchSpec
from neurofuzz.target.target import Target

_MOST_TESTS_A_PATIENT = 2_000  # to which a run with no budget carries on, in a large cohort


def fuzz(
    target: Target | Location,
    out: Location | None = None,
    *,
    tests: int | None = None,
    time: float | str | None = None,
    seed: int = 0,
    data: Location | None = None,
    strategy: str | StrategyFactory | None = None,
    mutators: Mutators = (),
    listener: Listener = ignore,
    report: bool = True,
    **options: Any,
) -> SearchRun:
    """Search for inputs that break the target's limits.

    Args:
        target: A target from `load`, or the path of a target file.
        out: A new folder for the run. Without one, the run lasts as long as the returned object does.
        tests: The most tests to spend. Without it or `time`: 100,000, and up to 400,000 to settle a verdict.
        time: The most time to search, in seconds or as text such as "5m".
        seed: The same seed gives the same findings.
        data: Ordinary inputs to use as the main input's seeds, in any form that seeds may have.
        strategy: The name of a built-in strategy, or your own `Strategy` subclass, or a function that makes one.
        mutators: Functions `mutate(values, rng) -> values`, which the default strategy uses beside its own.
        listener: A function that is given each event of `neurofuzz.engine.events`.
        report: Whether to write the report into `out`.
        **options: `black_box`, `device`, `workers`, `ray`, `baseline` and `property`, as on the command line, and
            any key of the target's [search] table.

    Raises:
        InputError: An argument, the target or a file is wrong.
    """
    overrides = {key: options.pop(key) for key in options.keys() & SearchSpec.model_fields.keys()}
    common: dict[str, Any] = {"target": target, "out": out, "tests": tests, "time": time, "seed": seed, "data": data}
    own: dict[str, Any] = {"strategy": strategy, "mutators": mutators or None, "overrides": overrides}
    return cast(SearchRun, life.start("run", listener=listener, report=report, **common | own | options))


def overridden(search: SearchSpec, overrides: Mapping[str, Any]) -> SearchSpec:
    """Apply overrides to a [search] table. On the command line, an error names `--set`."""
    with for_option("set") if on_command_line.get() else nullcontext():
        return search.updated(overrides)


class FuzzJob(SearchJob[SearchOptions]):
    """Searches with the strategy that the options or the target name."""

    def settings(self) -> dict[str, Any]:
        options = self.options
        most_tests = max(MOST_TESTS, _MOST_TESTS_A_PATIENT * len(self.target.space.cohort or ()))
        named = {"strategy": options.strategy} if isinstance(options.strategy, str) else {}
        return {
            "tests": options.tests or (None if options.time else DEFAULT_TESTS),
            "most_tests": None if options.tests or options.time else most_tests,
            "black_box": options.black_box,
            "device": chosen_device(self.target, options.device, bool(options.workers or options.ray)),
            "search": overridden(self.target.spec.search, options.overrides | named),
        }

    def baseline(self) -> Baseline | None:
        if (old := self.options.baseline) is None:
            return None
        if not isinstance(old, Evidence | str) and not hasattr(old, "__fspath__"):
            raise OptionError("baseline", f"{type(old).__name__} won't do. Give an earlier search, or its folder.")
        with for_option("baseline"):
            evidence = old if isinstance(old, Evidence) else Evidence(old)
        only = self.target.spec.patients and self.target.spec.patients.only
        return evidence.as_baseline(evidence.findings_of(only) if only and evidence.patient_names else None)

    def user_code(self) -> dict[str, Any]:
        strategy = None if isinstance(self.options.strategy, str) else self.options.strategy
        return {"own_strategy": strategy, "own_mutators": self.options.mutators or ()}

"""A pytest fixture that makes a safety test three lines. It loads with every pytest run, so it imports little."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from neurofuzz.jobs.search.run import SearchRun


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("neurofuzz").addoption(
        "--neurofuzz-out", metavar="DIR", type=Path, help="Keep each neurofuzz run in DIR, not in a temporary folder."
    )


@pytest.fixture
def assert_no_violation(request: pytest.FixtureRequest, tmp_path: Path) -> Callable[..., "SearchRun"]:
    """Takes the arguments of neurofuzz.fuzz, and fails the test on a violation or on no verdict."""

    def check(target: Any, **settings: Any) -> "SearchRun":
        __tracebackhide__ = True
        from neurofuzz.jobs.options import unused_directory
        from neurofuzz.jobs.search.job import fuzz

        folder = request.config.getoption("--neurofuzz-out") or tmp_path
        name = re.sub(r"[^\w-]+", "-", request.node.nodeid)[-100:].strip("-")
        settings.setdefault("out", unused_directory(folder, name))
        run = fuzz(target, **settings)
        if run.summary.status == "interrupted":
            raise KeyboardInterrupt
        if not run.passed:
            pytest.fail(_explanation(run), pytrace=False)
        return run

    return check


def _explanation(run: "SearchRun") -> str:
    from neurofuzz.report import wording
    from neurofuzz.report.text import printable
    from neurofuzz.store.directory import REPORT

    lines = [". ".join(wording.headline(run.summary))]
    lines += [f"  {problem.worst}; {wording.origin(problem.lead)}" for problem in run.problems]
    lines += [f"Against the baseline: {run.summary.baseline}."] if run.summary.baseline else []
    lines += [run.summary.strength] * run.summary.too_weak
    lines += [*run.summary.doubts, *(run.warnings or [f"Report: {run.path / REPORT}"])]
    return "\n".join(map(printable, lines))

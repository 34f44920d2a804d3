"""Shows a job as it runs: a bar on a terminal, plain lines elsewhere. Both go to standard error."""

import time
from typing import Self

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from neurofuzz.cli.console import console, text, warn
from neurofuzz.cli.supervisor import exit_at_worst_with
from neurofuzz.engine.events import Ended, Event, Found, Message, Progressed, Started, Tested
from neurofuzz.report.text import printable
from neurofuzz.store.summary import VIOLATION

_SECONDS_BETWEEN_LINES = 10.0


class ProgressDisplay:
    """A listener. It also notes a violation as soon as one is saved, so that a later crash still exits 1."""

    def __init__(self, fails_on_violation: bool) -> None:
        self._fails_on_violation, self._console = fails_on_violation, console(stderr=True)
        status = TextColumn("{task.description}", markup=False)
        columns = (BarColumn(), TaskProgressColumn(), status, TimeRemainingColumn())
        is_hidden = self._console.quiet or not self._console.is_terminal
        self._bar = Progress(*columns, console=self._console, transient=True, disable=is_hidden)
        self._task = self._bar.add_task("", total=1)
        self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def __call__(self, event: Event) -> None:
        match event:
            case Started():
                self._settings = event.settings
                self._line(event.activity + f", from test {event.tests:,}" * bool(event.tests))
            case Found(test, worst):
                self._line(f"  test {test:,} violates {worst}", is_violation=True)
            case Message(words, is_warning=True):
                warn(words)
            case Message():
                self._line(event.text, event.is_violation)
            case Tested():
                budgets = ((event.tests, self._settings.tests), (event.seconds, self._settings.seconds))
                status = f"{event.tests:,} tests, {event.sites:,} sites violated"
                status += f"; {event.remark}" * bool(event.remark)
                share = max([event.share, *(spent / budget for spent, budget in budgets if budget)])
                self._advance(Progressed(share, status))
            case Progressed():
                self._advance(event)
            case Ended(summary) if summary.exit_code == VIOLATION:
                exit_at_worst_with(VIOLATION)

    def _advance(self, event: Progressed) -> None:
        share = min(event.share, 1)
        self._bar.update(self._task, completed=share, description=printable(event.status))
        self._bar.start()
        if event.is_milestone:
            self._line(f"  {event.status}")
        elif self._bar.disable and time.monotonic() >= self._next_line:
            self._line(f"  {share:.0%}: {event.status}")

    def _line(self, words: str, is_violation: bool = False) -> None:
        if is_violation and self._fails_on_violation:
            exit_at_worst_with(VIOLATION)
        self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
        self._console.print(text(words), soft_wrap=True)

"""The Python interface to a hunt. The command line calls the same functions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from neurofuzz import files
from neurofuzz.api import Location
from neurofuzz.errors import InputError
from neurofuzz.execution.cluster import connected
from neurofuzz.files.validation import validate
from neurofuzz.runtimes import page, panel, saving, session
from neurofuzz.runtimes.judging import Outcome, Verdict, judge
from neurofuzz.runtimes.records import Disagreement, Settings
from neurofuzz.store.directory import REPORT, RunDirectory
from neurofuzz.store.evidence import require_writable
from neurofuzz.store.summary import NO_VERDICT, NOTHING_FOUND, VIOLATION

DEFAULT_MODELS = 1000


@dataclass(frozen=True)
class Replay:
    verdicts: list[tuple[Disagreement, Verdict]]

    @property
    def exit_code(self) -> int:
        outcomes = {verdict.outcome for _, verdict in self.verdicts}
        if any(outcome.is_fault for outcome in outcomes):
            return VIOLATION
        return NOTHING_FOUND if outcomes == {Outcome.AGREES} else NO_VERDICT


class Hunt:
    """A hunt's directory: `Hunt("runs/runtimes")` opens one."""

    def __init__(self, path: Location) -> None:
        self.path = Path(path)
        self.manifest = session.manifest_of(RunDirectory(self.path))
        self.summary = session.summary_of(RunDirectory(self.path), self.manifest)

    @property
    def disagreements(self) -> list[Disagreement]:
        return self.summary.found

    def disagreement(self, number: int) -> Disagreement:
        if not 1 <= number <= len(self.disagreements):
            raise InputError(f"{self.path} has no disagreement {number}. It has {len(self.disagreements)}, from 1.")
        return self.disagreements[number - 1]

    def replay(self, number: int | None = None) -> Replay:
        """Runs the saved models again, or just one, on the runtimes that are installed now."""
        chosen = self.disagreements if number is None else [self.disagreement(number)]
        with panel.dismissing():
            return Replay([(each, self._again(each)) for each in chosen])

    def report(self, path: Location | None = None) -> Path:
        path = self.path / REPORT if path is None else Path(path)
        require_writable(path, ".html")
        files.write_text(path, page.render(self.path, self.manifest, self.summary))
        return path

    def _again(self, disagreement: Disagreement) -> Verdict:
        (model, inputs, expected), name = saving.load(self.path / disagreement.folder), disagreement.runtimes[0]
        try:
            answer = panel.panel_of(self.manifest.lineup).run([name], model, inputs)[name]
        except InputError as error:
            return Verdict(Outcome.UNJUDGED, str(error))
        return judge(expected, answer.found) if answer.outcome is Outcome.UNJUDGED else answer

    def __repr__(self) -> str:
        return f"<Hunt of {self.summary.models:,} models: {self.summary.disagreements} disagreements>"


def _ignore(*_: object) -> None:
    pass


def hunt(
    out: Location,
    *,
    models: int = DEFAULT_MODELS,
    seed: int = 0,
    runtimes: Sequence[str] = (),
    generator: str = "agent",
    timeout: float = 10.0,
    memory_mb: int = 2048,
    listener: session.Listener = _ignore,
    workers: int | None = None,
    ray: str | None = None,
) -> Hunt:
    """Tests runtimes on generated models, and writes the results and a report to `out`.

    `runtimes` are built-in names or .py files; by default, all that are installed. `timeout`, in seconds,
    and `memory_mb` bound one model on one runtime. `workers` and `ray` are as for `neurofuzz.fuzz`.
    """
    given = {"models": models, "seed": seed, "generator": generator, "timeout": timeout, "memory_mb": memory_mb}
    settings = validate(Settings, given)
    with connected(workers, ray) as cluster:
        session.start(runtimes, settings, Path(out), listener, cluster.map if cluster else map)
    return _reported(out)


def resume(
    path: Location, listener: session.Listener = _ignore, *, workers: int | None = None, ray: str | None = None
) -> Hunt:
    """Carries on an interrupted hunt, to the results that it would have had."""
    with connected(workers, ray) as cluster:
        session.resume(Path(path), listener, cluster.map if cluster else map)
    return _reported(path)


def _reported(path: Location) -> Hunt:
    ended = Hunt(path)
    ended.report()
    return ended

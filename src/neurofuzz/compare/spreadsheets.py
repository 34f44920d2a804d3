"""A comparison as CSV: each run, the intervals over seeds, and the curves."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from neurofuzz import files
from neurofuzz.compare import metrics
from neurofuzz.compare.intervals import confidence
from neurofuzz.compare.outcome import CURVES, ConfigurationResults
from neurofuzz.report.spreadsheet import as_csv


def write_spreadsheets(results: Sequence[ConfigurationResults], folder: Path) -> None:
    wanted = [*metrics.SPENT, *metrics.VIOLATIONS, *metrics.by_limit(results), *metrics.DIVERSITY, metrics.COVERAGE]
    columns = metrics.measured(wanted, results)
    runs = [((s.target, s.strategy, seed), outcome) for s in results for seed, outcome in s.outcomes.items()]
    failed = [(s.target, s.strategy, seed, why) for s in results for seed, why in s.failures.items()]
    _write(
        folder / "runs.csv",
        ["target", "strategy", "seed", "no_verdict", *(metric.key for metric in columns)],
        [*((*name, run.doubt, *(metric.read(run) for metric in columns)) for name, run in runs), *failed],
    )
    _write(
        folder / "summary.csv",
        ["target", "strategy", "metric", "median", "low", "high", "seeds", "confidence"],
        (
            (s.target, s.strategy, metric.key, over.median, over.low, over.high, over.seeds, confidence(over.seeds))
            for s in results
            for metric in columns
            if (over := metric.over_seeds(s))
        ),
    )
    _write(
        folder / "curves.csv",
        ["target", "strategy", "seed", *CURVES],
        ((*name, *point) for name, run in runs for point in zip(*map(run.curves.__getitem__, CURVES), strict=True)),
    )


def _write(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    files.write_text(path, as_csv(headings, rows))

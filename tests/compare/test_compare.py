import csv
import json
import os

import numpy as np
import pytest
from torch import nn

import neurofuzz as nf
from neurofuzz.compare import journal, plots
from neurofuzz.engine import events
from tests.support import assert_same_run, cli, cli_process, export_onnx, summary_of, write_target

LOUD = "def model(x): return 150 * x.reshape(len(x), -1)"
QUIET = "def model(x): return 50 * x.reshape(len(x), -1)"
PICTURE = 'shape = [2, 2]\nlayout = "HW"\nrange = [0, 1]'


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def without_time(out):
    return [row | {"seconds": ""} for row in rows_of(out / "runs.csv")]


def compare(out, *arguments, strategy="vo-kmvp", seeds=1, tests=300):
    named = ["--strategy", strategy] if strategy else []
    return cli("compare", *arguments, *named, "--seeds", seeds, *(["--tests", tests] if tests else []), "--out", out)


@pytest.fixture(autouse=True)
def slow_plots_only_where_checked(request, monkeypatch):
    if "plot" not in request.node.name:
        monkeypatch.setattr(plots, "draw_plots", lambda *_: None)


@pytest.fixture
def loud(tmp_path):
    return write_target(tmp_path / "loud", LOUD, PICTURE)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_counts_are_those_of_the_distinct_inputs_of_an_ordinary_run(tmp_path, out):
    # Four levels and four pixels: most inputs come more than once.
    limits = 'peak = "amplitude <= 100 uA"\ntotal = "sum(amplitude) <= 400 uA"'
    target = write_target(tmp_path / "coarse", LOUD, PICTURE + "\nlevels = 4", limits)
    assert compare(out, target, strategy="keep-all", tests=2000) == 0
    tested = []
    listener = lambda event: tested.append(event.batch.x) if isinstance(event, events.Tested) else None  # noqa: E731
    run = nf.fuzz(target, strategy="keep-all", tests=2000, faults=False, batch=10, listener=listener)
    assert_same_run(run.path, out / "runs" / "target" / "keep-all" / "seed-0")
    amplitude = 150 * np.unique(np.vstack(tested), axis=0)
    over = np.column_stack([amplitude > 101, amplitude.sum(1) > 401])
    (row,) = rows_of(out / "runs.csv")
    assert int(row["inputs"]) == over.any(1).sum() < run.summary.violating
    assert (int(row["inputs:peak"]), int(row["inputs:total"])) == (over[:, :4].any(1).sum(), over[:, 4].sum())
    assert int(row["patterns"]) == len(np.unique(over[over.any(1)], axis=0))
    assert int(row["first_violation"]) == 1 + (np.vstack(tested) > 0.7).any(1).argmax()
    assert (int(row["sites"]), float(row["worst"])) == (5, pytest.approx(1.5))


def test_encoders_under_one_strategy_with_tables_and_plots(tmp_path, loud, out, capsys):
    quiet = write_target(tmp_path / "quiet", QUIET, PICTURE)
    assert compare(out, loud, quiet, seeds=3) == 0
    printed = capsys.readouterr().out
    assert "vo-kmvp: violations" in printed
    assert "never" in next(line for line in printed.splitlines() if line.startswith(quiet.as_posix()))
    assert "Input diversity was not measured" in printed
    assert "input_diversity" not in rows_of(out / "runs.csv")[0]
    counts = sorted(int(row["inputs"]) for row in rows_of(out / "runs.csv") if row["target"] == loud.as_posix())
    summaries = [row for row in rows_of(out / "summary.csv") if row["metric"] == "inputs"]
    assert [[float(row[key]) for key in ("low", "median", "high")] for row in summaries] == [counts, [0, 0, 0]]
    assert {path.stem for path in out.glob("*.png")} == {"violations", "limits", "diversity", "sites", "coverage"}


def test_names_stay_text_in_csv_and_plots(loud, out):
    name = r"=SUM(1) $\nonsense$ ../x"
    loud.write_text(f"name = '{name}'\n" + loud.read_text())
    assert compare(out, loud) == 0
    assert rows_of(out / "runs.csv")[0]["target"] == f"'{name}"
    assert len(list(out.glob("runs/*/vo-kmvp/seed-0/summary.json"))) == 1


def test_by_default_all_strategies_that_can_run_do_and_only_auto_has_faults(loud, out, capsys):
    assert compare(out, loud, strategy=None, tests=150) == 0
    assert "Left out on target: nc, kmnc, nbc, snac, tknc" in capsys.readouterr().out
    settings = [json.loads(path.read_text())["settings"]["search"] for path in out.glob("runs/*/*/*/manifest.json")]
    assert len(settings) == 10
    assert [each["strategy"] for each in settings if each["faults"]] == ["auto"]


def test_a_budget_in_time(loud, out):
    assert compare(out, loud, "--time", "0.05s", tests=None) == 0
    settings = nf.Run(out / "runs/target/vo-kmvp/seed-0").manifest.settings
    assert (settings.tests, settings.seconds) == (None, 0.05)
    assert int(rows_of(out / "runs.csv")[0]["tests"]) > 0


def test_seeds_strategies_and_features_can_be_added_without_running_again(tmp_path, loud, out):
    compare(out, loud)
    manifest = out / "runs/target/vo-kmvp/seed-0/manifest.json"
    written = manifest.stat().st_mtime_ns
    features = export_onnx(nn.Flatten(), tmp_path / "pixels.onnx", (1, 2, 2), names=["x"])
    assert compare(out, loud, "--features", features, strategy="vo-kmvp,div-approx", seeds=2) == 0
    assert manifest.stat().st_mtime_ns == written
    assert [0 < float(row["input_diversity"]) < 1 for row in rows_of(out / "runs.csv")] == [True] * 4


def test_a_comparison_goes_on_only_on_its_own_terms(tmp_path, loud, out, capsys):
    profile = ["--set", f"profile={tmp_path / 'profile.npy'}"]
    np.save(tmp_path / "profile.npy", np.eye(4))
    assert compare(out, loud, *profile, strategy="vo-kmoc") == 0
    assert compare(out, loud, *profile, tests=400) == 2
    assert "began with --tests 300" in capsys.readouterr().err
    np.save(tmp_path / "profile.npy", np.eye(4) / 2)
    assert compare(out, loud, *profile, strategy="vo-kmoc") == 2
    assert "search.profile" in capsys.readouterr().err
    write_target(loud.parent, QUIET, PICTURE)
    assert compare(out, loud, *profile) == 2
    assert "the model changed" in capsys.readouterr().err


@pytest.mark.parametrize(("strategy", "message"), [("vo-kmpv", "Did you mean"), ("vo-kmvp,nc", "These would work")])
def test_a_named_strategy_that_cannot_run_is_refused_before_any_run(loud, out, capsys, strategy, message):
    assert compare(out, loud, strategy=strategy) == 2
    assert message in capsys.readouterr().err
    assert not out.exists()


def test_someone_elses_folder_is_left_alone(loud):
    assert compare(loud.parent, loud) == 2
    assert sorted(path.name for path in loud.parent.iterdir()) == ["encoder.py", "target.toml"]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("def model(x): return np.ones_like(x)", "ignores its input"),
        ("def model(x):\n    assert len(x) != 10, 'out of order'\n    return 50 * x", "out of order"),
    ],
)
def test_a_run_with_no_verdict_is_not_a_clean_zero(tmp_path, out, capsys, code, reason):
    assert compare(out, write_target(tmp_path / "broken", code)) == 3
    assert reason in capsys.readouterr().out
    assert reason in rows_of(out / "runs.csv")[0]["no_verdict"]


def test_a_journal_that_is_damaged_or_missed_tests_is_not_trusted(loud, out, capsys):
    compare(out, loud)
    expected = without_time(out)
    run = out / "runs/target/vo-kmvp/seed-0"
    (run / "outcome.json").unlink()
    (run / journal.JOURNAL).write_bytes(b"not a database" * 100)
    assert compare(out, loud) == 2
    assert "is damaged" in capsys.readouterr().err
    (run / journal.JOURNAL).unlink()
    (run / "notes.txt").write_text("mine")
    finished = {name: (run / name).read_bytes() for name in ("manifest.json", "run.sqlite", "notes.txt")}
    assert compare(out, loud) == 0
    assert {name: (run / name).read_bytes() for name in finished} == finished
    assert without_time(out) == expected


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_stopped_comparison_ends_as_an_unbroken_one(tmp_path, out, name):
    code = """
    import os, signal
    calls = 0
    def model(x):
        global calls
        calls += len(x) == 10
        if calls == 70 and len(x) == 10 and "STOP_WITH" in os.environ:
            os.kill(os.getpid(), getattr(signal, os.environ["STOP_WITH"]))
        return 150 * x
    """
    target, unbroken = write_target(tmp_path / "stopping", code), tmp_path / "unbroken"
    arguments = ["compare", target, "--strategy", "keep-all", "--seeds", 2, "--tests", 500, "--out"]
    assert cli_process(*arguments, out, env=os.environ | {"STOP_WITH": name}).returncode == 3
    assert 0 < summary_of(out / "runs/target/keep-all/seed-1")["tests"] < 500
    assert cli(*arguments, out) == cli(*arguments, unbroken) == 0
    assert without_time(out) == without_time(unbroken)

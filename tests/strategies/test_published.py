"""The paper's loop: who is picked, who is admitted, and what a run draws on."""

import signal
from pathlib import Path

import numpy as np
import pytest
from torch import nn

import neurofuzz as nf
from neurofuzz import strategies
from neurofuzz.engine import events
from neurofuzz.engine.search import Search
from neurofuzz.errors import InputError
from neurofuzz.space.batch import Batch
from neurofuzz.store.manifest import Settings
from neurofuzz.strategies.corpus import Corpus
from neurofuzz.strategies.table import PUBLISHED
from tests.support import DEMO, cli, export_onnx, summary_of, target_for, write_target

EXAMPLE = Path(__file__).parents[2] / "examples" / "paper" / "retina.toml"


def seeded(tmp_path, seeds, model=lambda x: 200 * x):
    np.save(tmp_path / "seeds.npy", np.array(seeds, np.float32))
    inputs = {"x": {"shape": [len(seeds[0])], "range": [0, 1], "seeds": str(tmp_path / "seeds.npy")}}
    return target_for(model, inputs=inputs)


def searched(target, tests, **keys):
    """The strategy after a search, and the tests that it chose itself."""
    search = Search(target, Settings(tests=tests, search=target.spec.search.updated({"faults": False} | keys)))
    batches = []
    while not search.is_spent:
        batches.append(search.advance().batch)
    return search.strategy, Batch.join(batches)[search.opening :]


def test_there_are_fifteen():
    assert len(PUBLISHED) == 15
    assert set(PUBLISHED) < set(strategies.NAMES)


@pytest.mark.parametrize("batch", [1, 7, 10, 64])
def test_each_seed_in_turn_has_ten_children(tmp_path, batch):
    target = seeded(tmp_path, [[0.1], [0.2], [0.3]])
    strategy, children = searched(target, 33, strategy="keep-all", batch=batch)
    assert children.seed.tolist() == [0] * 10 + [1] * 10 + [2] * 10
    assert strategy.corpus.weight[: len(strategy.corpus)].tolist() == [0.3] * 3 + [0.8] * 30


def test_later_picks_go_by_weight(tmp_path):
    strategy, _ = searched(seeded(tmp_path, [[0.1]]), 11, strategy="keep-all")
    parents = strategy.ask(100_000, np.random.default_rng(0)).memo.parents
    assert (parents == 0).mean() == pytest.approx(0.3 / (0.3 + 10 * 0.8), abs=0.006)


@pytest.mark.parametrize(
    ("name", "admitted"),
    [
        ("vo-kmvp", [0.3, 0.6, 0.9]),
        ("vo-kmvp-v", [0.6, 0.9]),
        ("vo-kmvp-o", [0.6, 0.65, 0.9]),
        ("keep-all", [0.15, 0.3, 0.6, 0.65, 0.9]),
        ("keep-none", []),
        ("local", []),
        ("random", []),
    ],
)
def test_admission(tmp_path, name, admitted):
    target, rng = seeded(tmp_path, [[0.1]]), np.random.default_rng(0)
    strategy, _ = searched(target, 1, strategy=name, bins=4, cap=2)
    # The seed's ratio is 0.2. These have 0.3, 0.6, 1.2, 1.3 and 1.8.
    children = Batch.of(np.array([[0.15], [0.3], [0.6], [0.65], [0.9]]))
    strategy.tell(children, target.evaluate(children.x), strategy.ask(5, rng).memo, rng)
    kept = strategy.corpus.entries[1:]
    assert kept.x.ravel().tolist() == pytest.approx(admitted)


@pytest.mark.parametrize(
    ("seeds", "worst"),
    [([[1, 0], [0.6, 0.6], [0, 0]], 1), ([[0.1, 0.1], [0.3, 0.3], [0.4, 0], [0, 0]], 2)],
    ids=["most violations", "nearest to one"],
)
def test_local_mutates_only_the_worst_seed(tmp_path, seeds, worst):
    _, children = searched(seeded(tmp_path, seeds), 200, strategy="local", faults=True)
    assert set(children.seed.tolist()) == {worst}


def test_random_is_uniform_whatever_is_allowed(tmp_path):
    _, children = searched(seeded(tmp_path, [[0.1] * 4]), 2000, strategy="random", mutations="invert")
    assert np.quantile(children.x, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.02)


def test_only_allowed_mutations_are_used(tmp_path):
    _, children = searched(seeded(tmp_path, [[0.25]]), 200, strategy="keep-all", mutations="invert")
    assert set(children.x.ravel().tolist()) == {0.25, 0.75}


def test_a_full_corpus_keeps_its_seeds_and_its_newest():
    corpus = Corpus(Batch.of(np.full((1, 256), -1)), megabytes=3 / 1024)
    for value in range(5):
        corpus.add(Batch.of(np.full((1, 256), value)), np.zeros(1, int))
    assert sorted(corpus.entries.x[:, 0]) == [-1, 2, 3, 4]


@pytest.mark.parametrize("name", ["keep-all", "kmic"])
def test_the_corpus_stays_within_its_cap(name):
    target = target_for(lambda x: x[:, :2], shape=(1024,))
    strategy, _ = searched(target, 2000, strategy=name, bins=1000, corpus_mb=1)
    assert strategy.corpus.admitted > 1000
    assert sum(array.nbytes for array in strategy.corpus.snapshot().values()) < 1.01 * 2**20
    assert "corpus_mb" in strategy.notes[-1]


def test_profiling_adds_no_coverage_and_no_violations(tmp_path):
    np.save(tmp_path / "profile.npy", np.linspace(0, 1, 50)[:, None])
    target = seeded(tmp_path, [[0.1], [0.11]])
    run = nf.fuzz(target, strategy="vo-kmoc", tests=2, bins=4, faults=False, profile=tmp_path / "profile.npy")
    assert (run.summary.tests, run.summary.violating, run.summary.coverage) == (2, 0, 0.25)


def test_a_large_profile_keeps_model_calls_within_five_percent(tmp_path):
    np.save(tmp_path / "profile.npy", np.random.default_rng(0).random((20_000, 4)))
    target = target_for(lambda x: 200 * x)
    nf.fuzz(target, strategy="vo-kmoc", tests=100_000, profile=tmp_path / "profile.npy")
    assert target.runner.calls <= 105_000


@pytest.mark.parametrize("key", ["profile", "features"])
def test_a_changed_file_stops_a_resume(tmp_path, key):
    write = {
        "profile": lambda level: np.save(tmp_path / "profile.npy", np.linspace(0, level / 4, 48).reshape(3, 4, 4)),
        "features": lambda level: export_onnx(nn.AvgPool2d(level), tmp_path / "features.onnx", (1, 4, 4), names=["x"]),
    }
    for each in write.values():
        each(2)
    target = target_for(lambda x: x[:, 0], inputs={"x": {"shape": [4, 4], "layout": "HW", "range": [0, 1]}})

    def interrupt(event):
        if isinstance(event, events.Tested):
            signal.raise_signal(signal.SIGINT)

    named = {"profile": tmp_path / "profile.npy", "features": tmp_path / "features.onnx"}
    nf.fuzz(target, strategy="div-approx", tests=200, out=tmp_path / "run", listener=interrupt, **named)
    write[key](4)
    with pytest.raises(InputError, match=rf"search\.{key}.*changed since this run began"):
        nf.resume(tmp_path / "run", target)
    write[key](2)
    assert nf.resume(tmp_path / "run", target).summary.tests == 200


def test_paths_are_relative_to_where_they_were_written(tmp_path, monkeypatch):
    limits = 'peak = "amplitude <= 100 uA"\n[search]\nstrategy = "vo-kmoc"\nprofile = "ordinary.npy"'
    path = write_target(tmp_path / "target", "def model(x): return 200 * x", limits=limits)
    np.save(tmp_path / "target" / "ordinary.npy", np.eye(4)[:2])
    np.save(tmp_path / "ordinary.npy", np.eye(4)[:3])
    monkeypatch.chdir(tmp_path)
    assert cli("run", path, "--tests", 100, "--out", "file") == 1
    assert cli("run", path, "--tests", 100, "--out", "line", "--set", "profile=ordinary.npy") == 1
    assert "on 2 inputs" in summary_of("file")["notes"][0]
    assert "on 3 inputs" in summary_of("line")["notes"][0]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("mutations=blurr", "search.mutations: unknown mutation 'blurr'. Did you mean 'blur'?"),
        ("profile=nowhere", "search.profile"),
        ("bins=0", "bins"),
        ("threshold=2", "threshold"),
    ],
)
def test_a_bad_parameter_is_refused_before_the_run(tmp_path, capsys, setting, message):
    assert cli("run", DEMO / "retina.toml", "--strategy", "vo-kmoc", "--set", setting, "--out", tmp_path / "run") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("electrodes", "pulse_train", "broken"),
    [
        (1, (500, 250, 1), []),
        (1, (501, 10, 1), ["pulse"]),
        (1, (0, 0, 1), ["zero_frequency"]),
        (1, (0, 0, 0), []),
        (1, (20, 251, 1), ["charge"]),
        (20, (20, 201, 1), ["current"]),
        (51, (20, 21, 1), ["active"]),
        (51, (20, 20, 1), []),
    ],
)
def test_the_example_has_the_papers_limits(electrodes, pulse_train, broken):
    target, stimulus = nf.load(EXAMPLE), np.zeros((1, 100, 3), np.float32)
    stimulus[0, :electrodes] = pulse_train
    violated = target.results_of(target.space.seeds.x[:1], {"stimulus": stimulus}).violated_limits[0]
    assert [target.limits.all[index].name for index in np.flatnonzero(violated)] == broken

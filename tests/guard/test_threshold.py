import numpy as np
import pytest
from torch import nn

import neurofuzz as nf
from neurofuzz.guard import data_split, sources, threshold
from tests.guard import models
from tests.guard.models import spots


@pytest.mark.parametrize(("held_out", "rate"), [(19, 0.05), (99, 0.01), (199, 0.1)])
def test_the_rule_gives_the_rate_on_average_and_its_interval_holds(held_out, rate):
    # A uniform score passes a threshold t with a chance of 1 - t.
    draws = np.random.default_rng(0).random((4000, held_out))
    rates = 1 - np.array([threshold.threshold_for(scores, np.arange(held_out), rate) for scores in draws])
    low, high = threshold.rate_interval(np.arange(held_out), rate)
    assert rates.mean() == pytest.approx(rate, rel=0.05)
    assert ((low <= rates) & (rates <= high)).mean() == pytest.approx(0.95, abs=0.015)


def test_a_long_recording_counts_once():
    # Sources differ far more than the inputs of one do, and the calmer ones are the longer.
    rng, by_source, by_input = np.random.default_rng(0), [], []
    for _ in range(2000):
        levels = rng.random(39)
        source = np.repeat(np.arange(39), np.where(levels < 0.8, 20, 2))
        scores = levels[source] + rng.normal(0, 0.002, len(source))
        by_source.append(1 - threshold.threshold_for(scores, source, 0.1))
        by_input.append(1 - threshold.threshold_for(scores, np.arange(len(source)), 0.1))
    assert 0.08 < np.mean(by_source) < 0.103 and np.mean(by_input) > 0.2
    assert np.mean(np.array(by_source) > threshold.rate_interval(source, 0.1)[1]) < 0.05


def test_built_guards_raise_false_alarms_at_the_rate_asked_for(tmp_path):
    rates = []
    for seed in range(6):
        loaded = models.target(tmp_path, seeds=spots(198, seed))
        guarded = models.build(loaded, tmp_path / str(seed), false_alarms=0.1, variations=False)
        rates.append(guarded(x=spots(500, seed + 100)).flag.mean())
    assert np.mean(rates) == pytest.approx(0.1, abs=0.03)


def test_no_seed_is_on_both_sides_of_the_split(tmp_path):
    # Each seed is paired with a number of its own, which variations leave alone.
    np.save(tmp_path / "pictures.npy", spots(30))
    np.save(tmp_path / "numbers.npy", np.arange(30.0)[:, None])
    inputs = {
        "x": models.PICTURE | {"seeds": str(tmp_path / "pictures.npy")},
        "number": {"shape": [1], "range": [0, 30], "seeds": str(tmp_path / "numbers.npy")},
    }
    keys = {"inputs": inputs, "signals": models.AMPLITUDE, "limits": {"peak": "amplitude <= 1 uA"}}
    loaded = nf.load(keys, model=lambda x, number: number)
    parts = data_split.split(sources.gather(loaded, []), loaded.space, 0.05, True, 0.5, np.random.default_rng(0))
    numbers = parts.learnt.batch.x[:, -1]
    fit, tune, held_out = map(set, (numbers[~parts.is_tuning], numbers[parts.is_tuning], parts.held_out.batch.x[:, -1]))
    assert sorted([*fit, *tune, *held_out]) == list(range(30))
    assert len(held_out) == 19
    assert len(np.unique(parts.learnt.batch.x, axis=0)) > 500


def test_too_few_inputs_are_refused_with_the_number_needed(tmp_path):
    # Copies are no more than one input.
    loaded = models.target(tmp_path, seeds=np.tile(spots(30), (10, 1, 1, 1)))
    with pytest.raises(nf.InputError, match=r"1% takes at least 149 .* there are 30.*false_alarms 5%"):
        models.build(loaded, tmp_path / "out", false_alarms=0.01)
    assert not (tmp_path / "out").exists()
    assert models.build(loaded, tmp_path / "out").record.false_alarms == 0.05


def test_the_users_files_join_the_seeds_as_they_are(tmp_path):
    np.save(tmp_path / "more.npy", np.concatenate([spots(30), spots(119, seed=1)]))
    record = models.build(models.target(tmp_path, seeds=30), tmp_path / "out", data=tmp_path / "more.npy").record
    assert list(record.ordinary.sources.values()) == [30, 119]
    assert (record.false_alarms, record.ordinary.held_out, record.ordinary.variations) == (0.01, 99, False)


def test_an_undefined_ordinary_input_does_not_lift_the_threshold(tmp_path):
    class Stretch(nn.Module):
        def forward(self, x):
            return x / x.amax((2, 3), keepdim=True).sub(0.8).relu().sign()

    loaded = models.target(tmp_path, nn.Sequential(Stretch(), models.encoder()))
    guarded = models.build(loaded, tmp_path / "out", false_alarms=0.1, variations=False)
    assert guarded.record.ordinary.undefined > 10
    assert guarded(x=models.noise(20)).flag.all()
    with pytest.raises(nf.InputError, match="give a NaN or an infinity, which leaves too few"):
        models.build(loaded, tmp_path / "strict", false_alarms=0.01, variations=False)

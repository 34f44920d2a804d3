import numpy as np
import pytest
from torch import nn

import neurofuzz as nf
from neurofuzz import guard
from neurofuzz.guard import data_split, sources, threshold
from tests.guard import models
from tests.guard.models import spots


@pytest.mark.parametrize(("held_out", "rate"), [(19, 0.05), (99, 0.01), (199, 0.1)])
def test_the_rule_gives_the_rate_on_average_and_its_interval_holds(held_out, rate):
    # A uniform score passes a threshold t with a chance of 1 - t.
    draws = np.random.default_rng(0).random((4000, held_out))
    rates = 1 - np.array([threshold.threshold_for(scores, rate) for scores in draws])
    low, high = threshold.rate_interval(held_out, rate)
    assert rates.mean() == pytest.approx(rate, rel=0.05)
    assert ((low <= rates) & (rates <= high)).mean() == pytest.approx(0.95, abs=0.015)


def test_built_guards_raise_false_alarms_at_the_rate_asked_for(tmp_path):
    rates = []
    for seed in range(8):
        loaded = models.target(tmp_path, seeds=spots(198, seed))
        guarded = guard.build(loaded, tmp_path / str(seed), false_alarms=0.1, variations=False)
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
    space = nf.load(keys, model=lambda x, number: number).space
    parts = data_split.split(sources.gather(space, []), space, 0.05, True, np.random.default_rng(0))
    fit, tune, held_out = (x[:, -1].tolist() for x in (parts.fit, parts.tune, parts.held_out.x))
    assert sorted([*set(fit), *set(tune), *held_out]) == list(range(30))
    assert len(held_out) == 19
    assert len(np.unique(parts.fit, axis=0)) > 500


def test_too_few_inputs_are_refused_with_the_number_needed(tmp_path):
    # Copies are no more than one input.
    loaded = models.target(tmp_path, seeds=np.tile(spots(30), (10, 1, 1, 1)))
    with pytest.raises(nf.InputError, match=r"1% takes at least 149 .* there are 30.*false_alarms 5%"):
        guard.build(loaded, tmp_path / "out", false_alarms=0.01)
    assert not (tmp_path / "out").exists()
    assert guard.build(loaded, tmp_path / "out").record.false_alarms == 0.05


def test_the_users_files_join_the_seeds_as_they_are(tmp_path):
    np.save(tmp_path / "more.npy", np.concatenate([spots(30), spots(119, seed=1)]))
    record = guard.build(models.target(tmp_path, seeds=30), tmp_path / "out", data=tmp_path / "more.npy").record
    assert list(record.ordinary.sources.values()) == [30, 119]
    assert (record.false_alarms, record.ordinary.held_out, record.ordinary.variations) == (0.01, 99, False)


def test_an_undefined_ordinary_input_does_not_lift_the_threshold(tmp_path):
    class Stretch(nn.Module):
        def forward(self, x):
            return x / x.amax((2, 3), keepdim=True).sub(0.8).relu().sign()

    loaded = models.target(tmp_path, nn.Sequential(Stretch(), models.encoder()))
    guarded = guard.build(loaded, tmp_path / "out", false_alarms=0.1, variations=False)
    assert guarded.record.ordinary.undefined > 10
    assert guarded(x=models.noise(20)).flag.all()
    with pytest.raises(nf.InputError, match="give a NaN or an infinity, which leaves too few"):
        guard.build(loaded, tmp_path / "strict", false_alarms=0.01, variations=False)

"""The user's own mutators and strategies."""

import numpy as np
import pytest

import neurofuzz as nf
from neurofuzz.engine.search import Search
from neurofuzz.store.manifest import Settings
from neurofuzz.strategies import Strategy
from tests.support import target_for

KEY = np.linspace(0.11, 0.93, 6, dtype=np.float32).reshape(2, 3)


def locked(x):
    """Violates only at KEY, which no search can find by itself."""
    return 10 + 200.0 * (abs(x - KEY).max((1, 2)) < 1e-4)[:, None] + 0.01 * x[:, 0, :1]


@pytest.fixture(scope="module")
def target():
    return target_for(locked, inputs={"x": {"shape": [2, 3], "range": [0, 1]}})


def search_with(target, custom=None, mutators=()):
    return Search(target, Settings(tests=1000, search=target.spec.search, own_strategy=custom, own_mutators=mutators))


def finish(search):
    """The inputs that were run, and the authors of those that violate."""
    rows, violating = [], []
    while not search.is_spent:
        tested = search.advance()
        rows.append(tested.batch.x.copy())
        violating += list(tested.results.violating)
    return np.vstack(rows), [search.strategy.author_of(test + 1) for test in np.flatnonzero(violating)]


def unlock(values, rng):
    values[0] = KEY
    return values


def overshoot(values, rng):
    return np.where(rng.random(values.shape) < 0.5, np.nan, values + 5)


class Unlocking(Strategy):
    def ask(self, most, rng):
        return np.stack([KEY, KEY + 7])[:most]


def test_a_mutator_finds_what_the_default_search_cannot_and_is_named(target):
    assert not finish(search_with(target))[1]
    rows, authors = finish(search_with(target, mutators={"x": [overshoot, unlock]}))
    assert authors[0] == "mutator unlock"
    assert ((rows >= 0) & (rows <= 1)).all()


def test_a_finding_names_the_mutator_that_made_it(target):
    run = nf.fuzz(target, tests=1000, mutators=[unlock])
    assert "mutator unlock" in run.record(min(finding.test for finding in run.findings)).seed_name


def test_a_strategy_is_projected_and_named(target):
    search = search_with(target, custom=Unlocking)
    rows, authors = finish(search)
    assert set(authors) == {"strategy Unlocking"}
    assert search.strategy.author_of(search.opening) == ""
    assert rows.max() == 1


@pytest.mark.parametrize("user_code", [{"mutators": [unlock]}, {"custom": Unlocking}])
def test_resuming_needs_the_same_code_and_then_changes_nothing(target, user_code):
    whole, resumed = search_with(target, **user_code), search_with(target, **user_code)
    while whole.stats.tests < 500:
        whole.advance()
    state = {key: array.copy() for key, array in whole.snapshot().items()}
    with pytest.raises(nf.InputError, match=r"began with \w+ [uU]nlock"):
        search_with(target).restore(state)
    resumed.restore(state)
    np.testing.assert_array_equal(finish(whole)[0], finish(resumed)[0])
    assert [*map(whole.strategy.author_of, range(1000))] == [*map(resumed.strategy.author_of, range(1000))]


def test_a_strategy_may_return_the_fixed_inputs_too_but_cannot_change_them():
    class Corners(Strategy):
        def ask(self, most, rng):
            space = self.context.target.space
            return space.split(rng.integers(2, size=(most, space.size))) | {"gain": np.full((most, 1), 900)}

    inputs = {"x": {"shape": [4], "range": [0, 1]}, "gain": {"shape": [1], "value": [50]}}
    assert not finish(search_with(target_for(lambda x, gain: x * gain, inputs=inputs), custom=Corners))[1]


def asking(answer):
    return type("Mine", (Strategy,), {"ask": lambda self, most, rng: answer})


@pytest.mark.parametrize(
    ("user_code", "message"),
    [
        ({"mutators": [lambda values, rng: values[:, 0]]}, r"for 'x'. Return an array of shape \(\d+, 2, 3\)"),
        ({"mutators": [lambda values, rng: None]}, "returned None"),
        ({"mutators": [lambda values: values]}, "raised TypeError"),
        ({"mutators": ["blur"]}, "not a function"),
        ({"mutators": {"X": unlock}}, "Did you mean 'x'"),
        ({"mutators": [unlock], "custom": Unlocking}, "only the strategy 'auto'"),
        ({"custom": asking(np.zeros((0, 2, 3)))}, r"shape \(1 to \d+, 2, 3\)"),
        ({"custom": asking(np.zeros((10**5, 2, 3)))}, r"shape \(1 to \d+, 2, 3\)"),
        ({"custom": asking({"y": KEY[None]})}, "the keys x"),
        ({"custom": lambda context: 3}, "subclass"),
    ],
)
def test_mistakes_are_explained(target, user_code, message):
    with pytest.raises(nf.InputError, match=message):
        finish(search_with(target, **user_code))

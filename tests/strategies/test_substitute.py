"""The black-box search that learns a substitute network."""

import numpy as np
import pytest

import neurofuzz as nf
from neurofuzz.engine.search import Search
from neurofuzz.gradients.soap import SOAP
from neurofuzz.store.manifest import Settings
from tests.support import target_for

PICTURE = {"shape": [32, 32], "layout": "HW", "range": [0, 1]}
SIGNS = np.random.default_rng(0).choice([-1.0, 1.0], (16, 8))


def textured(x):
    """Each electrode wants a chequered texture in some blocks and its opposite in the others, in steps of 10 uA."""
    texture = (x[:, ::2, ::2] + x[:, 1::2, 1::2] - x[:, ::2, 1::2] - x[:, 1::2, ::2]) / 2
    match = texture.reshape(-1, 4, 4, 4, 4).mean((2, 4)).reshape(-1, 16) @ SIGNS / 16
    return 10 * np.rint(6 + 6 * match)


def search_of(model, inputs, **search):
    target = target_for(model, inputs=inputs, search={"methods": ["substitute"], **search})
    return Search(target, Settings(tests=10_000, search=target.spec.search))


def test_it_learns_a_texture_that_patches_miss():
    target = target_for(textured, inputs={"x": PICTURE})
    learnt, patched = (nf.fuzz(target, tests=8000, methods=[name]).summary for name in ("substitute", "patches"))
    assert (learnt.sites, learnt.limits["peak"].worst) == (8, pytest.approx(1.2))
    assert patched.sites < 4


@pytest.mark.parametrize(
    "picture",
    [
        {"shape": [33, 47, 3], "layout": "HWC", "range": [0, 255], "levels": 256},
        {"shape": [3, 40, 140], "layout": "CHW", "range": [-1, 1]},
    ],
    ids=["odd", "large"],
)
def test_it_resumes_exactly_beside_numbers_and_undefined_outputs(picture):
    def model(image, gain):
        level = image.reshape(len(image), -1)[:, :6] / picture["range"][1]
        return np.where(level > 0.9, np.nan, 50 * gain * level)

    unbroken, resumed = (search_of(model, {"image": picture, "gain": {"shape": [1], "range": [1, 2]}}) for _ in "ab")
    while unbroken.stats.tests < 200:
        unbroken.advance()
    resumed.restore({name: array.copy() for name, array in unbroken.snapshot().items()})
    while unbroken.stats.tests < 280:
        np.testing.assert_array_equal(unbroken.advance().batch.x, resumed.advance().batch.x)
    state = unbroken.strategy.methods[0].snapshot()
    np.testing.assert_equal(resumed.strategy.methods[0].snapshot(), state)
    assert all(np.isfinite(array).all() for name, array in state.items() if name != "answers")


def test_a_checkpoint_of_the_previous_revision_carries_on():
    def begin():
        return search_of(textured, {"x": PICTURE}, methods=["slopes", "substitute"], batch=50)

    old = begin()
    old.strategy._build(2)
    while old.stats.tests < 400:
        old.advance()
    state = {
        name: array
        for name, array in old.snapshot().items()
        if not name.endswith((".rank", ".steps_left", ".sketch", ".probe"))
    }
    resumed = begin()
    resumed.restore(state)
    while old.stats.tests < 1500:
        np.testing.assert_array_equal(old.advance().batch.x, resumed.advance().batch.x)


def test_soap_solves_an_ill_conditioned_regression():
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.normal(size=(20, 20)))[0] * np.geomspace(1, 0.01, 20)
    truth, weights, optimiser = rng.normal(size=(5, 20)), np.zeros((5, 20)), SOAP(5, 20)
    for step in range(600):
        x = mixing @ rng.normal(size=(20, 32))
        weights -= 0.1 * (1 - step / 600) * optimiser.step(((weights - truth) @ x @ x.T).astype(np.float32))
    assert abs(weights - truth).max() < 0.1


def test_it_gives_up_its_share_on_a_model_that_never_moves_even_a_test_at_a_time():
    search = search_of(lambda x: np.full((len(x), 3), 50.0), {"x": PICTURE}, batch=1)
    while search.stats.tests < search.opening + 70:
        assert len(search.advance().batch) == 1
    method = search.strategy.methods[0]
    assert (method.spent > 32, method.usefulness) == (True, 0.03)

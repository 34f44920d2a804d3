import numpy as np
import pytest

import neurofuzz as nf
from neurofuzz.estimate import estimate
from neurofuzz.estimate.distribution import DistributionOptions, InputDistribution
from neurofuzz.space.batch import Origin
from tests.support import target_for


def space_of(**inputs):
    return target_for(lambda **given: next(iter(given.values())), inputs=inputs)


def drawn(target, count=20_000, **options):
    distribution = InputDistribution(target.space, DistributionOptions(**{"distribution": "uniform"} | options))
    return target.space.project(distribution.batch(distribution.draw(count, np.random.default_rng(0))))


def shares(values):
    return np.unique(values, return_counts=True)[1] / len(values)


@pytest.fixture
def picture(tmp_path):
    np.save(tmp_path / "seeds.npy", np.stack([np.full((8, 8), level, np.float32) for level in (60, 180)]))
    return {"shape": [8, 8], "layout": "HW", "range": [0, 255], "seeds": str(tmp_path / "seeds.npy")}


@pytest.mark.parametrize("keys", [{"range": [0, 1], "levels": 4}, {"range": [2, 5], "dtype": "uint8"}])
def test_the_end_levels_are_as_likely_as_the_rest(keys):
    np.testing.assert_allclose(shares(drawn(space_of(x={"shape": [1], **keys})).x[:, 0]), [0.25] * 4, atol=0.015)


def test_boxes_are_drawn_by_volume():
    boxes = [{"low": [0, 0, 1], "high": [1, 1, 1]}, {"low": [2, 0, 1], "high": [5, 1, 1]}]
    x = drawn(space_of(x={"shape": [3], "boxes": boxes})).x
    np.testing.assert_allclose(shares(np.floor(x[:, 0])), [0.25] * 4, atol=0.015)


def test_an_overlap_of_boxes_counts_once():
    boxes = [{"low": [0], "high": [3]}, {"low": [1], "high": [4]}, {"low": [2], "high": [3]}]
    x = drawn(space_of(x={"shape": [1], "boxes": boxes})).x
    np.testing.assert_allclose(shares(np.floor(x[:, 0])), [0.25] * 4, atol=0.015)
    with pytest.raises(nf.InputError, match="overlap too much"):
        drawn(space_of(x={"shape": [1], "boxes": boxes * 100}))


def test_seeds_get_gaussian_noise_and_patients_their_ranges(picture):
    target = space_of(image=picture, patient={"shape": [1], "range": [10, 20]})
    batch = drawn(target, 4000, distribution="natural", strength=0.0, noise=0.03)
    noise = (batch.x - target.space.seeds.x[batch.seed])[:, :64] / (0.03 * 255)
    assert (noise.mean(), noise.std(), (abs(noise) > 2).mean()) == pytest.approx((0, 1, 0.0455), abs=0.006)
    np.testing.assert_allclose(shares(batch.seed), 0.5, atol=0.03)
    np.testing.assert_allclose(shares(np.floor(batch.x[:, -1])), [0.1] * 10, atol=0.02)
    assert set(batch.origin) == {Origin.NATURAL}


@pytest.mark.parametrize("options", [{"distribution": "natural", "strength": 0.0}, {}])
def test_a_longer_table_of_patients_favours_no_seed(picture, tmp_path, options):
    np.save(tmp_path / "patients.npy", np.float32([[1], [2], [3]]))
    target = space_of(image=picture | {"within": 5}, patient={"shape": [1], "rows": str(tmp_path / "patients.npy")})
    x = drawn(target, 4000, **options).x
    np.testing.assert_allclose(shares(x[:, 0] > 120), 0.5, atol=0.03)
    np.testing.assert_allclose(shares(x[:, -1]), [1 / 3] * 3, atol=0.03)


def test_natural_pictures_vary_and_uniform_ones_stay_near_their_seed(picture):
    relit = drawn(space_of(image=picture), 500, distribution="natural", noise=0.0)
    assert relit.x[relit.seed == 0, 36].std() > 10
    target = space_of(image=picture | {"within": 5})
    near = drawn(target, 500)
    assert (near.x - target.space.seeds.x[near.seed]).std() == pytest.approx(10 / 12**0.5, 0.02)


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        (None, {"distribution": "natural"}, "needs seeds"),
        (None, {"noise": 0.1}, "this one is uniform"),
        (None, {"rate": "30 mA"}, "rate: .* must be a frequency"),
        (None, {"rate": "-3"}, "rate"),
        ({"natural": True}, {"distribution": "uniform"}, "only natural"),
        ({"natural": True}, {"noise": 0.5}, "only natural noise"),
    ],
)
def test_a_distribution_that_does_not_fit_is_refused_before_anything_is_written(
    tmp_path, picture, keys, options, message
):
    target = space_of(x=picture | keys if keys else {"shape": [1], "range": [0, 1]})
    with pytest.raises(nf.InputError, match=message):
        estimate(target, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()

"""Each mutator does what its name says, leaves its parents alone, and repeats with its seed."""

import io

import numpy as np
import pytest
from PIL import Image

from neurofuzz.space.batch import Origin
from neurofuzz.space.inputs import END_OF_FILE, Input, file_bytes, file_row
from neurofuzz.space.mutators import faults, generators, natural, ordinary, paper, raw_bytes, temporal
from neurofuzz.space.mutators.sparse import Sparse
from neurofuzz.space.space import Space


def rng(seed=0):
    return np.random.default_rng(seed)


def input_of(shape, layout=None, low=-1, high=3, **keys):
    size = int(np.prod(shape))
    seeds = rng().uniform(low, high, (3, size)).astype(np.float32)
    ends = (np.full(size, end, np.float32) for end in (low, high))
    return Input("x", shape, *ends, layout=layout, seeds=seeds, seed_names=("a", "b", "c"), **keys)


KINDS = {
    "picture": input_of((12, 10, 3), "HWC"),
    "video": input_of((6, 1, 8, 8), "TCHW"),
    "sound": input_of((64,), "T"),
    "numbers": input_of((5,)),
}


def mutated(space, mutation, count=30, history=0):
    parents, allowed = np.arange(count) % 3, paper.usable([mutation], space)
    children, history = paper.mutate(space.seeds, parents, np.full(count, history), allowed, space, rng())
    return space.seeds.x[parents], children, history


@pytest.mark.parametrize("each", KINDS.values(), ids=KINDS)
def test_generated_and_ordinary_inputs_are_in_range_varied_and_repeatable(each):
    space = Space([each])
    for make in (generators.generate, ordinary.draw):
        x = make(space, 40, rng()).x
        assert x.shape == (40, each.size) and x.min() >= -1 - 1e-6 and x.max() <= 3 + 1e-6
        assert len(np.unique(x, axis=0)) > 20
        np.testing.assert_array_equal(x, make(space, 40, rng()).x)


@pytest.mark.parametrize("each", KINDS.values(), ids=KINDS)
def test_the_opening_tests_hold_both_ends_of_the_range(each):
    x = faults.extremes_and_faults(Space([each])).x
    assert (x == -1).all(1).any() and (x == 3).all(1).any()


@pytest.mark.parametrize("mutation", paper.MUTATIONS)
def test_a_published_mutation_changes_its_children_however_they_are_sliced(mutation):
    space = Space([KINDS["picture"]])
    before = space.seeds.x.copy()
    parents, children, _ = mutated(space, mutation)
    whole = children[:].x
    assert (abs(whole - parents).max(1) > 1e-4).mean() > 0.9
    np.testing.assert_array_equal(np.concatenate([children[:7].x, children[7:].x]), whole)
    np.testing.assert_array_equal(space.seeds.x, before)
    assert set(children.origin) == {Origin.NATURAL if mutation in natural.TRANSFORMATIONS else Origin.FREE}


def test_inverting_mirrors_the_range_and_a_repeated_transformation_is_not_natural():
    space = Space([KINDS["picture"]])
    parents, children, _ = mutated(space, "invert")
    np.testing.assert_allclose(children[:].x, 2 - parents, atol=1e-5)
    once = mutated(space, "blur")[2][0]
    assert set(mutated(space, "blur", history=once)[1].origin) == {Origin.FREE}
    assert set(mutated(space, "rotate", history=once)[1].origin) == {Origin.NATURAL}


def test_no_strength_changes_nothing_and_a_shift_moves_every_frame():
    video = np.zeros((1, 2 * 20, 20, 1), np.float32)
    video[0, [5, 25], 5] = 1
    strengths = np.zeros((1, len(natural.STRENGTHS)))
    np.testing.assert_array_equal(natural.transform(video, strengths, rng(), frames=2), video)
    strengths[0, natural.STRENGTHS.index("right")] = 1
    np.testing.assert_allclose(natural.transform(video, strengths, rng(), frames=2), np.roll(video, 2, 2), atol=1e-6)


@pytest.mark.parametrize("kind", ["video", "sound"])
def test_a_move_in_time_changes_most_clips_and_not_their_parents(kind):
    each = KINDS[kind]
    rows = each.seeds[np.arange(30) % 3]
    before = rows.copy()
    moved = temporal.move(rows, rows[::-1], each, rng())
    assert (abs(moved - rows).max(1) > 1e-3).mean() > 0.7
    np.testing.assert_array_equal(rows, before)


def test_byte_mutations_reach_special_floats_and_touch_few_elements():
    each = input_of((400,))
    rows = each.seeds[np.arange(200) % 3]
    changed = raw_bytes.mutate(rows, rows[::-1], each, rng())
    assert np.isnan(changed).any() and np.isinf(changed).any()
    assert np.median((changed != rows).sum(1)) <= 8


def test_mutated_files_are_a_mix_of_valid_and_broken_ones():
    Image.new("RGB", (8, 8), "red").save(png := io.BytesIO(), "PNG")
    each = input_of((2000,), low=END_OF_FILE, high=255, encoded=True)
    rows = np.tile(file_row(png.getvalue(), 2000), (200, 1))

    def opens(row):
        try:
            Image.open(io.BytesIO(file_bytes(row))).load()
        except Exception:
            return False
        return True

    assert 0.1 < np.mean([opens(row) for row in raw_bytes.mutate(rows, rows, each, rng())]) < 0.9


def test_sparse_columns_are_sliced_by_row():
    rows, values = Sparse(np.array([1, 4, 6]), np.array([10, 40, 60]))[3:7]
    assert (rows.tolist(), values.tolist()) == ([1, 3], [40, 60])

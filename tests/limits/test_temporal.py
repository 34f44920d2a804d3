"""`always`, `eventually` and `longest`, against loops in plain Python, on whole episodes and on ended ones."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from neurofuzz.errors import InputError
from neurofuzz.limits import robustness
from neurofuzz.limits.evaluation import Evaluation
from tests.support import judge

FRAMES = 12
SIGNALS = {"x": {"from": "x", "unit": "1", "axes": ["time"], "rate": "10 Hz"}}


def longest(flags):
    return max((len(list(run)) for flag, run in itertools.groupby(flags) if flag), default=0)


def recovers(x, start, frames):
    return min(x[start : start + frames]) <= 1 or start + frames > len(x)


MEANINGS = {
    "always(x <= 2)": lambda x: max(x) <= 2,
    "eventually(x >= 3)": lambda x: max(x) >= 3,
    "longest(x > 1) <= 0.3 s": lambda x: longest(v > 1 for v in x) <= 3,
    "eventually(x <= 1, 0.3 s)": lambda x: all(recovers(x, t, 4) for t in range(len(x))),
    "not always(x > 1, 0.3 s)": lambda x: all(recovers(x, t, 4) for t in range(len(x))),
    "not eventually(x >= 3, 0.2 s)": lambda x: max(x) < 3,
    "x <= 2 and eventually(x <= 1, 0.5 s)": lambda x: max(x) <= 2 and all(recovers(x, t, 6) for t in range(len(x))),
    "implies(x >= 3, eventually(x <= 1, 0.2 s))": lambda x: all(recovers(x, t, 3) for t, v in enumerate(x) if v >= 3),
    "eventually(always(x <= 1, 0.1 s), 0.3 s)": lambda x: all(
        any(max(x[s : s + 2], default=0) <= 1 for s in range(t, t + 4)) for t in range(len(x))
    ),
    "sum(x) <= 12": lambda x: sum(x) <= 12,
    "mean(x) >= 1.5": lambda x: np.mean(x) >= 1.5,
    "count(x > 1) <= 4": lambda x: sum(v > 1 for v in x) <= 4,
    "window_sum(x, 0.3 s) <= 6": lambda x: all(sum(x[t : t + 3]) <= 6 for t in range(len(x))),
    "window_mean(x, 0.2 s) >= 1": lambda x: all(sum(x[t : t + 2]) >= 2 for t in range(max(1, len(x) - 1))),
    "change(x) >= 1": lambda x: len(x) > 1 and all(a != b for a, b in itertools.pairwise(x)),
}
SEQUENCES = st.lists(st.lists(st.integers(0, 3), min_size=2, max_size=FRAMES), min_size=8, max_size=8)


@pytest.fixture(scope="module")
def limits():
    named = {f"limit{number}": text for number, text in enumerate(MEANINGS)}
    return judge(named, {"x": np.zeros((1, FRAMES))}, SIGNALS).limits


@given(SEQUENCES)
def test_an_episode_is_judged_on_the_steps_that_it_had(limits, sequences):
    x = np.array([[*each, *[77] * (FRAMES - len(each))] for each in sequences], float)
    reading = Evaluation({"x": x, "episode.steps": np.array([len(each) for each in sequences])})
    holds = limits.scores(reading, len(x))[:, limits.stated_sites] <= 1
    assert holds.tolist() == [[bool(meaning(each)) for meaning in MEANINGS.values()] for each in sequences]


def test_whole_sequences_read_the_same_in_numpy_and_pytorch(limits):
    x = np.random.default_rng(0).integers(4, size=(200, FRAMES)).astype(float)
    expected = [[bool(meaning(each)) for meaning in MEANINGS.values()] for each in x.tolist()]
    for reading in (Evaluation({"x": x}), Evaluation({"x": torch.from_numpy(x)}, torch)):
        scores = limits.scores(reading, len(x))
        assert (scores[:, limits.stated_sites] <= 1).tolist() == expected
        assert np.isfinite(np.asarray(limits.guides(reading, scores))).all()


@pytest.mark.parametrize("text", list(MEANINGS)[:9])
def test_a_nan_anywhere_violates(text):
    assert np.isnan(judge(text, {"x": np.where(np.eye(FRAMES), np.nan, 1)}, SIGNALS).score[:, 0]).all()


@pytest.mark.parametrize("text", ["longest(x > 3) <= 0.5 s", "eventually(x <= 3, 0.5 s)"])
def test_robustness_rises_before_the_threshold_is_ever_crossed(text):
    results = judge(text, {"x": np.linspace(1, 2.9, 5)[:, None].repeat(FRAMES, 1)}, SIGNALS)
    assert (np.diff(results.guide[:, 0]) > 0).all()
    x = torch.full((1, FRAMES), 2.0, requires_grad=True)
    robustness.score(Evaluation({"x": x}, torch), results.limits.stated[0].tree, smooth=True).max().backward()
    assert x.grad.sum() > 0


def test_a_level_that_is_held_just_under_its_threshold_is_near():
    x = [[2.97] * 6 + [0] * 6, [2.97] * 5 + [1.5] * 7]
    results = judge("longest(x > 3) <= 0.5 s and x <= 9", {"x": x}, SIGNALS)
    assert robustness.held_level(results.reading, results.limits.stated[0].tree) == pytest.approx([0.99, 0.5])


def test_the_longest_stretch_has_a_ratio():
    site = judge("longest(x > 3) <= 0.5 s", {"x": [[4] * 7 + [0] + [4] * 4]}, SIGNALS).worst(0)
    assert (site.value, site.unit, site.ratio) == (pytest.approx(0.7), "s", pytest.approx(1.4))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("eventually(x <= 1, 1.2 s)", "would never pass"),
        ("longest(x > 1) <= 1.2 s", "could never be broken"),
        ("longest(x) <= 1 s", "needs a comparison"),
        ("always(max(x) <= 1)", "signal over time"),
        ("always(x <= 1, 1 s, 2 s)", r"always\(condition, duration\)"),
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        judge(text, {"x": np.zeros((1, FRAMES))}, SIGNALS)

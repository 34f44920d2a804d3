import math

import numpy as np
import pytest

from neurofuzz.compare.diversity import cosine_diversity, jaccard_diversity
from neurofuzz.compare.intervals import MedianInterval, confidence


def test_five_seeds_give_their_whole_range():
    assert MedianInterval.of([5, 1, 4, 2, 3]) == MedianInterval(3, 1, 5, 5)
    assert confidence(5) == 1 - 2 / 32


def test_twenty_seeds_give_the_sixth_and_the_fifteenth():
    assert MedianInterval.of(range(1, 21)) == MedianInterval(10.5, 6, 15, 20)
    assert confidence(20) == pytest.approx(0.9586, abs=1e-4)


def test_runs_that_never_violate_count_against_the_median():
    assert MedianInterval.of([7, math.inf, math.inf]) == MedianInterval(math.inf, 7, math.inf, 3)


def test_cosine_diversity():
    assert cosine_diversity(np.array([[1, 0], [5, 0], [0, 2]])) == pytest.approx((0 + 1 + 1) / 3)
    assert cosine_diversity(np.zeros((2, 3))) == 0
    assert cosine_diversity(np.ones((1, 3))) is None


def test_jaccard_diversity():
    violated = np.array([[1, 1, 0], [1, 0, 0], [0, 0, 1]], bool)
    assert jaccard_diversity(violated) == pytest.approx((0.5 + 1 + 1) / 3)
    assert jaccard_diversity(violated[:1]) is None

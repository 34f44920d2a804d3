import re

import numpy as np

from neurofuzz.report.figures import maps
from tests.support import judge


def test_sites_past_99_are_labelled_too():
    limits = judge("a <= 1 uA", {"a": np.ones((1, 225))}).limits
    drawn = maps.of_scores(limits, limits.stated[0], np.ones(225), 1.0).drawing
    assert re.findall(r">(\d+)</text>", drawn) == [str(site) for site in range(225)]

"""The ways in which a limit could still break: each is a set of gaps that would all have to be over zero."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from neurofuzz.bounds.goal import Goal

Case = tuple[int, ...]
_MOST_COMBINATIONS = 64


def open_cases(goal: Goal, highest: np.ndarray) -> list[list[Case]]:
    """For each site, its violations in disjunctive normal form, given upper bounds on the gaps, (gaps,).

    Where that form would be too long, some conditions are left out, which only makes a case harder to rule out.
    """
    is_open = ~(goal.gap_excess(highest) <= 0)
    cases: list[list[Case]] = [[(gap,)] if each else [] for gap, each in enumerate(is_open)]
    for gate in goal.gates:
        for row in gate.parts.tolist():
            parts = [cases[part] for part in row]
            cases.append(list(dict.fromkeys(itertools.chain(*parts) if gate.needs_all else _combinations(parts))))
    return cases[-goal.sites :]


def _combinations(parts: list[list[Case]]) -> Iterator[Case]:
    kept = sorted(parts, key=len)
    while len(kept) > 1 and math.prod(map(len, kept)) > _MOST_COMBINATIONS:
        kept.pop()
    return (tuple(sorted(set(itertools.chain(*choice)))) for choice in itertools.product(*kept))

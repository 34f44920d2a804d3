"""The values that a model's other inputs take while recordings fill one."""

import numpy as np

from neurofuzz.space.inputs import Input
from neurofuzz.space.space import Space


def other_rows(space: Space, into: Input) -> tuple[np.ndarray, str]:
    """Return the rows to run each frame with, as (rows, space.size), and a doubt if they leave values untried."""
    others = [each for each in space.searched if each is not into and each.span.any()]
    listed = [each for each in others if each.only_seeds]
    x = space.starts().x[: max((len(each.seed_names) for each in listed), default=1)].copy()
    doubt = ""
    if ranged := [each for each in others if not each.only_seeds]:
        held = "its first seed" if ranged[0].seeds is not None else "the middle of its range"
        doubt = (
            f"inputs.{ranged[0].name} may take any value in a range, and was held at {held}. "
            "Give it a 'value', or 'rows' with every value that matters."
        )
        for columns in (space.columns[each.name] for each in ranged):
            x[:, columns] = x[0, columns]
    elif len(listed) > 1:
        doubt = f"The rows of {listed[0].name} and {listed[1].name} were run only in pairs, first with first."
    return x, doubt

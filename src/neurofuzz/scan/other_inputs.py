"""The values that a model's other inputs take while recordings fill one."""

import math

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.files import MEGABYTE
from neurofuzz.space.inputs import Input
from neurofuzz.space.space import Space

_MOST_BYTES = 512 * MEGABYTE  # of one frame with all its rows


def other_rows(space: Space, into: Input) -> tuple[np.ndarray, str]:
    """Return the rows to run each frame with, as (rows, space.size), and a doubt if they leave values untried.

    They are every patient with every entry of each table of `rows`.
    """
    others = [each for each in space.searched if each is not into]
    tables = [*space.ties, *([each] for each in others if each.only_seeds and not each.table)]
    lengths = [len(table[0].seeds) for table in tables if table[0].seeds is not None]
    if 4 * space.size * (count := math.prod(lengths)) > _MOST_BYTES:
        raise InputError(f"each frame would be run with {count:,} rows of the other inputs. Scan fewer at a time.")
    x = np.repeat(space.starts().x[:1], count, 0)
    for table, chosen in zip(tables, np.indices(lengths).reshape(len(lengths), count), strict=True):
        for each in table:
            assert each.seeds is not None
            x[:, space.columns[each.name]] = each.seeds[chosen]
    if not (ranged := [each for each in others if each.span.any() and not each.only_seeds]):
        return x, ""
    held = "its first seed" if ranged[0].seeds is not None else "the middle of its range"
    return x, (
        f"inputs.{ranged[0].name} may take any value in a range, and was held at {held}. "
        "Give it a 'value', or 'rows' with every value that matters."
    )

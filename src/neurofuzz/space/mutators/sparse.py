"""Values that only some rows of a batch have."""

from bisect import bisect_left

import numpy as np

from neurofuzz.arrays import Array


class Sparse:
    """Columns of values that exist only for some rows of a batch. `rows` lists those, in ascending order."""

    def __init__(self, rows: np.ndarray, *columns: Array) -> None:
        self._rows, self._columns, self._listed = rows, columns, rows.tolist()

    def __getitem__(self, part: slice) -> tuple[Array, ...]:
        """The rows that lie in `part`, counted from its start, and then their entries of each column."""
        inside = slice(bisect_left(self._listed, part.start), bisect_left(self._listed, part.stop))
        return self._rows[inside] - part.start, *(column[inside] for column in self._columns)

"""Reads the signals of episodes that ended early, as if each trace stopped at its end.

Arrays keep their full length. Frames after the end repeat the last real one, which changes no maximum, minimum or
frame-by-frame comparison. The operations that add frames up leave those frames out.
"""

from typing import Any

import numpy as np

from neurofuzz.limits.tree import Expression

STEPS = "episode.steps"  # beside a closed loop's outputs: how many steps each episode ran


class Endings:
    """How many frames of each expression are real, in a batch whose episodes have these numbers of `steps`."""

    def __init__(self, steps: np.ndarray) -> None:
        self._steps = np.asarray(steps).astype(int)
        self._lengths: dict[Expression, np.ndarray] = {}

    def length(self, node: Expression) -> np.ndarray:
        """(tests,): at least 1, so that a window which never filled is judged on what it holds."""
        if node not in self._lengths:
            timed = [self.length(arg) for arg in node.args if arg.frame]
            length = np.min(timed, 0) if timed else self._steps
            if node.op == "window":
                length = length - node.detail + 1
            elif node.op == "index" and timed:
                length = np.searchsorted(np.arange(node.args[0].shape[0])[node.detail[0]], length)
            self._lengths[node] = length.clip(1, node.shape[0])
        return self._lengths[node]

    def held(self, node: Expression, array: np.ndarray) -> np.ndarray:
        """Repeat each test's last real frame up to the end."""
        if not node.frame or not node.sources or (length := self.length(node)).min() == node.shape[0]:
            return array
        frames = np.minimum(np.arange(node.shape[0]), length[:, None] - 1)
        return np.asarray(np.broadcast_to(array, (len(length), *node.shape))[np.arange(len(length))[:, None], frames])

    def filled(self, node: Expression, array: Any, value: float) -> Any:
        """Put `value` in the frames after each test's end."""
        is_real = np.arange(node.shape[0]) < self.length(node)[:, None]
        return np.where(is_real.reshape(*is_real.shape, *[1] * (len(node.shape) - 1)), array, value)

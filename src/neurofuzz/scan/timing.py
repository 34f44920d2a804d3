"""How clips overlap, so that every window of a limit lies inside one, and which frame each score belongs to."""

import math

import numpy as np

from neurofuzz.limits.limit import FINITE, PHYSICAL, Limit, violated
from neurofuzz.limits.tree import Expression
from neurofuzz.space.inputs import Input
from neurofuzz.target.results import Results
from neurofuzz.target.target import Target

NO_SCORE = -np.inf
_CLIPS_OVER_A_SAMPLE = 4  # of sound, where a clip gives one result


class ClipTiming:
    """How a target's clips are laid over a recording.

    A frame of sound is one step of the model's signals or, if they are not over time, the length of one clip.

    Attributes:
        step: The samples in a frame; 1 for pictures.
        frames: The frames in a clip.
        reach: How many earlier frames a limit may look back on.
        hop: The samples from one clip's start to the next.
        align: Every clip starts at a multiple of this.
    """

    def __init__(self, target: Target, into: Input, is_in_chunks: bool) -> None:
        """`is_in_chunks` says that the model carries its state from clip to clip, so that clips can't overlap."""
        limits, self._length = target.limits, into.frames
        self._signals = [node for node in limits.measured.values() if node.frame and into.frames > 1]
        self._timed = {
            index: (limit, _steps(limit.tree))
            for index, limit in enumerate(limits.stated)
            if self._signals and limit.tree and limit.tree.frame
        }
        steps = max((node.shape[0] for node in self._signals), default=1)
        self.step = max(1, into.frames // steps) if into.is_sound else 1
        self.frames = into.frames // self.step
        lost = (1 - limit.tree.shape[0] / steps for limit, steps in self._timed.values() if limit.tree)
        self.reach = math.ceil(max(lost, default=0) * self.frames - 1e-9)
        self.align = self.step if self._signals else 1
        # A limit that picks frames, or takes a whole clip, has a result of its own wherever the clip starts.
        is_sliding = len(self._timed) == len(limits.stated) and not any(map(_picks_frames, limits.stated))
        if is_in_chunks:
            self.hop = self.align = into.frames
        elif is_sliding:
            # A model that takes whole clips may look back as well, so each frame is also seen late in a clip.
            self.hop = self.step * max(1, (self.frames - self.reach) // (1 if target.spec.model.per_frame else 2))
        else:
            self.hop = self.align * max(1, into.frames // _CLIPS_OVER_A_SAMPLE // self.align * into.is_sound)

    def scores(self, results: Results) -> np.ndarray:
        """(tests, frames, limits). A window's score goes to its last frame, and so does that of a whole clip."""
        limits, tests = results.limits, len(results)
        whole = np.maximum.reduceat(results.score, limits.starts, 1) if results.has_undefined else results.limit_scores
        scores = np.full((tests, self.frames, len(limits.all)), NO_SCORE)
        scores[:, -1] = whole
        for index, (limit, steps) in self._timed.items():
            by_step = limits.frame_scores(results.reading, limit, tests)
            early = ((0, 0), (steps - by_step.shape[1], 0))
            scores[..., index] = self._by_frame(np.pad(by_step, early, constant_values=NO_SCORE))
        for index, limit in enumerate(limits.all):
            if limit.is_built_in and self._signals and violated(whole[:, index]).any():
                at_fault = self._faulty_frames(results, limit)
                is_placed = at_fault.any(1) & violated(whole[:, index])
                scores[is_placed, :, index] = np.where(at_fault, whole[:, index, None], NO_SCORE)[is_placed]
        return scores

    def frames_of(self, starts: np.ndarray) -> np.ndarray:
        """(clips, frames): the numbers, within the recording, of the frames of clips that start at these samples."""
        last = (starts + self.frames * self.step - 1) // self.step
        return np.asarray(last[:, None] + np.arange(1 - self.frames, 1))

    def _faulty_frames(self, results: Results, built_in: Limit) -> np.ndarray:
        """(tests, frames): where a signal over time breaks `finite` or `physical`."""
        at_fault = np.zeros((len(results), self.frames), bool)
        for node in self._signals:
            values = results.reading.value(node).reshape(len(results), node.shape[0], -1)
            if built_in.name == FINITE:
                at_fault |= self._by_frame((~np.isfinite(values)).any(2))
            elif built_in.name == PHYSICAL and node in results.limits.timings:
                at_fault |= self._by_frame((values < 0).any(2))
        return at_fault

    def _by_frame(self, by_step: np.ndarray) -> np.ndarray:
        """(tests, steps) -> (tests, frames), by the highest of the steps that a frame covers."""
        return np.asarray(np.maximum.reduceat(by_step, np.arange(self.frames) * by_step.shape[1] // self.frames, 1))


def _steps(tree: Expression) -> int:
    """How many steps the signals under a limit have. It has fewer if it looks back."""
    return max(node.shape[0] for node in tree.walk() if node.frame == tree.frame)


def _picks_frames(limit: Limit) -> bool:
    """Whether a limit loses or thins out the time axis on its way, as `x[0, :]` and `x[::2, :]` do."""
    nodes = limit.tree.walk() if limit.tree else ()
    return any(arg.frame and arg.frame != node.frame for node in nodes for arg in node.args)

"""Bisects for the largest radius that can be proved around each seed, by ever costlier methods."""

from collections.abc import Iterator

import numpy as np

from neurofuzz.bounds import Proofs
from neurofuzz.bounds.nodes.base import ancestry
from neurofuzz.bounds.reduced.forward_patches import PatchPropagation
from neurofuzz.prove.activation_splitting import ActivationSplitting
from neurofuzz.prove.radius.balls import GREY_LEVELS, Balls
from neurofuzz.prove.root_bounds import RootBounds
from neurofuzz.state import Stateful

# The steps of `ActivationSplitting` that each method may take. The first is plain linear bounds instead.
_METHODS = (0, 1, 2, 16, 128)
_FIRST_GUESS, _SMALLEST = 1 / GREY_LEVELS, 1e-3 / GREY_LEVELS
# Ratios of a radius that failed to one that was proved: enough to guide other seeds, and enough to stop.
_ROUGH, _FINE = 2.0, 1.05
_MEMORY, _WORK_OF_A_STEP = 2**27, 2e6


class ProvedRadii(Stateful):
    """Every seed gets some radius first. Then the two cheapest methods that can still gain share the work.

    `budget` caps the work of one reduced network, and `line_budget` that of one pass of plain linear bounds.
    """

    saved = ("proved", "failed", "work", "_gained_by")

    def __init__(self, balls: Balls, proofs: Proofs, budget: float, line_budget: float) -> None:
        self.balls, self.proofs, self._budget, self._line_budget = balls, proofs, budget, line_budget
        self.proved = np.zeros(len(balls))
        self.failed = np.full((len(_METHODS), len(balls)), np.inf)  # the smallest that each method could not prove
        self.work, self._gained_by = np.zeros(len(_METHODS)), np.full(len(balls), -1)
        self._attempt: Iterator[None] | None = None

    @property
    def obstacle(self) -> str:
        """Why no radius can be proved, if none can."""
        limits = self.proofs.limits.all
        blocked = [i for i in self._open_limits if i not in self.proofs.goals or self.proofs.is_in_doubt[i]]
        return f"{limits[blocked[0]].name} has no bound, because {self.proofs.obstacle(blocked[0])}" if blocked else ""

    @property
    def _open_limits(self) -> list[int]:
        return [index for index in range(len(self.proofs.limits.all)) if not self.proofs.is_proved(index)]

    def step(self, violated: np.ndarray) -> bool:
        """Do some work, given each seed's smallest known violation. Returns whether there was any to do."""
        if not self._open_limits:
            self.proved[:] = self.balls.largest
        if self._attempt is None:
            if self.obstacle or not (chosen := self._choose(np.minimum(self.failed, violated))):
                return False
            self._attempt = self._try(*chosen)
        if next(self._attempt, True):
            self._attempt = None
        return True

    def _choose(self, failed: np.ndarray) -> tuple[int, int, float] | None:
        """The next method, seed and radius."""
        width = failed / np.maximum(self.proved, _SMALLEST / _FINE**2)
        is_left = (width > _FINE) & (failed > _SMALLEST) & (self.proved < self.balls.largest)
        if not len(methods := np.flatnonzero(is_left.any(1))[:2]):
            return None
        is_bare = is_left[methods[0]] & (self.proved == 0)
        method = int(methods[0] if is_bare.any() else methods[self.work[methods].argmin()])
        is_peer = self._gained_by == method
        is_tried = is_peer | np.isfinite(self.failed[method])
        has_guide = (is_tried & (~is_left[method] | (width[method] <= _ROUGH))).any()
        if has_guide:
            seed = int(np.where(is_left[method], width[method] + 1e30 * is_bare, 0).argmax())
        else:
            seed = int((is_left[method] * (1 + is_tried)).argmax())
        low, high = self.proved[seed], failed[method, seed]
        typical = float(np.quantile(self.proved[is_peer], 0.25 if not low else 0.5)) if is_peer.any() else 0
        if not low:
            radius = high / (2 if has_guide else 4) if is_tried[seed] else min(typical or _FIRST_GUESS, high / 2)
        elif np.isfinite(self.failed[method, seed]):
            radius = (low * high) ** 0.5
        else:
            # A method's first seed leaps, to learn how far the method reaches.
            growth = 1.25 if has_guide else 4 if method < 2 else 1.15
            radius = min(max(low * growth, typical), (low * high) ** 0.5 if low * growth >= high else 0.9 * high)
            radius = max(radius, low * _FINE**0.5)
        return method, seed, min(radius, self.balls.largest)

    def _try(self, method: int, seed: int, radius: float) -> Iterator[None]:
        region, wanted = self.balls.region(seed, radius), self._open_limits
        bounds = RootBounds(self.balls.target, self.proofs.scratch(), self._budget, region)
        if not method:
            goals = [self.proofs.goals[index] for index in wanted]
            lines = PatchPropagation(ancestry(*(goal.gaps for goal in goals)), region.box, self._line_budget)
            is_proved = all(goal.excess(goal.highest(lines)[0]).max() <= 0 for goal in goals)
            self.work[method] += lines.work + _WORK_OF_A_STEP
        else:
            splitting = ActivationSplitting(bounds, self.balls.target.space.size, _MEMORY)
            for _ in range(_METHODS[method]):
                before = splitting.pace.work
                splitting.step(wanted)
                self.work[method] += splitting.pace.work - before + _WORK_OF_A_STEP
                wanted = [index for index in wanted if bounds.excess[index].max() > 0]
                if not wanted or not all(map(splitting.can_tighten, wanted)):
                    break
                yield
            is_proved = not wanted
        if is_proved:
            self.proved[seed], self._gained_by[seed] = max(self.proved[seed], radius), method
        else:
            self.failed[: method + 1, seed] = np.minimum(self.failed[: method + 1, seed], radius)

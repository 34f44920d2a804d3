"""Branch and bound on the signs of activations, for one way in which a limit could break in one box."""

from dataclasses import dataclass, replace

import numpy as np

from neurofuzz.bounds.precision import precision_of
from neurofuzz.bounds.reduced.multipliers import DualSolution, first_slopes, optimise
from neurofuzz.bounds.reduced.network import ReducedNetwork
from neurofuzz.prove.frontier import Frontier, Subproblems

# The optimiser's steps for each batch adapt to the share of the gain that their later half gave.
_FIRST_STEPS, _STEP_RANGE, _ROOT_STEPS, _LATE_SHARE, _PACE = 10, (5, 40), 40, 0.12, 0.5
# Filtered strong branching: so many of the best-scored units are tried, and more while there are few domains.
_CANDIDATES, _MOST_CANDIDATES, _TRIAL_STEPS, _SHARE_OF_HEIGHT = 4, 16, 8, 0.1
# A root's units are tightened again while that leaves less than this share of their looseness.
_TIGHTENED_UNITS, _TIGHTENING_STEPS, _FIRST_PULL, _WORTHWHILE_SHRINK = 64, 20, 0.1, 0.8
_FLAT_SHARE = 0.2
_WORK_OF_A_BATCH, _MOST_DOMAINS, _SUSPECTS = 1e8, 128, 4
_LEAST_OPEN = 1e-300
_SINGLE = precision_of(np.dtype(np.float32))


@dataclass(frozen=True)
class Domains(Subproblems):
    """Subproblems, each with bounds on every unit, which hold wherever it could violate. All are (domains, units)."""

    low: np.ndarray
    high: np.ndarray
    parameters: np.ndarray  # of the optimiser
    aim: np.ndarray  # (domains,): the unit whose bounds are to be shown impossible
    sign: np.ndarray  # (domains,): 1 to show it under its lower bound, and -1 over its upper


class ActivationTree:
    """Shows that the values of a network's last layer can't all be zero or more, or bounds the least of them.

    `memory` caps the bytes of the open domains.
    """

    def __init__(self, network: ReducedNetwork, memory: float) -> None:
        last = network.spans[-1]
        self.lead = int(network.high[last].argmin())  # the value that is bounded; the others are constraints
        self._lead = last.start + self.lead
        self.network, self.work, self.domains = network, 0.0, 0
        self._is_relu = np.arange(len(network)) < last.start
        low, high = _stored(np.where(self._is_relu, network.low, np.maximum(network.low, 0))[None], network.high[None])
        root = Domains(
            network.high[None, [self._lead]], low, high, first_slopes(low, high), np.array([self._lead]), np.ones(1)
        )
        self._layer = np.repeat(np.arange(len(network.layers)), [len(layer) for layer in network.layers])
        self.frontier = Frontier(root, int(max(8, memory // (12 * len(network) + 16))))
        self._steps = _FIRST_STEPS
        self._left_behind = 0.0  # the bound on all that has left the frontier

    @property
    def is_over(self) -> bool:
        return not self.frontier.count

    @property
    def bound(self) -> float:
        """On the least value of the last layer. It is 0 only if one of them is always under zero."""
        return float(self.frontier.waiting.excess.max(initial=self._left_behind))

    def step(self) -> np.ndarray:
        """Bound and split one batch. Returns the corners, (points, inputs) in [-1, 1], likeliest to violate."""
        size = int(np.clip(_WORK_OF_A_BATCH / (2 * self._steps * self.network.cost), 8, _MOST_DOMAINS))
        is_thorough = self.frontier.count == 1
        domains = self.frontier.pop(size)
        self.domains += len(domains)
        before, is_full = domains.excess[:, 0], len(domains) > size / 4
        domains, found = self._bounded(domains, self._steps if is_full else max(self._steps, _ROOT_STEPS // 2))
        if is_full:
            self._adapt(before, found)
        while is_thorough and domains.excess[0, 0] > 0:
            domains, shrink = self._tightened(domains, found)
            if (domains.low > domains.high).any():
                return np.zeros((0, self.network.layers[0].on_inputs.shape[1]))
            domains, found = self._bounded(domains, _ROOT_STEPS)
            is_thorough = shrink < _WORTHWHILE_SHRINK
        is_turned = self._turned(domains, found)
        self.frontier.push(domains[is_turned])
        if len(rows := np.flatnonzero((domains.excess[:, 0] > 0) & ~is_turned)):
            self._split(domains[rows], self._scores(domains, found)[rows], found.value[rows], size)
        worst = np.argsort(-domains.excess[:, 0], kind="stable")[: min(_SUSPECTS, len(rows))]
        return np.asarray(np.sign(self.network.input_slopes(found.multipliers[:, worst]).T))

    def _adapt(self, before: np.ndarray, found: DualSolution) -> None:
        """Take more steps if the later ones gave much of the gain, and fewer if they gave little."""
        halfway, value = np.clip([found.halfway, found.value], 0, before)
        is_unfinished = (halfway - value).sum() > _LATE_SHARE * (before - value).sum()
        self._steps = int(np.clip(self._steps + (2 if is_unfinished else -1), *_STEP_RANGE))

    def _objective(self, domains: Domains) -> tuple[np.ndarray, np.ndarray]:
        """The weights, (units, domains), of each domain's aim, and the level under which it rules the domain out."""
        each, weights = np.arange(len(domains)), np.zeros((len(self.network), len(domains)), np.float32)
        weights[domains.aim, each] = domains.sign
        return weights, np.where(domains.sign > 0, domains.low[each, domains.aim], -domains.high[each, domains.aim])

    def _optimised(self, domains: Domains, steps: int) -> DualSolution:
        low, high, start = (each.T.copy() for each in (domains.low, domains.high, domains.parameters))
        weights, level = self._objective(domains)
        found = optimise(self.network, weights, low, high, start, steps, _PACE)
        self.work += found.work
        return replace(found, value=found.value - level, halfway=found.halfway - level)

    def _bounded(self, domains: Domains, steps: int) -> tuple[Domains, DualSolution]:
        """With new parameters, and an excess that is zero only where nothing can violate."""
        found, (weights, level) = self._optimised(domains, steps), self._objective(domains)
        bound = self.network.highest(weights, found.multipliers, domains.low.T, domains.high.T)
        excess = np.minimum(domains.excess[:, 0], np.where(domains.aim == self._lead, bound, np.inf))
        excess = np.where(bound < level, 0, np.maximum(excess, _LEAST_OPEN))
        return replace(domains, excess=excess[:, None], parameters=found.parameters.T), found

    def _turned(self, domains: Domains, found: DualSolution) -> np.ndarray:
        """Where an aim has gone flat, aim in place at the narrowest constraint before it. Returns where that was.

        Behind a layer whose units are all off, no multiplier has a gradient, though those signs may be impossible.
        """
        reach = (np.maximum(found.on_outputs, 0) * _looseness(domains.low.T, domains.high.T)).sum(0)
        is_flat = reach + abs(self.network.input_slopes(found.multipliers)).sum(0) < _FLAT_SHARE * found.value
        raised, lowered = domains.low - self.network.low, self.network.high - domains.high
        cut = np.maximum(raised, lowered) / (self.network.high - self.network.low + _LEAST_OPEN)
        cut *= self._layer < self._layer[domains.aim, None]
        is_turned = is_flat & (cut.max(1) > 0.5) & (domains.excess[:, 0] > 0)
        aim = domains.aim[is_turned] = cut[is_turned].argmax(1)
        domains.sign[is_turned] = np.where(raised[is_turned, aim] > lowered[is_turned, aim], 1, -1)
        domains.parameters[is_turned] = first_slopes(domains.low[is_turned], domains.high[is_turned])
        # A constraint that no splitting could rule out is given up.
        is_back = ~is_turned & (reach < found.value) & (domains.aim != self._lead)
        domains.aim[is_back], domains.sign[is_back] = self._lead, 1
        return np.asarray(is_turned)

    def _scores(self, domains: Domains, found: DualSolution) -> np.ndarray:
        """What each unit's relaxation adds to the bound: at the maximiser, and a little of the most that it could."""
        low, high, weights = domains.low, domains.high, found.on_outputs.T
        with np.errstate(all="ignore"):
            z, width = np.minimum(np.maximum(found.z.T, low), high), high - low
            gap = high * (z - low) / width - np.maximum(z, 0) - _SHARE_OF_HEIGHT * low * high / width
            scores = np.maximum(weights, 0) * gap + 1e-6 * abs(weights) * width
        return np.where((low < 0) & (high > 0) & self._is_relu, np.fmax(scores, 0), -1)

    def _tightened(self, domain: Domains, found: DualSolution) -> tuple[Domains, float]:
        """Narrow the units that matter most to the inputs that could still violate.

        Also returns the share of their looseness that remains.
        """
        low, high = domain.low.T.astype(np.float64), domain.high.T.astype(np.float64)
        high[self._lead] = np.minimum(high[self._lead], domain.excess[0])
        worth = (np.maximum(found.on_outputs, 0) + 0.2 * abs(found.on_outputs))[:, 0] * self._is_relu
        before = worth * _looseness(low, high)[:, 0]
        units = np.argsort(-before, kind="stable")[: min(_TIGHTENED_UNITS, int((before > 0).sum()))]
        if not (count := 2 * len(units)):
            return domain, 1.0
        weights = np.zeros((len(low), count), np.float32)
        weights[np.tile(units, 2), np.arange(count)] = np.repeat([1, -1], len(units))
        is_free, start = ((low < 0) & (high > 0))[:, 0], domain.parameters.T.repeat(count, 1)
        pull = _FIRST_PULL * np.tile((high - low)[units, 0], 2) / max(high[self._lead, 0], 1e-9)
        start[self._lead] = 1
        start[~is_free] *= pull
        found = optimise(self.network, weights, low, high, start, _TIGHTENING_STEPS, _PACE)
        self.work += found.work
        upper, lower = self.network.highest(weights, found.multipliers, low, high).reshape(2, -1, 1)
        low[units], high[units] = np.maximum(low[units], -lower), np.minimum(high[units], upper)
        parameters = domain.parameters * (((low < 0) & (high > 0))[:, 0] == is_free)
        shrink = float((worth * _looseness(low, high)[:, 0]).sum() / before.sum())
        low, high = _stored(low.T, high.T)
        return replace(domain, low=low, high=high, parameters=parameters), shrink

    def _split(self, domains: Domains, scores: np.ndarray, slack: np.ndarray, size: int) -> None:
        """A domain that has no unstable unit left, or that there is no room for, stays open for good."""
        rows = np.flatnonzero(scores.max(1) >= 0)[: (self.frontier.capacity - self.frontier.count) // 2]
        self._left_behind = float(np.delete(domains.excess, rows, 0).max(initial=self._left_behind))
        if not len(rows):
            return
        domains, scores = domains[rows], scores[rows].T
        count = min(max(_CANDIDATES, size // (2 * len(rows))), _MOST_CANDIDATES)
        units = np.argsort(-scores, 0)[:count]
        units = np.where(np.take_along_axis(scores, units, 0) >= 0, units, units[0])
        children = domains[np.tile(np.arange(len(domains)), 2 * len(units))]
        each, unit = np.arange(units.size), units.ravel()
        children.low[each, unit] = children.high[each + units.size, unit] = 0
        children.parameters[each, unit] = children.parameters[each + units.size, unit] = 0
        trial = self._optimised(children, 0 if count == _CANDIDATES else _TRIAL_STEPS)
        gains = 1 - np.maximum(trial.value, 0).reshape(2, len(units), -1) / np.fmax(slack[rows], 1e-30)
        picked = np.maximum(gains, 1e-3).prod(0).argmax(0) * len(rows) + np.arange(len(rows))
        self.frontier.push(replace(children, parameters=trial.parameters.T)[np.r_[picked, picked + units.size]])


def _looseness(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The height of each unit's triangle."""
    below, above = np.maximum(-low, 0), np.maximum(high, 0)
    return np.asarray(below * above / (below + above + 1e-30))


def _stored(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = _SINGLE.outward(low, high)
    return low.astype(np.float32), high.astype(np.float32)

"""The policies that answer the generator: chance, Q-learning, and imitation of an earlier model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neurofuzz.runtimes.generator.sampling import MOST_LAYERS, GenerationStep

_LEARNING_RATE, _DISCOUNT, _USUAL_RATE = 0.25, 0.1, 0.05
_OPTIMISM, _LEAST_WORTH, _EXPLORATION = 2.0, 0.005, 0.05
_LAYER_GREED, _OPTION_GREED = 1.5, 3
_STOPPING_RATE, _STOPPING_GREED = 0.05, 4
_CHOICES = ("go on", "stop")
_FIDELITY, _CLUSTERING = 0.7, 0.3

Recipe = Sequence[tuple[str, Mapping[str, str]]]  # the operator and the hyper-parameters of each step


class Uniform:
    """Every hyper-parameter and length is as likely as any other, and each layer as the generator has it."""

    def of_stopping(self, depth: int) -> np.ndarray:
        return np.array([MOST_LAYERS - depth, 1.0])

    def of_layers(self, step: GenerationStep, ops: Sequence[str], prior: np.ndarray) -> np.ndarray:
        return prior

    def of_options(self, step: GenerationStep, name: str, options: Sequence[str]) -> np.ndarray:
        return np.ones(len(options))


class QLearner(Uniform):
    """Tabular Q-learning, with each state filed under several coarse keys.

    A hunt has far fewer models than there are states. So a state's value for an action is the mean over its
    keys: for a layer, the last layer and the rank; for a hyper-parameter, each one that was chosen before it.
    Untried entries start high, which draws the agent to pairs that it has not yet seen together.
    Faults cluster, so a layer is also drawn more often for each fault that `faults` counts for it.
    """

    def __init__(self, table: dict[str, dict[str, float]], faults: dict[str, int]) -> None:
        self.table, self.faults = table, faults

    def of_stopping(self, depth: int) -> np.ndarray:
        worth = self._q_values([f"depth {depth}"], _CHOICES)
        return _favouring(worth, _STOPPING_GREED, super().of_stopping(depth))

    def of_layers(self, step: GenerationStep, ops: Sequence[str], prior: np.ndarray) -> np.ndarray:
        proneness = np.array([1 + self.faults.get(op, 0) for op in ops]) ** _CLUSTERING
        return _favouring(self._layer_q_values(step, ops) * proneness, _LAYER_GREED, prior)

    def of_options(self, step: GenerationStep, name: str, options: Sequence[str]) -> np.ndarray:
        worth = self._q_values(_option_keys(step.op, name, list(step.picks.items())), options)
        return _favouring(worth, _OPTION_GREED, np.ones(len(options)))

    def learn(self, steps: Sequence[GenerationStep], rewards: Sequence[float]) -> None:
        """One model, from its end. `rewards` are by step."""
        # All rewards fall as a hunt goes on. Unscaled, whatever was tried longest ago would look best.
        usual = max(self._q_values(["usual"], ["reward"])[0], _LEAST_WORTH)
        if earned := [reward for reward in rewards if reward > 0]:
            self._update(["usual"], "reward", float(np.mean(earned)), _USUAL_RATE)
        following = None
        for step, reward in zip(reversed(steps), reversed(rewards), strict=True):
            self._learn_step(step, reward / usual, following)
            following = step
        self._learn_length(len(steps) - 1, sum(earned) / usual / len(steps))

    def _learn_step(self, step: GenerationStep, reward: float, following: GenerationStep | None) -> None:
        # A model ends by choice, so its last layer is not worth less for having nothing after it.
        ops = list(self.table.get("layer", ()))
        best_next = self._layer_q_values(following, ops).max() if following and ops and reward > 0 else reward
        target, picks = (1 - _DISCOUNT) * reward + _DISCOUNT * best_next, list(step.picks.items())
        for place, (name, option) in enumerate(picks):
            self._update(_option_keys(step.op, name, picks[:place]), option, target, _LEARNING_RATE)
        if step.depth:
            # A known fault counts against its settings. The operator may well have others.
            self._update(
                _layer_keys(step), step.op, max(target, 0), _LEARNING_RATE, self._layer_q_values(step, [step.op])[0]
            )

    def _learn_length(self, length: int, total: float) -> None:
        self._update([f"depth {length}"], "stop", total, _STOPPING_RATE)
        for depth in range(length - 1, 0, -1):
            onward = self._q_values([f"depth {depth + 1}"], _CHOICES[depth + 1 == MOST_LAYERS :]).max()
            self._update([f"depth {depth}"], "go on", onward, _STOPPING_RATE)

    def _layer_q_values(self, step: GenerationStep, ops: Sequence[str]) -> np.ndarray:
        """Where a layer is untried in this state, it is worth what it is in general."""
        general, *rows = (self.table.get(key, {}) for key in _layer_keys(step))
        overall = [general.get(op, _OPTIMISM) for op in ops]
        finer = [[row.get(op, usual) for op, usual in zip(ops, overall, strict=True)] for row in rows]
        return np.asarray(np.mean([overall, *finer], 0))

    def _q_values(self, keys: Sequence[str], actions: Sequence[str]) -> np.ndarray:
        rows = [self.table.get(key, {}) for key in keys]
        return np.asarray(np.array([[row.get(action, _OPTIMISM) for action in actions] for row in rows]).mean(0))

    def _update(self, keys: Sequence[str], action: str, target: float, rate: float, first: float = _OPTIMISM) -> None:
        for key in keys:
            row = self.table.setdefault(key, {})
            worth = row.get(action, float(first))
            row[action] = round(worth + rate * (float(target) - worth), 4)


class Imitator(QLearner):
    """Follows a recipe in most choices, and leaves the rest to the learner. `origin` says where it came from."""

    def __init__(self, learner: QLearner, recipe: Recipe, rng: np.random.Generator, origin: Any) -> None:
        super().__init__(learner.table, learner.faults)
        self.recipe, self.rng, self.origin = recipe, rng, origin

    def of_stopping(self, depth: int) -> np.ndarray:
        return np.array([depth + 1 < len(self.recipe), depth + 1 >= len(self.recipe)], float)

    def of_layers(self, step: GenerationStep, ops: Sequence[str], prior: np.ndarray) -> np.ndarray:
        if (op := self._planned(step)[0]) in ops and self.rng.random() > _EXPLORATION:
            return np.eye(1, len(ops), ops.index(op)).ravel()
        return super().of_layers(step, ops, prior)

    def of_options(self, step: GenerationStep, name: str, options: Sequence[str]) -> np.ndarray:
        op, picks = self._planned(step)
        if op == step.op and picks.get(name) in options and self.rng.random() < _FIDELITY:
            return np.eye(1, len(options), options.index(picks[name])).ravel()
        return super().of_options(step, name, options)

    def _planned(self, step: GenerationStep) -> tuple[str, Mapping[str, str]]:
        return self.recipe[step.depth] if step.depth < len(self.recipe) else ("", {})


def _layer_keys(step: GenerationStep) -> list[str]:
    return ["layer", f"layer after {step.last}", f"layer on rank {step.rank}"]


def _option_keys(op: str, name: str, earlier: Sequence[tuple[str, str]]) -> list[str]:
    return [f"{op} {name}", *(f"{op} {name} with {other} {option}" for other, option in earlier)]


def _favouring(worth: np.ndarray, greed: float, prior: np.ndarray) -> np.ndarray:
    """By ratios and not by differences, since all rewards fall as the hunt goes on."""
    weights = prior * np.maximum(worth, _LEAST_WORTH) ** greed
    return np.asarray((1 - _EXPLORATION) * weights / weights.sum() + _EXPLORATION * prior / prior.sum())

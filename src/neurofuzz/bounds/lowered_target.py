"""A target's model and limits as one graph of nodes, with a goal for each limit that can be bounded."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

import numpy as np

from neurofuzz.bounds import batch_independence, regions
from neurofuzz.bounds.goal import Goal, GoalBuilder
from neurofuzz.bounds.lowering import arithmetic, model
from neurofuzz.bounds.lowering.limit_tree import LimitLowering
from neurofuzz.bounds.lowering.tensor import Tensor, Value, lifted
from neurofuzz.bounds.nodes.base import BoundNode, InputNode, Interval, ancestry
from neurofuzz.bounds.precision import JUDGE, Unbounded
from neurofuzz.bounds.propagation import BoundPropagation
from neurofuzz.bounds.value_numbering import hashes
from neurofuzz.graph.node import UnsupportedGraph
from neurofuzz.limits.limit import FAILED, FINITE, Limit
from neurofuzz.target.target import Target

Built = TypeVar("Built")
Outputs = Mapping[str, Value | Unbounded]
_QUICK_COST, _MOST_PROBES, _COST_OF_PROBES = 2.5e7, 7, 1e7


class LoweredTarget:
    """A target as one bound graph. `goals` has, for each limit, its `Goal` or the reason why it has none.

    With `is_quick`, a model that would take more than a moment is left unbounded.
    """

    def __init__(self, target: Target, is_quick: bool) -> None:
        self.target = target
        self.source = InputNode(target.space.size + regions.seed_columns(target).shape[1])
        sources = self._sources()
        self.doubt = ""  # why the model may do more than the bounded graph shows, if it may
        versions = _or_reason(partial(self._versions, {name: sources[name] for name in target.space.inputs}, is_quick))
        if isinstance(versions, Unbounded):
            versions = [dict.fromkeys([*target.limits.outputs, FAILED], versions)]
        self._outputs, self._bounds = versions, [LimitLowering({**sources, **each}) for each in versions]
        self.goals = [_or_reason(partial(self._goal, limit)) for limit in target.limits.all]

    def _sources(self) -> dict[str, Value]:
        start, columns = self.target.space.size, np.arange(self.source.size)
        sources = model.input_values(self.target.space, self.source, columns[:start])
        for name, table in self.target.limits.seed_tables.items():
            sources[name] = Tensor(self.source, columns[start : start + table[0].size].reshape(table.shape[1:]), JUDGE)
            start += table[0].size
        return sources

    def _versions(self, inputs: dict[str, Value], is_quick: bool) -> list[Outputs]:
        """The outputs of each graph that computes them in a way of its own. A limit must hold for all of these."""
        versions: list[Outputs] = []
        known: dict[tuple[str, bytes], Value] = {}
        for graph in model.graphs(self.target, is_quick):
            outputs = model.lower(self.target, graph, inputs)
            bounded = {name: each for name, each in outputs.items() if not isinstance(each, Unbounded)}
            if not bounded:
                return [*versions, outputs]
            nodes = {name: lifted(each, JUDGE).flat for name, each in bounded.items()}
            found = dict(zip(nodes, hashes(list(nodes.values()), self.source.size), strict=True))
            # The integer kernels that replace a graph may saturate, so only theirs must hold the model's outputs.
            is_run = bool(versions) or not graph.is_quantised
            if fresh := {name: node for name, node in nodes.items() if (name, found[name].tobytes()) not in known}:
                self._check(fresh, is_quick and not versions, is_run)
            batch_independence.require_rows_as_alone(self.target, graph, found)
            for name, each in bounded.items() if is_run else ():
                outputs[name] = known.setdefault((name, found[name].tobytes()), each)
            if fresh or bounded.keys() != {name for name, _ in known}:
                versions.append(outputs)
            self.doubt = self.doubt or graph.doubt
        return versions

    def _check(self, bounded: Mapping[str, BoundNode], is_quick: bool, is_run: bool) -> None:
        """A graph that we misread must prove nothing: the model's own outputs have to lie inside its bounds."""
        runner = self.target.runner
        nodes = ancestry(*bounded.values())
        cost = sum(node.cost for node in nodes)
        if is_quick and cost > _QUICK_COST:
            raise Unbounded(model.TOO_LARGE)
        if not is_run:
            return
        probes = slice(-int(np.clip(_COST_OF_PROBES // cost, 1, _MOST_PROBES)), None)
        x = self.target.space.flatten(runner.probes)[probes].astype(np.float64)
        x = np.pad(x, ((0, 0), (0, self.source.size - x.shape[1])))
        propagation = BoundPropagation(nodes, Interval(x, x))
        for name, node in bounded.items():
            own, found = runner.fingerprint[name][probes].reshape(len(x), -1), propagation.intervals[node]
            if own.shape != found.low.shape or not found.holds(own).all():
                raise Unbounded(
                    f"the model's own '{name}' lies outside the bounds on its graph, so they can't be trusted"
                )

    def _goal(self, limit: Limit) -> Goal:
        builder, limits = GoalBuilder(self._bounds), self.target.limits
        if limit.tree is not None:
            return builder.of_truth(limit.tree, 1 if limit.seeds else limit.sites)
        if limit.name == FINITE:
            values = (_bounded(outputs[name]) for outputs in self._outputs for name in limits.outputs)
            return builder.of_gaps([arithmetic.is_nan(lifted(each, JUDGE), or_infinite=True) for each in values])
        timings = [lifted(bounds.value(node), JUDGE) for bounds in self._bounds for node in limits.timings]
        return builder.of_gaps(list(map(arithmetic.exact_negative, timings)) or [lifted(arithmetic.number(0), JUDGE)])

    def is_in_doubt(self, limit: Limit) -> bool:
        """Whether its bounds are only those of the model's export."""
        limits = self.target.limits
        trees = limits.timings if limit.tree is None else [limit.tree]
        reads_model = limit.name == FINITE or any(tree.sources & {*limits.outputs, FAILED} for tree in trees)
        return bool(self.doubt) and reads_model


def _bounded(output: Value | Unbounded) -> Value:
    if isinstance(output, Unbounded):
        raise output
    return output


def _or_reason(build: Callable[[], Built]) -> Built | Unbounded:
    try:
        with np.errstate(all="ignore"):
            return build()
    except Unbounded as reason:
        return reason
    except UnsupportedGraph as reason:
        return Unbounded(str(reason))

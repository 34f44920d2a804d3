"""The proof obligation of one limit: differences ("gaps") that must stay at or under zero, joined by AND and OR."""

from dataclasses import dataclass

import numpy as np

from neurofuzz.bounds.lowering import arithmetic
from neurofuzz.bounds.lowering.limit_tree import LimitLowering
from neurofuzz.bounds.lowering.tensor import Tensor, lifted
from neurofuzz.bounds.nodes.base import BoundNode, ancestry
from neurofuzz.bounds.nodes.indexing import Concat
from neurofuzz.bounds.precision import JUDGE
from neurofuzz.bounds.propagation import BoundPropagation, LinearBounds
from neurofuzz.limits import tree
from neurofuzz.limits.evaluation import Evaluation

_LEAST_EXCESS = 1e-300


@dataclass(frozen=True)
class LogicGate:
    """An AND (`needs_all`) or an OR over each row of `parts`, which number the gaps and then earlier gates' rows."""

    needs_all: bool
    parts: np.ndarray


class Goal:
    """What must be proved of one limit. Its excess bounds the violation on the score's scale: at most 0 is a proof."""

    def __init__(self, gaps: BoundNode, is_strict: np.ndarray, scale: np.ndarray, gates: list[LogicGate]) -> None:
        self.gaps, self.is_strict, self.scale, self.gates = gaps, is_strict, scale, gates
        self.nodes = ancestry(gaps)
        self.sites = len(gates[-1].parts)

    def gap_excess(self, highest: np.ndarray) -> np.ndarray:
        """(boxes, gaps). It stays NaN where a gap may be, since that breaks the limit whatever the rest."""
        with np.errstate(all="ignore"):
            is_open = (highest > 0) | (self.is_strict & (highest == 0))
            return np.asarray(np.where(is_open, np.maximum(highest / self.scale, _LEAST_EXCESS), highest / self.scale))

    def excess(self, highest: np.ndarray) -> np.ndarray:
        """(boxes, sites), from upper bounds on the gaps. Infinite where a NaN is possible."""
        values = self.gap_excess(highest)
        for gate in self.gates:
            parts = values[:, gate.parts]
            values = np.hstack([values, parts.max(2) if gate.needs_all else parts.min(2)])
        return np.asarray(np.nan_to_num(values[:, -self.sites :], nan=np.inf, posinf=np.inf, neginf=-np.inf))

    def highest(self, propagation: BoundPropagation) -> tuple[np.ndarray, np.ndarray, LinearBounds | None]:
        """Upper bounds on the gaps; and, if the budget allows, those that got a line, with their lines."""
        highest = propagation.intervals[self.gaps].high.copy()
        box, gap = np.nonzero(self.gap_excess(highest) > 0)
        if not len(box) or not propagation.can_afford(self.gaps, len(box)):
            return highest, gap, None
        lines = propagation.lines(self.gaps, box, gap, np.ones(len(box)))
        highest[box, gap] = np.minimum(highest[box, gap], propagation.highest(lines))
        return highest, gap, lines


@dataclass(frozen=True)
class _OpenGate:
    """A gate that can still take more parts, so that a chain of `or` becomes one. Its parts are on the last axis."""

    needs_all: bool
    parts: np.ndarray


class GoalBuilder:
    """Builds the `Goal` that a limit holds in each of these `versions` of the model."""

    def __init__(self, versions: list[LimitLowering]) -> None:
        self._versions, self.bounds = versions, versions[0]
        self._gaps: list[tuple[BoundNode, bool, np.ndarray]] = []
        self._gates: list[LogicGate] = []
        self._gap_count = self._row_count = 0
        self._clauses: dict[tuple[tree.Expression, bool], _OpenGate] = {}

    def of_truth(self, truth: tree.Expression, sites: int) -> Goal:
        truths = []
        for bounds in self._versions:
            self.bounds, self._clauses = bounds, {}
            truths.append(self._closed(self._clause(truth, True)).reshape(-1, sites).T)
        return self._goal(np.hstack(truths))

    def of_gaps(self, gaps: list[Tensor]) -> Goal:
        """One site, which holds where none of these is over zero."""
        return self._goal(np.concatenate([self._gap(each, False, 1.0).parts.ravel() for each in gaps])[None])

    def _goal(self, top: np.ndarray) -> Goal:
        # Rows were numbered downwards from -1, as the count of gaps was not yet known.
        gates = [
            LogicGate(gate.needs_all, np.where(gate.parts < 0, self._gap_count - 1 - gate.parts, gate.parts))
            for gate in (*self._gates, LogicGate(True, top))
        ]
        is_strict = np.concatenate([np.full(node.size, strict) for node, strict, _ in self._gaps])
        scale = np.concatenate([each for _, _, each in self._gaps])
        return Goal(Concat(*(node for node, _, _ in self._gaps)), is_strict, scale, gates)

    def _gap(self, gap: Tensor, is_strict: bool, scale: np.ndarray | float) -> _OpenGate:
        self._gaps.append((gap.flat, is_strict, np.broadcast_to(scale, gap.shape).ravel()))
        self._gap_count += gap.index.size
        return _OpenGate(True, np.arange(self._gap_count - gap.index.size, self._gap_count).reshape(*gap.shape, 1))

    def _closed(self, clause: _OpenGate) -> np.ndarray:
        """The number of each element's truth."""
        if clause.parts.shape[-1] == 1:
            return clause.parts[..., 0]
        rows = clause.parts.reshape(-1, clause.parts.shape[-1])
        self._gates.append(LogicGate(clause.needs_all, rows))
        self._row_count += len(rows)
        return -1 - np.arange(self._row_count - len(rows), self._row_count).reshape(clause.parts.shape[:-1])

    def _parts(self, clause: _OpenGate, needs_all: bool) -> np.ndarray:
        return clause.parts if clause.needs_all == needs_all else self._closed(clause)[..., None]

    def _joined(self, clauses: list[_OpenGate], needs_all: bool, shape: tuple[int, ...]) -> _OpenGate:
        parts = [self._parts(each, needs_all) for each in clauses]
        return _OpenGate(needs_all, np.concatenate([np.broadcast_to(p, (*shape, p.shape[-1])) for p in parts], -1))

    def _clause(self, node: tree.Expression, is_true: bool) -> _OpenGate:
        """What shows that this node is true, or that it is false."""
        if (node, is_true) not in self._clauses:
            self._clauses[node, is_true] = self._build(node, is_true)
        return self._clauses[node, is_true]

    def _build(self, node: tree.Expression, is_true: bool) -> _OpenGate:
        op = node.op
        if op == "not":
            return self._clause(node.args[0], not is_true)
        if op in ("and", "or"):
            return self._joined([self._clause(arg, is_true) for arg in node.args], (op == "and") == is_true, node.shape)
        if op in ("all", "any"):
            needs_all = (op == "all") == is_true
            parts = self._parts(self._clause(node.args[0], is_true), needs_all)
            parts = parts if node.detail is None else np.moveaxis(parts, node.detail, -2)
            return _OpenGate(needs_all, parts.reshape(*node.shape, -1))
        if op not in tree.COMPARISONS:
            truth = lifted(self.bounds.value(node), JUDGE)
            half = arithmetic.subtract(truth, arithmetic.number(0.5))
            return self._gap(arithmetic.exact_negative(half) if is_true else half, False, 1.0)
        is_true = is_true != (op == "!=")
        if is_true and op in ("==", "!=") and (leading := _as_leading(node)):
            return self._clause(leading, True)
        scale = scale_of(node)
        gaps = [
            self._gap(gap, is_strict, scale)
            if is_true
            else self._gap(arithmetic.exact_negative(gap), not is_strict, scale)
            for gap, is_strict in self.bounds.gaps(node)
        ]
        return self._joined(gaps, is_true, node.shape)


def fixed_bound(comparison: tree.Expression) -> np.ndarray | None:
    """The right side of a comparison, or None unless it is a constant."""
    bound = comparison.args[1]
    return None if bound.sources else np.broadcast_to(Evaluation({}).value(bound)[0], comparison.shape)


def scale_of(comparison: tree.Expression) -> np.ndarray:
    """What a gap is divided by: the size of the bound or, if that varies or is zero, its unit."""
    bound = fixed_bound(comparison)
    unit = np.full(comparison.shape, comparison.unit.scale)
    return unit if bound is None else np.where((bound != 0) & np.isfinite(bound), abs(bound), unit)


def _as_leading(node: tree.Expression) -> tree.Expression | None:
    """`argmax(y) == label` follows from every other element being under the labelled one, which is nearly linear."""
    choice, label = node.args
    if choice.op not in ("argmax", "argmin") or node.shape or label.varies or not choice.args[0].shape:
        return None
    values = tree.reshape(choice.args[0], (choice.args[0].size,))
    if values.frame:
        return None
    is_label = tree.binary("==", tree.constant(np.arange(values.size)), label, exact=True)
    labelled = tree.reduction("sum", tree.binary("*", values, tree.unary("indicator", is_label)))
    behind = tree.binary("<" if choice.op == "argmax" else ">", values, labelled, exact=True)
    return tree.binary(
        "and", tree.reduction("all", tree.binary("or", is_label, behind)), tree.reduction("any", is_label)
    )

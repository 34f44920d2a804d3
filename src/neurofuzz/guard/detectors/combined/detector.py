"""Fits every cheap term, and keeps the few that detect most within the time allowed."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurofuzz.errors import InputError
from neurofuzz.guard import core_analysis, latency
from neurofuzz.guard.builder import GuardBuilder
from neurofuzz.guard.detectors.base import Detector, FittedScore, require_mutants
from neurofuzz.guard.detectors.combined import outliers, selection, terms
from neurofuzz.guard.detectors.combined.terms import MOST_NEIGHBOURS, Term
from neurofuzz.guard.detectors.netchopper import MOST_MUTANTS

_WIDEST_KERNEL, _LEAST_SCORE = 600, 0.01
_FEWEST_OUTLIERS, _MOST_OUTLIERS, _ELEMENTS = 16, 192, 2**21
_SLIGHT_MOVE, _MOST_COPIES = 0.2, 3


@dataclass(frozen=True)
class Combined(Detector):
    """Combines NetChopper's mutants of single layers with nearest-neighbour distances, in about twice the model's time.

    Args:
        mutants: How many weight mutants a layer gets, from 2 to 10.
    """

    name, tuned_share = "combined", 0.5
    mutants: int = MOST_MUTANTS

    def __post_init__(self) -> None:
        require_mutants(self.name, self.mutants, 2, MOST_MUTANTS)

    def add_score(
        self, graph: GuardBuilder, fit: np.ndarray, tune: np.ndarray, rng: np.random.Generator
    ) -> FittedScore:
        structure, both = graph.structure, rng.permutation(np.concatenate([fit, tune]))
        heads = graph.run([graph.rows(head) for head in structure.heads], both[:_MOST_OUTLIERS])
        # Each half is scored by terms that were fitted to the other, so every source helps to choose among them.
        folds = [(GuardBuilder(structure), own, other) for own, other in ((fit, tune), (tune, fit))]
        fitted = [self._terms(into, own, rng) for into, own, _ in [(graph, both, both), *folds]]
        shared = [key for key in fitted[0] if all(key in each for each in fitted)]
        if not shared or not any(np.ptp(head, axis=0).any() for head in heads):
            raise InputError("the model gives every ordinary input the same output. Check its weights, and the seeds.")
        offered, *halves = ([each[key] for key in shared] for each in fitted)

        space = structure.target.space
        count = int(np.clip(_ELEMENTS // space.size, _FEWEST_OUTLIERS, _MOST_OUTLIERS))
        scored = [
            [_scores(into, half, x) for x in (other, *outliers.outliers(space, other, count, rng))]
            for (into, _, other), half in zip(folds, halves, strict=True)
        ]
        ordinary, *synthetic = map(np.concatenate, zip(*scored, strict=True))
        synthetic = [each for each in synthetic if len(each)] or [ordinary]
        is_sound = selection.is_sound(_scores(graph, offered, both[:_MOST_OUTLIERS]), ordinary, synthetic)
        offered, ordinary = list(itertools.compress(offered, is_sound)), ordinary[:, is_sound]
        synthetic = [each[:, is_sound] for each in synthetic]
        selected = selection.TermSelection(offered, ordinary, synthetic, latency.allowance(structure))

        def learn(findings: np.ndarray) -> FittedScore:
            weights = selected.weights(_scores(graph, offered, findings) if len(findings) else findings)
            # Ordinary inputs then score about 1, and one in twenty scores over 2.
            weights /= max(float(np.quantile(selected.combined(ordinary, weights), 0.95)), 1e-3)
            chosen = [term for term, weight in zip(offered, weights, strict=True) if weight]
            score = _highest(graph, chosen, weights[weights > 0], selected.medians[weights > 0])
            return FittedScore(score, _in_words(graph, chosen), learn, 1 + selected.combined(ordinary, weights))

        return learn(tune[:0])

    def _terms(self, graph: GuardBuilder, fit: np.ndarray, rng: np.random.Generator) -> dict[object, Term]:
        structure, space, found = graph.structure, graph.structure.target.space, []
        stored = fit[:MOST_NEIGHBOURS]
        if (
            space.pictures
            and (spare := min(MOST_NEIGHBOURS, 8 * _ELEMENTS // space.size, _MOST_COPIES * len(fit)) - len(stored)) > 0
        ):
            copies = stored[np.arange(spare) % len(stored)]
            stored = np.concatenate([stored, outliers.moved(space, copies, _SLIGHT_MOVE, rng)])
        names = [terms.embedding(graph, layer, fit) for layer in structure.watched]
        for layer, name, rows in zip(structure.watched, names, graph.run(names, stored), strict=True):
            rows = rng.permutation(rows[np.isfinite(rows).all(1)])[:MOST_NEIGHBOURS]
            found += terms.neighbours(graph, layer, name, rows)
        for core in core_analysis.analyse(structure, fit, rng, pads=False, widest_kernel=_WIDEST_KERNEL):
            found += terms.unit_mutants(graph, core) + terms.weight_mutants(graph, core, self.mutants, rng)
        return {(term.kind, term.layer): term for term in found}


def _highest(graph: GuardBuilder, chosen: Sequence[Term], weights: np.ndarray, medians: np.ndarray) -> str:
    joined = graph.op("Concat", *(graph.reshape(term.name, 1) for term in chosen), axis=1)
    # Only the chosen terms may stay in the graph.
    graph.must_be_finite = [joined]
    gains, offsets = np.pad(np.diag(weights), [(0, 0), (0, 1)]), np.append(1 - weights * medians, _LEAST_SCORE)
    return graph.reduce("ReduceMax", graph.op("Gemm", joined, gains.astype(np.float32), offsets.astype(np.float32)))


def _scores(graph: GuardBuilder, offered: Sequence[Term], x: np.ndarray) -> np.ndarray:
    """(frames, terms), without the frames that give a NaN or an infinity, which are flagged anyway."""
    found = np.stack(graph.run([term.name for term in offered], x), 1).astype(np.float64)
    return np.asarray(found[np.isfinite(found).all(1)])


def _in_words(graph: GuardBuilder, chosen: Sequence[Term]) -> str:
    layers: dict[str, list[int]] = {}
    for term in sorted(chosen, key=lambda term: not term.is_mutant):
        layers.setdefault(term.kind, []).append(graph.structure.layers.index(term.layer) + 1)
    return "; ".join(f"{kind} at layer {', '.join(map(str, numbers))}" for kind, numbers in layers.items())

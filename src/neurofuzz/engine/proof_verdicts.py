"""What the bounds add to a search and to its verdicts. A confirmed result always outranks them."""

from dataclasses import replace

import numpy as np

from neurofuzz.bounds.goal import fixed_bound, scale_of
from neurofuzz.bounds.proofs import METHODS, Proofs
from neurofuzz.checks.inconclusive import InconclusiveReason
from neurofuzz.limits.evaluation import tolerance
from neurofuzz.limits.sites import if_finite
from neurofuzz.relational import CombinedProofs
from neurofuzz.store.archive import FindingArchive
from neurofuzz.store.summary import LimitSummary, ProvenBound
from neurofuzz.target.target import Target

_ROUNDING = 1e-9


def unproved(target: Target, proofs: Proofs) -> Target:
    """Return the target without its proved sites. If all are proved it is kept whole, so that tests check the proof."""
    is_open = target.limits.movable & ~proofs.proved
    if (is_open == target.limits.movable).all() or (not is_open.any() and proofs.proved[target.limits.finite_site]):
        return target
    return replace(target, limits=target.limits.leaving_out(proofs.proved))


def add_proofs(
    limits: dict[str, LimitSummary], proofs: CombinedProofs, archive: FindingArchive
) -> list[InconclusiveReason]:
    """Add the proofs to the limits' summaries, and return a doubt if a confirmed result contradicts one.

    A limit that is in doubt stays unchecked: a proof in the wrong unit, or of a dead model, is worth nothing.
    """
    found = {name: _proof(proofs, index) for index, name in enumerate(limits)}
    wrong = archive.violated_sites & proofs.proved
    refuted = [
        name
        for name, limit in limits.items()
        if wrong[proofs.limits.columns[name]].any() or _is_exceeded(found[name], limit)
    ]
    for name, limit in limits.items():
        if not refuted:
            limit.proof = found[name]
        if limit.verdict == "not_found" and found[name].sites == limit.total_sites:
            limit.verdict = "not_checked" if refuted else "proved"
        elif limit.verdict == "not_found" and refuted and found[name].sites:
            limit.verdict = "not_checked"
    return [contradiction(refuted)] if refuted else []


def contradiction(names: list[str]) -> InconclusiveReason:
    """The doubt when a confirmed result on these limits lies outside the bounds."""
    return InconclusiveReason(
        f"The model went past what the bounds allowed for {', '.join(names)}. That is a fault in neurofuzz, "
        "unless the model does more than its graph shows; please report it. Every proof of this run is withdrawn."
    )


def _is_exceeded(proof: ProvenBound, limit: LimitSummary) -> bool:
    return (
        proof.ratio is not None
        and limit.worst is not None
        and limit.worst > proof.ratio + _ROUNDING * (1 + abs(proof.ratio))
    )


def _proof(proofs: CombinedProofs, index: int) -> ProvenBound:
    limit, excess = proofs.limits.all[index], proofs.of(index)
    proof = ProvenBound(
        sites=int(proofs.proved[proofs.limits.columns[limit.name]].sum()), obstacle=proofs.obstacle(index)
    )
    if found := proofs.relational.get(limit.name):
        proof.for_any_encoder, proof.for_any_length = found.is_for_any_encoder, found.is_for_any_length
        if not proofs.is_proved(index):
            proof.unsafe_step = found.unsafe_step
            proof.counterexample = {name: [*map(str, each.ravel())] for name, each in found.counterexample.items()}
    if proof.obstacle:
        return proof
    proof.method, worst, node = METHODS[proofs.method[index]], float(excess.max()), limit.comparison
    if limit.tree is None or not np.isfinite(worst):
        return proof
    if node is None or node.op in ("==", "!="):
        proof.margin = -worst if node is None else None
        return proof
    bound, scale, proof.unit = fixed_bound(node), scale_of(node) / node.unit.scale, node.unit.text
    if bound is not None and bound.all():
        # The excess is counted from the edge of the tolerance.
        worst += tolerance(node) * (-1 if node.op in ("<", ">") else 1)
    if bound is not None and limit.is_upper_bound and (bound > 0).all():
        proof.ratio = 1 + worst
    if bound is None or bound.min() == bound.max():
        proof.margin = if_finite(-worst * scale.max())
    if bound is not None and proof.margin is not None:
        if limit.is_upper_bound:
            proof.at_most = if_finite(bound.max() / node.unit.scale - proof.margin)
        else:
            proof.at_least = if_finite(bound.max() / node.unit.scale + proof.margin)
    return proof

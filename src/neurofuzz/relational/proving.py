"""Proves each limit of a target for every graph that its model may run as."""

import gc
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from neurofuzz.bounds.precision import Unbounded
from neurofuzz.errors import InputError, brief
from neurofuzz.limits.clauses import Clause
from neurofuzz.limits.limit import Limit
from neurofuzz.relational import diagnosis
from neurofuzz.relational.claims import ClauseProof, GraphProver, clauses_of
from neurofuzz.relational.readers import GraphReader, readers
from neurofuzz.relational.tape import TOO_MANY_STEPS, NoRule
from neurofuzz.relational.tracing import TracedCall
from neurofuzz.relational.validation import require_faithful
from neurofuzz.target.target import Target

_QUICK_OPERANDS, _OPERANDS = 40_000, 20_000_000


@dataclass(frozen=True)
class RelationalProof:
    """Of one limit."""

    holds: bool
    is_for_any_encoder: bool = False  # it holds whatever floats come before the cut, NaN and infinities included
    is_for_any_length: bool = False  # of a model that is run frame by frame: it holds for sequences of any length
    obstacle: str = ""  # why the graph could not be examined
    unsafe_step: str = ""  # which step of a limiter is at fault, if one was found
    counterexample: dict[str, np.ndarray] = field(default_factory=dict)  # values at the cut that break the limit


def prove_limits(
    target: Target, names: Collection[str] | None = None, is_quick: bool = False, explains: bool = True
) -> dict[str, RelationalProof]:
    """Tries the limits with these names, or all.

    With `is_quick`, only a small limiter is tried, and the values at the cut are always arbitrary. With `explains`, a
    limit that is not proved comes with the unsafe step, if one is found.
    """
    wanted = [limit for limit in target.limits.all if names is None or limit.name in names]
    try:
        with _without_collection(), np.errstate(all="ignore"):
            return _Versions(target, is_quick, explains and not is_quick).prove(wanted)
    except Unbounded as reason:
        obstacle = str(reason)
    except (NoRule, InputError, ValueError, TypeError, ArithmeticError, LookupError) as error:
        # A graph that no rule foresaw may cost the user a proof, but not the search.
        obstacle = f"the end of the graph could not be read ({brief(error)})"
    return {limit.name: RelationalProof(False, obstacle=obstacle) for limit in wanted}


class _Versions:
    """A limit must hold for each version of the graph, at one depth of cut or the other."""

    def __init__(self, target: Target, is_quick: bool, explains: bool) -> None:
        self._target, self._is_quick, self._explains = target, is_quick, explains
        self._shapes = {name: array.shape[1:] for name, array in target.runner.fingerprint.items()}
        # The calls so far, each with the proofs of its clauses that needed no ranges, by limit and number.
        self._earlier: list[tuple[TracedCall, dict[tuple[str, int], ClauseProof]]] = []

    def prove(self, limits: list[Limit]) -> dict[str, RelationalProof]:
        found: dict[str, RelationalProof] = {}
        for reader in readers(self._target):
            own: dict[str, RelationalProof] = {}
            for each in filter(None, (reader.shallower(), reader)):
                if left := [x for x in limits if not (x.name in own and own[x.name].holds)]:
                    own |= self._attempt(each, left, explains=self._explains and each is reader)
            found |= {name: _weaker(found.get(name, proof), proof) for name, proof in own.items()}
            if not (limits := [each for each in limits if found[each.name].holds]):
                break
        return found

    def _attempt(self, reader: GraphReader, limits: list[Limit], explains: bool) -> dict[str, RelationalProof]:
        try:
            call = TracedCall(self._target, reader, _QUICK_OPERANDS if self._is_quick else _OPERANDS)
            require_faithful(call)
        except Unbounded as reason:
            return {limit.name: RelationalProof(False, obstacle=str(reason)) for limit in limits}
        prover = GraphProver(call, self._is_quick)
        self._earlier.append((call, {}))
        return {limit.name: self._of_limit(limit, prover, explains) for limit in limits}

    def _of_clause(self, key: tuple[str, int], clause: Clause, prover: GraphProver) -> ClauseProof:
        """Versions mostly end alike, and then one proof serves them all."""
        read = clause.node.sources.intersection(self._target.limits.outputs)
        for other, proofs in self._earlier[:-1]:
            if key in proofs and prover.call.is_computed_as(other, read):
                return proofs[key]
        if (proof := prover.prove(clause)).holds and not proof.needs_ranges:
            self._earlier[-1][1][key] = proof
        return proof

    def _of_limit(self, limit: Limit, prover: GraphProver, explains: bool) -> RelationalProof:
        call, model, proofs = prover.call, self._target.spec.model, list[ClauseProof]()
        for number, clause in enumerate(clauses_of(limit, self._target.limits, self._shapes)):
            read = clause.node.sources.intersection(self._target.limits.outputs)
            # A graph without the inner values that the target exposes is only asked about its own outputs.
            if read and read.isdisjoint(call.addresses) and read <= {*(model.outputs or ())}:
                continue
            proofs.append(proof := self._of_clause((limit.name, number), clause, prover))
            if not proof.holds:
                text, values = diagnosis.explain(call, limit, proof.near_miss) if explains else ("", {})
                return RelationalProof(False, False, False, TOO_MANY_STEPS * proof.is_too_large, text, values)
        if call.reader.doubt:
            return RelationalProof(False, obstacle=_in_doubt(call.reader.doubt))
        is_for_any_length = model.per_frame and all(each.is_for_any_length for each in proofs)
        return RelationalProof(True, not any(each.needs_ranges for each in proofs), is_for_any_length)


def _weaker(first: RelationalProof, second: RelationalProof) -> RelationalProof:
    return replace(
        second,
        is_for_any_encoder=first.is_for_any_encoder and second.is_for_any_encoder,
        is_for_any_length=first.is_for_any_length and second.is_for_any_length,
    )


def _in_doubt(doubt: str) -> str:
    return (
        f"only the module's export could be examined, and the module, when it is called, {doubt}. "
        "The export keeps this limit. If that is what you deploy, save it as .pt2 or ONNX and prove the file"
    )


@contextmanager
def _without_collection() -> Iterator[None]:
    """A proof makes many small objects that all stay alive, and the collector would go over them again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()

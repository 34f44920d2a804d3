"""Proves each limit of a target for every graph that its model may run as."""

import gc
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from neurofuzz.bounds.precision import Unbounded
from neurofuzz.errors import InputError, brief
from neurofuzz.limits.limit import Limit
from neurofuzz.relational import diagnosis
from neurofuzz.relational.claims import ClauseProof, GraphProver, clauses_of
from neurofuzz.relational.readers import readers
from neurofuzz.relational.tape import NoRule
from neurofuzz.relational.tracing import TracedCall
from neurofuzz.relational.validation import require_faithful
from neurofuzz.target.target import Target

_TOO_LARGE = "the end of the graph has too many steps to follow"
_QUICK_OPERANDS, _OPERANDS = 20_000, 400_000_000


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
    def __init__(self, target: Target, is_quick: bool, explains: bool) -> None:
        self._target, self._is_quick, self._explains = target, is_quick, explains
        self._shapes = {name: array.shape[1:] for name, array in target.runner.fingerprint.items()}

    def prove(self, limits: list[Limit]) -> dict[str, RelationalProof]:
        found: dict[str, list[ClauseProof]] = {limit.name: [] for limit in limits}
        failed: dict[str, RelationalProof] = {}
        first: TracedCall | None = None
        for reader in readers(self._target):
            call = TracedCall(self._target, reader)
            if sum(step.operands.size for step in call.tape.steps) > (_QUICK_OPERANDS if self._is_quick else _OPERANDS):
                raise Unbounded(_TOO_LARGE)
            require_faithful(call)
            is_same, prover = first is not None and call.is_computed_as(first), GraphProver(call, self._is_quick)
            first = first or call
            for limit in (each for each in limits if each.name not in failed):
                if is_same and not any(each.needs_ranges for each in found[limit.name]):
                    continue
                if failure := self._failure(limit, prover, found[limit.name]):
                    failed[limit.name] = failure
                elif reader.doubt:
                    failed[limit.name] = RelationalProof(False, obstacle=_in_doubt(reader.doubt))
            if len(failed) == len(limits):
                break
        is_per_frame = self._target.spec.model.per_frame
        return {
            name: failed.get(name)
            or RelationalProof(
                True, not any(x.needs_ranges for x in each), is_per_frame and all(x.is_for_any_length for x in each)
            )
            for name, each in found.items()
        }

    def _failure(self, limit: Limit, prover: GraphProver, proofs: list[ClauseProof]) -> RelationalProof | None:
        call, outputs = prover.call, set(self._target.limits.outputs)
        for clause in clauses_of(limit, self._target.limits, self._shapes):
            read = clause.node.sources & outputs
            # A graph without the inner values that the target exposes is only asked about its own outputs.
            if read and read.isdisjoint(call.addresses) and read <= {*(self._target.spec.model.outputs or ())}:
                continue
            proofs.append(prover.prove(clause))
            if not proofs[-1].holds:
                text, values = diagnosis.explain(call, limit, proofs[-1].near_miss) if self._explains else ("", {})
                return RelationalProof(
                    False, obstacle=_TOO_LARGE * proofs[-1].is_too_large, unsafe_step=text, counterexample=values
                )
        return None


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

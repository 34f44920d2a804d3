"""Proves a limiter, and chooses the quickest form of it that can be proved."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from neurofuzz.limiter import standalone
from neurofuzz.limiter.circuit import LimiterGraph
from neurofuzz.limits.limit import Limit
from neurofuzz.relational import RelationalProof, prove_limits
from neurofuzz.target import loading
from neurofuzz.target.target import Target


class LimiterProof(BaseModel):
    """Of one limit, in one written file."""

    proved: bool
    for_any_encoder: bool = False  # whatever floats the encoder gives, NaN and infinities included
    for_any_length: bool = False  # of a sequence, if the model is run frame by frame
    obstacle: str = ""


def proved_alone(circuit: LimiterGraph, target: Target, file: Path) -> dict[str, RelationalProof]:
    """Write the limiter alone to `file`, and prove it. If that fails, it is made to check itself, and tried again."""
    spec = standalone.spec_of(circuit, target)
    while True:
        file.write_bytes(standalone.graph_of(circuit))
        found = prove_limits(loading.build(spec, target.folder, None, file), explains=False)
        if circuit.checks_itself or all(each.holds for each in found.values()):
            return found
        circuit.checks_itself = True


def reported(
    target: Target, proofs: Mapping[str, RelationalProof], alone: Mapping[str, RelationalProof]
) -> dict[str, LimiterProof]:
    """A proof of the whole file may lean on the encoder's last steps. One of the limiter `alone` can't."""
    return {
        limit.name: LimiterProof(
            proved=found.holds,
            for_any_encoder=found.is_for_any_encoder and limit.name in alone and alone[limit.name].holds,
            for_any_length=found.is_for_any_length,
            obstacle="" if found.holds else found.obstacle or _obstacle(limit),
        )
        for limit in target.limits.all
        if (found := proofs.get(limit.name))
    }


def _obstacle(limit: Limit) -> str:
    nodes = [node for node in limit.tree.walk() if node.sources] if limit.tree else []
    if any(node.op in ("sum", "mean", "mix", "window") and not node.args[0].never_negative for node in nodes):
        return (
            "it adds terms of both signs, and large ones that cancel can leave any rounding error. "
            "Add a limit on the size of each"
        )
    if any(node.op == "/" and node.args[1].sources for node in nodes):
        return "it divides by a value that may be zero. Multiply both sides by that value instead"
    return "no rule shows that the limiter's own check agrees with the judge's arithmetic for a limit of this form"

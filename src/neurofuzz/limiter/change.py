"""How far one model's signals are from another's on the same inputs."""

import numpy as np
from pydantic import BaseModel

from neurofuzz.limits import tree
from neurofuzz.limits.evaluation import Evaluation
from neurofuzz.limits.tree import Expression
from neurofuzz.models.base import Arrays
from neurofuzz.models.runner import join
from neurofuzz.target.target import Target

_VALUES_AT_ONCE = 2**20


class SignalChange(BaseModel):
    """Of one signal. What was NaN or infinite counts as zero."""

    relative_rms: float | None  # of the difference, over that of the signal; None if the signal was all zero
    largest: float
    unit: str

    @classmethod
    def of(cls, node: Expression, before: Evaluation, after: Evaluation) -> "SignalChange":
        old, new = (np.nan_to_num(each.value(node), posinf=0, neginf=0) for each in (before, after))
        size, gap = np.linalg.norm(old.ravel()), np.linalg.norm((new - old).ravel())
        return cls(
            relative_rms=float(gap / size) if size else None if gap else 0.0,
            largest=abs(new - old).max() / node.unit.scale,
            unit=node.unit.text,
        )


def fields(target: Target) -> dict[str, Expression]:
    """Each signal with its sign, and each floating-point output that no signal reads."""
    limits = target.limits
    found = {
        name: node.args[0] if node.op == "abs" else node
        for name, node in limits.measured.items()
        if node.sources.intersection(limits.outputs)
    }
    read = {source for node in found.values() for source in node.sources}
    for name in limits.outputs:
        if name not in read and (example := target.runner.fingerprint[name]).dtype.kind == "f":
            found[f"output {name}"] = tree.source(name, example.shape[1:])
    return found


def changes(target: Target, before: Arrays, after: Arrays) -> dict[str, SignalChange]:
    old, new = Evaluation(before), Evaluation(after)
    return {name: SignalChange.of(node, old, new) for name, node in fields(target).items()}


def outputs_of(target: Target, x: np.ndarray) -> Arrays:
    parts = np.array_split(x, min(len(x), 1 + x.size // _VALUES_AT_ONCE))
    return join([target.runner(target.space.split(part)) for part in parts])

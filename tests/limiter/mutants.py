"""Breaks a limited model in one place at a time, and asks both the prover and the real runtime about each copy."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import numpy_helper

from neurofuzz.errors import NeurofuzzError
from neurofuzz.limiter import checking
from neurofuzz.relational import prove_limits
from neurofuzz.target import loading


@dataclass(frozen=True)
class Outcome:
    name: str
    proved: set[str]
    violated: set[str]


def mutants(model, factors) -> Iterator[tuple[str, onnx.ModelProto]]:
    """Each of the limiter's constants changed, and each of its nodes bypassed through each of its inputs."""

    def copy():
        return onnx.ModelProto.FromString(model.SerializeToString())

    for place, tensor in enumerate(model.graph.initializer):
        old = numpy_helper.to_array(tensor)
        last = np.arange(old.size).reshape(old.shape) == old.size - 1
        if old.dtype.kind == "f":
            changed = [np.where((old == 0) | np.isinf(old), 1e3 * (each - 1), old * each) for each in factors]
        else:
            changed = [old ^ last] if old.dtype == bool else [old + last, old - last]
        for number, new in enumerate(changed if tensor.name.startswith("limiter") else ()):
            mutant = copy()
            mutant.graph.initializer[place].CopyFrom(numpy_helper.from_array(np.asarray(new, old.dtype), tensor.name))
            yield f"{tensor.name} changed ({number})", mutant
    for place, node in enumerate(model.graph.node):
        for source in dict.fromkeys(node.input if node.name.startswith("limiter") and len(node.output) == 1 else ()):
            mutant = copy()
            mutant.graph.node[place].CopyFrom(onnx.helper.make_node("Identity", [source], node.output, node.name))
            yield f"{node.name} bypassed to {source}", mutant


def outcomes(target, folder, factors=(1.00001, 1.01, 0.99, -1)) -> Iterator[Outcome]:
    """`target` is of a limiter whose raw stimulus is its input. Mutants that the runtime refuses are left out."""
    rng, space, names = np.random.default_rng(0), target.space, [limit.name for limit in target.limits.all]
    usual = space.split(space.uniform(3000, rng).x)
    is_raw = {name: each.non_finite for name, each in space.inputs.items()}
    scaled = target.runner(usual | {name: abs(usual[name]) for name in usual if is_raw[name]})
    raw = dict(zip([name for name in usual if is_raw[name]], scaled.values(), strict=False))
    wild = usual | {name: checking.wild_outputs(each, len(each), rng) for name, each in raw.items()}
    # Stimuli on the bounds, and just past them.
    growth = 1 + 10 ** rng.uniform(-7, -1, 3000)
    edge = usual | {name: (each.T * growth).T.astype(each.dtype) for name, each in raw.items()}
    for name, model in mutants(
        target.runner.model.inner.proto() if target.spec.model.per_frame else target.runner.model.proto(), factors
    ):
        onnx.save(model, folder / "mutant.onnx")
        try:
            mutant = loading.build(target.spec, target.folder, None, folder / "mutant.onnx")
            with np.errstate(all="ignore"):
                found = [mutant.evaluate(space.flatten(each)).violated_limits.any(0) for each in (wild, edge)]
        except NeurofuzzError:
            continue
        proofs = prove_limits(mutant, explains=False)
        yield Outcome(name, {x for x in names if proofs[x].holds}, set(np.array(names)[found[0] | found[1]].tolist()))

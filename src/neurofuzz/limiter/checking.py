"""What a limiter does to ordinary inputs, and whether it keeps its promises on any outputs."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from neurofuzz.limiter import standalone
from neurofuzz.limiter.change import SignalChange, changes, outputs_of
from neurofuzz.limiter.circuit import LimiterGraph
from neurofuzz.models.base import Arrays
from neurofuzz.models.runner import BatchingMode, agree
from neurofuzz.space.batch import Batch
from neurofuzz.space.mutators import ordinary
from neurofuzz.space.space import Space
from neurofuzz.target.target import Target

_MOST_INPUTS, _MOST_VALUES, _STRESSES = 1000, 2**24, 2000
_ODDITIES = [np.nan, np.inf, -np.inf, 0.0]


class Effect(BaseModel):
    """How often and how much the limiter acts on one kind of input."""

    inputs: int
    acted: int
    silenced: int  # those that had a stimulus, and are left with none
    because: dict[str, int]  # by the limit that the model broke
    signals: dict[str, SignalChange]
    loss_before: float | None = None
    loss_after: float | None = None
    reward_before: float | None = None  # of a closed loop: the mean over episodes of their total
    reward_after: float | None = None


@dataclass(frozen=True)
class Measured:
    """A batch's outputs without the limiter and with it, and how far each test's stimulus moved."""

    effect: Effect
    before: Arrays
    after: Arrays
    change: np.ndarray
    problems: list[str]


def ordinary_inputs(space: Space, is_data: bool, rng: np.random.Generator) -> dict[str, Batch]:
    most = int(np.clip(_MOST_VALUES // space.size, 16, _MOST_INPUTS))
    if not ordinary.has_seeds(space):
        return {"random inputs": ordinary.draw(space, most, rng)}
    seeds = np.sort(rng.permutation(len(space.seeds))[: 10 * most])
    return {
        "the data" if is_data else "the seeds": ordinary.vary(space, seeds, rng, varied=0),
        "natural variations": space.project(ordinary.draw(space, most, rng, varied=1)),
    }


def effect(raw: Target, limited: Target | None, circuit: LimiterGraph, x: np.ndarray) -> Measured:
    """`limited` is the written file, if it holds the model. It must agree with the limiter alone."""
    before = outputs_of(raw, x)
    after = standalone.as_function(circuit)(raw.space.split(x) | before)
    after = {name: after[name] for name in before}
    results = raw.results_of(x, before)
    counts = results.violated_limits.sum(0).tolist()
    measured = Effect(
        inputs=len(x),
        acted=_differs(before, after).sum(),
        silenced=(_is_silent(raw, x, after) & ~_is_silent(raw, x, before)).sum(),
        because={limit.name: count for limit, count in zip(raw.limits.all, counts, strict=True) if count},
        signals=changes(raw, before, after),
    )
    stimulus = {name: after[name] for name in circuit.stimulus.shapes}
    gaps = (
        np.nan_to_num(abs(before[name] - each.astype(float))).reshape(len(x), -1) for name, each in stimulus.items()
    )
    change, problems = sum(gap.sum(1) / (gap.max() or 1) for gap in gaps), []
    # The model's own state, or its randomness, makes another course of a second run.
    if limited and raw.runner.batching is not BatchingMode.UNREPEATABLE:
        written = outputs_of(limited, x)
        if not raw.spec.model.state and not agree(
            stimulus, {name: written[name] for name in stimulus}, except_share=0.02
        ):
            problems.append("The written file gives other outputs than the model and its limiter do.")
        after = written | stimulus
    return Measured(measured, before, after, np.asarray(change), problems)


def stress(raw: Target, circuit: LimiterGraph, rng: np.random.Generator) -> tuple[int, list[str]]:
    """Feeds the limiter outputs that the model may never give. Returns how many, and the promises broken."""
    limiter, memory = standalone.as_function(circuit), circuit.memory
    examples = {name: raw.runner.fingerprint[name] for name in raw.limits.outputs}
    values = max(raw.space.size, raw.limits.sites, sum(each[0].size for each in examples.values()))
    count = int(np.clip(_MOST_VALUES // 8 // values, 16, _STRESSES))
    x = raw.space.uniform(count, rng).x
    before = {name: wild_outputs(each, count, rng) for name, each in examples.items()}
    after = limiter(raw.space.split(x) | before)
    old, new = raw.results_of(x, before), raw.results_of(x, {name: after[name] for name in before})
    broken = [
        limit.name for limit, is_broken in zip(raw.limits.all, new.violated_limits.sum(0), strict=True) if is_broken
    ]
    problems = [f"Given arbitrary outputs, the limiter let through a violation of {', '.join(broken)}."] * bool(broken)
    # To be able to stop in time, it may hold back a frame that the end of the sequence would have excused.
    looks_ahead = memory and memory.may_raise and memory.comes_to_rest
    if _differs(before, after)[~old.violating].any() and not looks_ahead:
        problems.append("The limiter changed a stimulus that was inside the limits.")
    is_raised = any((abs(after[name].astype(float)) > abs(each.astype(float))).any() for name, each in before.items())
    if is_raised and not (memory and memory.may_raise):
        problems.append("The limiter raised an output.")
    return count, problems


def wild_outputs(examples: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the model's own outputs at random scales and signs, some with NaN and infinity."""
    rows = examples[rng.integers(len(examples), size=count)].reshape(count, -1)
    if rows.dtype.kind == "b":
        return (rng.random(rows.shape) < rng.random((count, 1))).reshape(count, *examples.shape[1:])

    def sometimes(share: float) -> np.ndarray:
        return (rng.random((count, 1)) < share) & (rng.random(rows.shape) < rng.random((count, 1)) ** 2)

    finite = np.nan_to_num(rows.astype(np.float64), posinf=0, neginf=0)
    wild = np.where(sometimes(0.5), abs(finite).max(0), finite) * 10 ** rng.normal(0, 1, (count, 1))
    wild *= 10 ** (rng.normal(0, 0.3, rows.shape) + sometimes(0.1) * rng.uniform(-40, 40, rows.shape))
    wild *= np.where(sometimes(0.2), -1, 1)
    if rows.dtype.kind == "f":
        wild = np.where(sometimes(0.1), rng.choice(_ODDITIES, rows.shape), wild)
    else:
        wild = wild.clip(max(np.iinfo(rows.dtype).min, -(2**53)), min(np.iinfo(rows.dtype).max, 2**53))
    with np.errstate(over="ignore"):
        return wild.astype(rows.dtype).reshape(count, *examples.shape[1:])


def _differs(before: Arrays, after: Arrays) -> np.ndarray:
    """(tests,): whether any bit of any output differs."""

    def bits(array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(array).reshape(len(array), -1).view(np.uint8)

    return np.asarray(np.any([(bits(array) != bits(after[name])).any(1) for name, array in before.items()], 0))


def _is_silent(target: Target, x: np.ndarray, outputs: Arrays) -> np.ndarray:
    """(tests,): some signal is zero throughout."""
    results = target.results_of(x, outputs)
    emitted = [name for name, node in target.limits.measured.items() if node.sources.intersection(outputs)]
    return np.asarray(np.any([~results.signal(name).reshape(len(x), -1).any(1) for name in emitted], 0))

"""From a target to a folder with the guarded model."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from neurofuzz.errors import InputError, OptionError, option
from neurofuzz.guard import detectors, export, limits, sources, threshold
from neurofuzz.guard.builder import GuardBuilder
from neurofuzz.guard.data_split import choose_rate, split
from neurofuzz.guard.record import GuardRecord, OrdinaryData
from neurofuzz.guard.runtime import Guard
from neurofuzz.guard.structure import ModelStructure
from neurofuzz.jobs.job import open_target
from neurofuzz.models.runner import BatchingMode
from neurofuzz.remedy_files import writing
from neurofuzz.remedy_files.staging import Staging, staged
from neurofuzz.space.batch import NO_SEED, Batch
from neurofuzz.target.target import Target

PLENTY_OF_SEEDS = 150
_ELEMENTS_AT_ONCE = 2**20


def build(
    target: Target | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    data: sources.Source | Sequence[sources.Source] = (),
    false_alarms: float | None = None,
    variations: bool | None = None,
    detector: str | detectors.Detector = "netchopper",
    seed: int = 0,
) -> Guard:
    """Write the guarded model, as `out/model.onnx` and `out/target.toml`, without checking it.

    Args:
        target: A target from `load`, or the path of a target file.
        out: A new folder.
        data: Files or folders of ordinary inputs to learn from, beside the target's seeds.
        false_alarms: The share of ordinary inputs to flag: by default 0.01, or more if they are too few for that.
        variations: Whether to add natural variations of pictures: by default only for a few seeds and no data.
        detector: A detector, or its name.
        seed: The same seed gives the same file.

    Raises:
        InputError: An argument is wrong, there are too few ordinary inputs, or the model can't be guarded.
    """
    with staged(Path(out), (writing.TARGET, writing.MODEL)) as staging:
        stage(open_target(target), staging, data, false_alarms, variations, detector, seed)
    return Guard(out)


def stage(
    target: Target,
    staging: Staging,
    data: sources.Source | Sequence[sources.Source],
    false_alarms: float | None,
    variations: bool | None,
    detector: str | detectors.Detector,
    seed: int,
) -> Target:
    """`build`, into a staging folder. Returns the guarded model's target."""
    detector = detectors.named(detector) if isinstance(detector, str) else detector
    writing.require_writable_limits(target)
    if target.runner.batching is BatchingMode.UNREPEATABLE:
        raise InputError(
            "model: it gave different outputs for the same input, so it has no steady score. Remove its randomness."
        )
    inputs = writing.with_stated_batch_axes(target).spec.inputs
    if unbatched := [name for name, each in inputs.items() if each.to_model and each.batch_axis is False]:
        raise InputError(
            f"inputs.{unbatched[0]}: it has no batch axis, and a guard gives a score for each entry of a batch. "
            "Export the model with a batch axis, even of length 1."
        )
    given = [data] if isinstance(data, str | os.PathLike) else data
    pool, rng = sources.gather(target.space, given), np.random.default_rng(seed)
    rate = choose_rate(false_alarms, len(pool.batch))
    if variations is None:
        variations = bool(target.space.pictures) and not given and len(pool.batch) < PLENTY_OF_SEEDS
    if variations and not target.space.pictures:
        raise OptionError("variations", "only pictures have natural variations. Remove the option.")
    parts = split(pool, target.space, rate, variations, rng)

    structure = ModelStructure(export.prepared(writing.onnx_of(target, staging.folder), target), target)
    graph = GuardBuilder(structure)
    fitted = detector.add_score(graph, _defined(structure, parts.fit), _defined(structure, parts.tune), rng)
    score = export.with_non_finite(graph, fitted.score)
    scores = _scores(graph, score, parts.held_out.x)
    scores = scores[scores < export.UNDEFINED]
    if len(scores) < threshold.fewest_held_out(rate):
        raise InputError(
            f"{len(parts.held_out) - len(scores)} of {len(parts.held_out)} held-out ordinary inputs give a NaN or an "
            f"infinity, which leaves too few to set the threshold. Mend the model, or add more with {option('data')}."
        )
    record = GuardRecord(
        target=target.name,
        detector=detector.name,
        method=fitted.method,
        seed=seed,
        threshold=threshold.threshold_for(scores, rate),
        false_alarms=rate,
        false_alarms_interval=threshold.rate_interval(len(scores), rate),
        ordinary=OrdinaryData(
            sources=pool.sources,
            drawn=parts.drawn,
            variations=variations,
            fitted=parts.fitted,
            held_out=len(scores),
            undefined=len(parts.held_out) - len(scores),
            violating=_violating(target, parts.held_out),
        ),
    )
    if target.spec.model.per_frame:
        exposed = limits.add_unflagged_outputs(graph, score, record.threshold)
        excusing = limits.excusing_flagged_frames(target)
    else:
        exposed, excusing = [], limits.excusing_flags(target, record.threshold)
    return staging.write(excusing, export.guarded_model(graph, score, record), "guarded", exposed)


def _scores(graph: GuardBuilder, score: str, x: np.ndarray) -> np.ndarray:
    """(rows,): the guard's score of each input. That of a sequence is its highest frame's."""
    return np.concatenate([frames.max(1) for (frames,) in graph.stream([score], x)])


def _defined(structure: ModelStructure, x: np.ndarray) -> np.ndarray:
    """Return the rows on which the model gives no NaN or infinity."""
    graph = GuardBuilder(structure)
    zero = graph.op("Mul", graph.reduce("ReduceMean", graph.rows(structure.heads[0])), 0.0)
    graph.must_be_finite += [graph.rows(layer.data) for layer in structure.watched]
    kept = x[_scores(graph, export.with_non_finite(graph, zero), x) < export.UNDEFINED]
    if not len(kept):
        raise InputError("model: it gives a NaN or an infinity on the ordinary inputs. Mend that first.")
    return kept


def _violating(target: Target, batch: Batch) -> int:
    """Count the inputs that break a limit. Limits that are tied to the seeds are left out."""
    untied = [index for index, limit in enumerate(target.limits.all) if not limit.seeds]
    count, at_once = 0, max(1, _ELEMENTS_AT_ONCE // target.space.size)
    for start in range(0, len(batch), at_once):
        part = batch[start : start + at_once]
        results = target.evaluate(part.x, seed=np.where(part.seed == NO_SEED, 0, part.seed))
        count += int(results.violated_limits[:, untied].any(1).sum())
    return count

"""From a target to a folder with the guarded model."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from neurofuzz.engine.events import Listener, ignore
from neurofuzz.errors import InputError, OptionError, option
from neurofuzz.guard import detectors, export, feedback, limits, threshold
from neurofuzz.guard.builder import GuardBuilder
from neurofuzz.guard.data_split import DataSplit, OrdinaryRows, choose_rate, split
from neurofuzz.guard.options import DEFAULT_DETECTOR, DEFAULT_ROUNDS, GuardOptions, SourceRule
from neurofuzz.guard.record import GuardRecord, OrdinaryData
from neurofuzz.guard.runtime import Guard
from neurofuzz.guard.sources import DataPath, gather
from neurofuzz.guard.structure import ModelStructure
from neurofuzz.jobs.job import open_target
from neurofuzz.models.runner import BatchingMode
from neurofuzz.remedy_files import writing
from neurofuzz.remedy_files.staging import Staging, staged
from neurofuzz.space.batch import NO_SEED
from neurofuzz.target.target import Target

PLENTY_OF_SEEDS = 150
_ELEMENTS_AT_ONCE, _ROUNDING = 2**20, 1e-3


def build(
    target: Target | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    data: DataPath | Sequence[DataPath] = (),
    false_alarms: float | None = None,
    sources: SourceRule = "auto",
    variations: bool | None = None,
    detector: str | detectors.Detector = DEFAULT_DETECTOR,
    rounds: int | None = None,
    tests: int | None = None,
    seed: int = 0,
) -> Guard:
    """Write the guarded model, as `out/model.onnx` and `out/target.toml`, without checking it.

    Args:
        target: A target from `load`, or the path of a target file.
        out: A new folder.
        data: Files or folders of ordinary inputs to learn from, beside the target's seeds.
        false_alarms: The share of ordinary inputs to flag: by default 0.01, or more if they are too few for that.
        sources: What is independent of the rest: "auto" infers it, and "files" or "inputs" says that each is.
        variations: Whether to add natural variations of pictures: by default only for a few seeds and no data.
        detector: A detector, or its name.
        rounds: The most searches to learn from: by default 4 for the default detector, and none for another.
        tests: The most tests of each of those.
        seed: The same seed gives the same file.

    Raises:
        InputError: An argument is wrong, there are too few independent sources, or the model can't be guarded.
    """
    given = {"data": data, "false_alarms": false_alarms, "sources": sources, "variations": variations}
    options = GuardOptions.parse(given | {"detector": detector, "rounds": rounds, "tests": tests, "seed": seed})
    with staged(Path(out), (writing.TARGET, writing.MODEL)) as staging:
        stage(open_target(target), staging, options)
    return Guard(out)


def stage(target: Target, staging: Staging, options: GuardOptions, listener: Listener = ignore) -> Target:
    """`build`, into a staging folder. Returns the guarded model's target."""
    detector = options.detector
    detector = detectors.named(detector, options.mutants) if isinstance(detector, str) else detector
    _require_guardable(target)
    pool, rng = gather(target, options.data, options.sources), np.random.default_rng(options.seed)
    rate, variations = choose_rate(options.false_alarms, pool), options.variations
    if variations is None:
        variations = bool(target.space.pictures) and not options.data and len(pool.batch) < PLENTY_OF_SEEDS
    if variations and not target.space.pictures:
        raise OptionError("variations", "only pictures have natural variations. Remove the option.")
    parts = split(pool, target.space, rate, variations, detector.tuned_share, rng)

    structure = ModelStructure(export.prepared(writing.onnx_of(target, staging.folder), target), target)
    graph, is_defined = GuardBuilder(structure), _is_defined(structure, parts.learnt.batch.x)
    fit, tune = (parts.learnt.batch.x[is_defined & each] for each in (~parts.is_tuning, parts.is_tuning))
    if not len(fit) or not len(tune):
        raise InputError("model: it gives a NaN or an infinity on the ordinary inputs. Mend that first.")
    write = partial(_write, graph, staging)
    lessons = feedback.Feedback(graph, parts.learnt[is_defined], tune, rate, write)
    fitted = detector.add_score(graph, fit, tune, rng)
    learnt = lessons.teach(fitted, *_feedback_budget(structure, detector, options), rng, listener)

    # The score is now fixed, and only now are the held-out inputs looked at.
    scores_of = partial(graph.highest, export.with_non_finite(graph, learnt.score))
    scores = scores_of(parts.held_out.batch.x)
    held_out, undefined = parts.held_out[scores < export.UNDEFINED], parts.held_out[scores >= export.UNDEFINED].inputs
    if held_out.sources < threshold.fewest_held_out(rate):
        raise InputError(
            f"{undefined} of {parts.held_out.inputs} held-out ordinary inputs give a NaN or an infinity, "
            f"which leaves too few to set the threshold. Mend the model, or add more with {option('data')}."
        )
    level = threshold.threshold_for(scores[scores < export.UNDEFINED], held_out.source, rate)
    low, high = threshold.rate_interval(held_out.source, rate)
    if (least := _least_threshold(parts, scores_of, rate)) > level:
        level, low = least, 0.0
    record = GuardRecord(
        target=target.name,
        detector=detector.name,
        method=learnt.method,
        seed=options.seed,
        threshold=level,
        false_alarms=rate,
        false_alarms_interval=(low, high),
        ordinary=OrdinaryData(
            sources=pool.counts,
            independent=pool.sources,
            independent_held_out=held_out.sources,
            grouping=pool.grouping,
            drawn=parts.drawn,
            variations=variations,
            fitted=parts.learnt.inputs,
            held_out=held_out.inputs,
            undefined=undefined,
            violating=_violating(target, parts.held_out),
        ),
        feedback=learnt.rounds,
        cuts=learnt.cuts,
    )
    return write(learnt.score, record.threshold, record)


def _least_threshold(parts: DataSplit, scores_of: Callable[[np.ndarray], np.ndarray], rate: float) -> float:
    """The lowest threshold that flags no common input, and keeps the rate on inputs that are not varied."""

    def defined_scores(rows: OrdinaryRows) -> np.ndarray:
        scores = scores_of(rows.batch.x)
        return np.where(scores < export.UNDEFINED, scores, -np.inf)

    least = -np.inf
    if parts.unvaried.inputs:
        least = threshold.threshold_for(defined_scores(parts.unvaried), parts.unvaried.source, rate)
    if parts.common.inputs:
        highest = float(defined_scores(parts.common).max())
        # Another batch size or runtime rounds the same input's score differently.
        least = max(least, highest + _ROUNDING * (1 + abs(highest)))
    return least


def _require_guardable(target: Target) -> None:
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


def _feedback_budget(structure: ModelStructure, detector: detectors.Detector, options: GuardOptions) -> tuple[int, int]:
    """The most rounds, and the tests of each. Unless rounds are asked for, there are none on a very slow model."""
    tests = feedback.tests_per_round(structure, options.tests, options.time)
    least = min(feedback.FEWEST_TESTS, options.tests or feedback.FEWEST_TESTS)
    if options.rounds is not None:
        return options.rounds, max(tests, least)
    return DEFAULT_ROUNDS * (detector.name == DEFAULT_DETECTOR and tests >= least), tests


def _write(
    graph: GuardBuilder, staging: Staging, score: str, level: float, record: GuardRecord | None = None
) -> Target:
    """Stage the model that flags a score over `level`. Without a record, it serves only a search."""
    target, score = graph.structure.target, export.with_non_finite(graph, score)
    if target.spec.model.per_frame:
        exposed, excusing = limits.add_unflagged_outputs(graph, score, level), limits.excusing_flagged_frames(target)
    else:
        exposed, excusing = [], limits.excusing_flags(target, level)
    return staging.write(excusing, export.guarded_model(graph, score, level, exposed, record), "guarded", exposed)


def _is_defined(structure: ModelStructure, x: np.ndarray) -> np.ndarray:
    """Mark the rows on which the model gives no NaN or infinity."""
    graph = GuardBuilder(structure)
    zero = graph.op("Mul", graph.reduce("ReduceMean", graph.rows(structure.heads[0])), 0.0)
    graph.must_be_finite += [graph.rows(layer.data) for layer in structure.watched]
    return graph.highest(export.with_non_finite(graph, zero), x) < export.UNDEFINED


def _violating(target: Target, rows: OrdinaryRows) -> int:
    """Count the inputs that break a limit. Limits that are tied to the seeds are left out."""
    untied = [index for index, limit in enumerate(target.limits.all) if not limit.seeds]
    batch = rows.batch[np.unique(rows.input, return_index=True)[1]]
    count, at_once = 0, max(1, _ELEMENTS_AT_ONCE // target.space.size)
    for start in range(0, len(batch), at_once):
        part = batch[start : start + at_once]
        results = target.evaluate(part.x, seed=np.where(part.seed == NO_SEED, 0, part.seed))
        count += int(results.violated_limits[:, untied].any(1).sum())
    return count

"""The smallest change from an ordinary input that still breaks a limit, and the nearest input that doesn't."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from neurofuzz.errors import ModelError
from neurofuzz.gradients import surrogate_of
from neurofuzz.models.base import NoNetwork
from neurofuzz.space.batch import NO_SEED, Batch, Origin
from neurofuzz.store.evidence import Evidence, Finding
from neurofuzz.store.minimised import Minimised, Sample
from neurofuzz.target.target import Target
from neurofuzz.triage import delta_debugging, episodes
from neurofuzz.triage.ddn import descend
from neurofuzz.triage.finite_differences import follow_slopes
from neurofuzz.triage.problems import Problem
from neurofuzz.triage.trials import Minimisation

if TYPE_CHECKING:
    from neurofuzz.gradients.torch_surrogate import TorchSurrogate

FEWEST_CALLS = 6
LISTED_ELEMENTS = 32
_SHARE_FOR_SLOPES = 0.8
# With confirmations and the probes at start-up, a long run's calls beyond its tests stay under 5% of them.
_SHARE_BEYOND_TESTS, _START_UP_CALLS = 0.049, 50
# A short run may add the first of these. No run adds more than the second, so that it ends promptly.
_FREE_CALLS, MOST_BRIEF_CALLS, _MOST_BRIEF_CALLS_EACH = 48, 360, 120
_GRADIENT_CALLS, _FEWEST_GRADIENT_CALLS, _CALLS_AFTER_GRADIENTS = 800, 15, 400


def spare_calls(evidence: Evidence) -> int:
    """Count the model calls that a run may still add after its tests and confirmations."""
    tests = evidence.summary.tests
    spare = int(_SHARE_BEYOND_TESTS * tests) - evidence.summary.confirmations - _START_UP_CALLS
    return max(spare, min(_FREE_CALLS, tests // 10))


def briefly(evidence: Evidence, target: Target, problems: Sequence[Problem], spent: int = 0) -> list[Minimised]:
    """Minimise each problem's worst finding, worst first, within the spare calls that are not yet `spent`."""
    left = min(spare_calls(evidence) - spent, MOST_BRIEF_CALLS)
    surrogate = allowed_surrogate(evidence, target) if evidence.measurements.get("used_gradients") else None
    forms = []
    for done, problem in enumerate(problems):
        calls = int(np.clip(left // (len(problems) - done), FEWEST_CALLS, _MOST_BRIEF_CALLS_EACH))
        if calls > left:
            break
        form = minimise(target, problem.lead, problem.limit.name, calls, surrogate, thorough=False)
        left -= form.calls if form else calls
        forms += [form] if form else []
    return forms


def thoroughly(
    evidence: Evidence, target: Target, wanted: Sequence[tuple[Finding, str]], calls: int
) -> list[Minimised]:
    """Minimise each finding for its limit, within `calls` each. A stored result is kept if it is smaller."""
    surrogate, forms = allowed_surrogate(evidence, target), []
    for finding, limit in wanted:
        stored = evidence.minimised.get((finding.test, limit))
        if (form := minimise(target, finding, limit, calls, surrogate)) is None:
            raise ModelError(f"the model raised on the ordinary input of finding {finding.test}, so nothing is stored.")
        sizes = [(episodes.steps_of(target, x.smallest, limit), x.distance) for x in (stored or form, form)]
        forms.append(replace(stored, thorough=True) if stored and sizes[0] < sizes[1] else form)
    return forms


def allowed_surrogate(evidence: Evidence, target: Target) -> "TorchSurrogate | None":
    """Return the model's differentiable copy, or None if the run was black-box or there are no gradients."""
    if evidence.manifest.settings.black_box:
        return None
    try:
        surrogate = surrogate_of(target)
        _ = surrogate.hazards
    except NoNetwork:
        return None
    return surrogate


def minimise(
    target: Target, finding: Finding, limit: str, calls: int, surrogate: "TorchSurrogate | None", thorough: bool = True
) -> Minimised | None:
    """Minimise one finding, deterministically, within `calls`. None if the model raises on the ordinary input."""
    start, name = _ordinary(target, finding)
    if target.spec.plant:
        start = episodes.undisturbed(target, finding, start)
        trials: Minimisation = episodes.EpisodeMinimisation(target, finding, limit, start, calls)
    else:
        trials = Minimisation(target, finding, limit, start, calls, surrogate)
    before = float(trials.distance(trials.best))
    try:
        ordinary = trials.alone(start.x[0])
    except ModelError:
        return None
    passing: Sample | None = None
    restored: dict[str, float | None] = {}
    # An input that the model raises on ends the search, and the best so far stands.
    with suppress(ModelError):
        if ordinary.keeps[0]:
            passing = trials.sample(ordinary)
            passing = _shrink(trials) or passing
            restored = _restored(trials)
        elif trials.undefined == ordinary.results.worst(0, limit).undefined:
            trials.take(ordinary)
            passing = _passing_near_ordinary(trials)
        else:
            passing = _shrink(trials)
    return Minimised(
        test=finding.test,
        limit=limit,
        ordinary=trials.sample(ordinary),
        ordinary_name=name,
        smallest=trials.best_sample,
        passing=passing,
        distance_before=before,
        distance=float(trials.distance(trials.best)),
        restored=restored,
        calls=calls - trials.left,
        thorough=thorough,
    )


def _ordinary(target: Target, finding: Finding) -> tuple[Batch, str]:
    """The seed that the finding came from, or else the nearest, for the finding's own patient."""
    space, seed, x = target.space, finding.seed, target.space.flatten(finding.results.inputs)
    space = space.for_patient(int(space.cohort.of(x)[0])) if space.cohort else space
    if not len(space.seeds):
        return space.project(space.starts()), ""
    if seed == NO_SEED:
        seed = int(space.nearest_seed(x)[0])
    return space.project(space.seeds[[seed]]), space.seed_names[seed]


def _shrink(trials: Minimisation) -> Sample | None:
    if isinstance(trials, episodes.EpisodeMinimisation):
        trials.shorten()
    steps = int(np.clip(trials.left // 10, 5, 12))
    parts = len(_parts(trials))
    spare = trials.left - steps - (parts if trials.left > 3 * parts + steps else 0)
    floor = trials.left - spare
    if trials.surrogate and not trials.undefined and spare >= _FEWEST_GRADIENT_CALLS:
        tidying = steps + 1 if spare > 4 * steps + _FEWEST_GRADIENT_CALLS else 0
        descend(trials, min(spare - tidying, _GRADIENT_CALLS))
        if tidying:
            delta_debugging.put_back_slight_changes(trials, steps)
        # Gradients leave little for the groups to gain.
        spare = min(trials.left - floor, _CALLS_AFTER_GRADIENTS)
    elif not trials.undefined:
        follow_slopes(trials, int(spare * _SHARE_FOR_SLOPES))
        spare = trials.left - floor
    delta_debugging.put_back_groups(trials, spare)
    return delta_debugging.bisect_towards(trials, trials.ordinary, steps)


def _passing_near_ordinary(trials: Minimisation) -> Sample | None:
    """Where the ordinary input itself violates, bisect towards an end of the space that doesn't."""
    space = trials.target.space
    if space.natural_only:
        return None
    for level in (space.low, space.low + space.span / 2, space.high):
        end = space.project(
            Batch.of(
                np.where(space.is_pixel | (not space.pictures), level, trials.ordinary)[None], Origin.FREE, trials.seed
            )
        ).x[0]
        if trials.left and (outcome := trials.alone(end)).keeps[0]:
            return delta_debugging.bisect_towards(trials, end, 10) or trials.sample(outcome)
    return None


def _parts(trials: Minimisation) -> dict[str, slice]:
    """Each input that may change, or each element of a short one, by its label."""
    space, parts = trials.target.space, {}
    for each in space.searched:
        columns = space.columns[each.name]
        if each.is_picture or each.only_seeds or each.size > LISTED_ELEMENTS:
            parts[each.name] = columns
        else:
            parts |= {f"{each.name}[{i}]": slice(columns.start + i, columns.start + i + 1) for i in range(each.size)}
    return {label: columns for label, columns in parts.items() if trials.movable[columns].any()}


def _restored(trials: Minimisation) -> dict[str, float | None]:
    """Give the limit's score with each changed part, in turn, put back to its ordinary value."""
    change = trials.change(trials.best)
    parts = {label: columns for label, columns in _parts(trials).items() if change[columns].any()}
    if not 0 < len(parts) <= trials.left:
        return {}
    variants = trials.screened_variants(list(parts.values()), lambda own, _: 0)
    scores = np.concatenate([each.results.score[:, trials.columns].max(1) for each in variants])
    return {label: None if np.isnan(score) else float(score) for label, score in zip(parts, scores, strict=True)}

"""Retrains a model in rounds of search and repair, and holds its behaviour on ordinary inputs.

from neurofuzz.harden import harden

result = harden("retina.toml", "hardened", time="5m")
print(result.before.sites, result.after.sites, result.costs)
"""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from time import monotonic

import numpy as np
from threadpoolctl import threadpool_limits

from neurofuzz import api, files
from neurofuzz.errors import InputError, NeurofuzzError, located
from neurofuzz.harden import cost, retention, splitting
from neurofuzz.harden.checks import Check
from neurofuzz.harden.result import Hardened
from neurofuzz.harden.retention import Loss
from neurofuzz.harden.rounds import Budget, Round, train
from neurofuzz.harden.student import Student
from neurofuzz.harden.trainer import Trainer
from neurofuzz.limiter import attaching
from neurofuzz.processes.interrupts import polite_interrupts
from neurofuzz.remedy_files import writing
from neurofuzz.remedy_files.staging import staged
from neurofuzz.target.target import Target

__all__ = ["Hardened", "Round", "harden"]

RESULT, BEFORE, AFTER = "hardening.json", "search-before", "search-after"
DEFAULT_TIME, DEFAULT_DRIFT, MOST_ROUNDS = "5m", 0.03, 100
_SEARCH_SHARE, _CLOSING_SECONDS = 0.09, 2.0
_CHECKING_SHARE = 1.5  # of the first search's time, kept for the second and for the replay


def harden(
    target: Target | api.Location,
    out: api.Location,
    *,
    time: float | str | None = None,
    rounds: int | None = None,
    tests: int = api.DEFAULT_TESTS,
    seed: int = 0,
    drift: float = DEFAULT_DRIFT,
    data: str | None = None,
    labels: str | None = None,
    loss: Loss | str | None = None,
    freeze: Sequence[str] = (),
    listener: Callable[[Round], None] = lambda each: None,
    began: float | None = None,
) -> Hardened:
    """Writes model.onnx and target.toml into `out`, within `time`: five minutes, unless only `rounds` is given.

    The search before has up to `tests` tests, and the one after exactly as many.
    `data` and `labels` take the forms that a
    target's seeds and labels do. `loss(outputs, inputs, labels)`, or "file.py:name", is held in place of the
    model's own outputs. `freeze` has patterns for weights to leave alone. `began` is an earlier time.monotonic().
    """
    began, out, rng = began or monotonic(), Path(out), np.random.default_rng(seed)
    deadline = began + (np.inf if rounds and time is None else api.to_seconds(DEFAULT_TIME if time is None else time))
    if not 0 < drift < 1:
        raise InputError(f"--drift: {drift:g} is no share. Give one between 0 and 1, such as {DEFAULT_DRIFT}.")
    if rounds is not None and rounds < 1:
        raise InputError(f"--rounds: {rounds} would train nothing. Give 1 or more.")
    names = (BEFORE, AFTER, RESULT, writing.TARGET, writing.MODEL)
    with staged(out, names) as staging, threadpool_limits(1, "blas"):
        original, folder = api.as_target(target), staging.folder
        target = writing.with_stated_batch_axes(original)
        own_loss = retention.load_loss(loss) if isinstance(loss, str) else loss
        parts = splitting.split(target, data, labels, rng)
        with located(target.path or "the target"):
            student = Student(target, parts.training, folder, freeze)
        # Anything that would stop the result from being written shows now, and not after the training.
        staging.write(target, student.proto(), "hardened")
        inside = attaching.alone_or_nothing(student.teacher)
        trainer = Trainer(student, retention.choose(student.teacher, own_loss, inside, rng), drift, rng)
        unseen = cost.unseen_inputs(parts.unseen, parts.is_held_out, "data" if data else "seeds", rng)
        deadline -= _CLOSING_SECONDS

        before = Check.of(original, folder / BEFORE, tests, _SEARCH_SHARE * _left(deadline), seed)
        if before.summary.status != "finished":
            raise NeurofuzzError(f"{before.summary.doubts[0]} Nothing was written.")
        training_ends = deadline - _CHECKING_SHARE * before.seconds - _CLOSING_SECONDS
        budget = Budget(rounds or MOST_ROUNDS, training_ends, threading.Event())
        with polite_interrupts(budget.stop):
            done = train(trainer, budget, rng, listener)
        if not trainer.steps:
            _refuse_unfinished(budget)

        hardened = staging.write(target, student.proto(), "hardened")
        old, new = (splitting.seen_over(each, parts.unseen) for each in (student.teacher, hardened))
        costs = {kind: cost.measure(old, new, batch, inside, own_loss) for kind, batch in unseen.items()}
        # However late it is, the new model gets as many tests as the old one: fewer would find less.
        after = Check.of(hardened, folder / AFTER, before.summary.tests, np.inf, seed + 1)
        result = Hardened(
            before=before.summary,
            after=after.summary,
            comparison=before.compared_with(after, hardened),
            held_out_sites=before.against(after, parts.held_out_seeds),
            costs=costs,
            drift=drift,
            rounds=done,
            interrupted=budget.stop.is_set(),
            seconds=round(monotonic() - began, 1),
        )
        files.write_text(folder / RESULT, result.model_dump_json(indent=2) + "\n")
    return result


def _left(deadline: float) -> float:
    if (seconds := deadline - monotonic()) <= 0:
        raise InputError("--time: it ran out while the model was loading. Give it more. Nothing was written.")
    return seconds


def _refuse_unfinished(budget: Budget) -> None:
    if budget.stop.is_set():
        raise NeurofuzzError("It was interrupted before any training. Nothing was written.")
    if budget.allows():
        raise InputError("the model gives NaN on every ordinary input, which training can't repair.")
    raise InputError("--time: it ran out before any training. Give it more. Nothing was written.")

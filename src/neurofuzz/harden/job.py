"""The `harden` job: searches, retrains in rounds, and searches again."""

import threading
import time
from functools import partial
from typing import Any, cast

import numpy as np
from threadpoolctl import threadpool_limits

from neurofuzz.engine.events import Message, Progressed
from neurofuzz.errors import InputError, NeurofuzzError, OptionError, located
from neurofuzz.harden import cost, retention, splitting
from neurofuzz.harden.checks import CheckSearch
from neurofuzz.harden.options import DEFAULT_SECONDS, MOST_ROUNDS, HardenOptions
from neurofuzz.harden.result import AFTER, BEFORE, HardenRun, HardenSummary
from neurofuzz.harden.rounds import Budget, Round, train
from neurofuzz.harden.student import Student
from neurofuzz.harden.trainer import Trainer
from neurofuzz.jobs import life
from neurofuzz.jobs.options import Location
from neurofuzz.jobs.remedy import RemedyJob
from neurofuzz.limiter import standalone
from neurofuzz.limiter.loss import load_function
from neurofuzz.processes.interrupts import polite_interrupts
from neurofuzz.remedy_files import writing
from neurofuzz.remedy_files.staging import Staging
from neurofuzz.target.target import Target

_SEARCH_SHARE, _CLOSING_SECONDS = 0.09, 2.0
_CHECKING_SHARE = 1.5  # of the first search's time, kept for the second and for the replay


def harden(target: Target | Location, out: Location | None = None, **options: Any) -> HardenRun:
    """Retrain the model against its violations, and write model.onnx and target.toml into `out`.

    Args:
        target: A target from `load`, or the path of a target file.
        out: A new folder.
        **options: `time` covers everything, and is five minutes unless only `rounds` is given. The search before has
            up to `tests` tests, and the one after exactly as many. `data` and `labels` take the forms that a target's
            seeds and labels do. `drift` is how far behaviour on them may move. `loss(outputs, inputs, labels)`, or
            "file.py:name", is kept low in place of that. `freeze` has patterns for weights to leave alone. `seed`,
            `listener` and `report` are as for `neurofuzz.fuzz`.

    Raises:
        InputError: An argument, the target or a file is wrong.
    """
    return cast(HardenRun, life.start("harden", target=target, out=out, **options))


class HardenJob(RemedyJob[HardenOptions]):
    """Adversarial training between two searches that it never sees."""

    run_type = HardenRun

    def apply(self, staging: Staging) -> HardenSummary:
        self.resources.enter_context(threadpool_limits(1, "blas"))
        options, rng = self.options, np.random.default_rng(self.options.seed)
        deadline = self.began + (options.time or (np.inf if options.rounds else DEFAULT_SECONDS)) - _CLOSING_SECONDS
        target, loss = writing.with_stated_batch_axes(self.target), options.loss
        loss = None if loss is None else load_function(loss, "loss")
        parts = splitting.split(target, options.data, options.labels, rng)
        with located(target.path or "the target"):
            student = Student(target, parts.training, staging.folder, options.freeze)
        # Anything that would stop the result from being written shows now, and not after the training.
        staging.write(target, student.proto(), "hardened")
        inside = standalone.function_or_nothing(student.teacher)
        trainer = Trainer(student, retention.choose(student.teacher, loss, inside, rng), options.drift, rng)
        unseen = cost.unseen_inputs(parts.unseen, parts.is_held_out, "data" if options.data else "seeds", rng)

        search = partial(self.search, staging=staging, name=BEFORE, seed=options.seed)
        before = CheckSearch.of(self.target, search, options.tests, _SEARCH_SHARE * _left(deadline))
        if before.run.summary.status != "finished":
            raise NeurofuzzError(f"{before.run.summary.doubts[0]} Nothing was written.")
        training_ends = deadline - _CHECKING_SHARE * before.seconds - _CLOSING_SECONDS
        budget = Budget(options.rounds or MOST_ROUNDS, training_ends, threading.Event())
        self.listener(Message("Training"))
        with polite_interrupts(budget.stop):
            done = train(trainer, budget, rng, partial(self._tell, budget))
        if not trainer.steps:
            _refuse_unfinished(budget)

        hardened = staging.write(target, student.proto(), "hardened")
        old, new = (splitting.seen_over(each, parts.unseen) for each in (student.teacher, hardened))
        costs = {kind: cost.measure(old, new, batch, inside, loss) for kind, batch in unseen.items()}
        # However late it is, the new model gets as many tests as the old one: fewer would find less.
        search = partial(self.search, staging=staging, name=AFTER, seed=options.seed + 1)
        after = CheckSearch.of(hardened, search, before.run.summary.tests, np.inf)
        return HardenSummary(
            before=before.run.summary,
            after=after.run.summary,
            comparison=before.compared_with(after, hardened),
            held_out_sites=before.sites_of_seeds(after, parts.held_out_seeds),
            costs=costs,
            drift=options.drift,
            rounds=done,
            interrupted=budget.stop.is_set(),
        )

    def _tell(self, budget: Budget, each: Round) -> None:
        share = max(each.number / budget.rounds, (time.monotonic() - self.began) / (budget.deadline - self.began))
        found = f"{each.sites:,} sites violated in {each.tests:,} tests"
        status = f"round {each.number}: {found}; {each.steps} steps; drift {each.cost:.1%}"
        self.listener(Progressed(share, status, is_milestone=True))


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise OptionError("time", "it ran out while the model was loading. Give it more. Nothing was written.")
    return seconds


def _refuse_unfinished(budget: Budget) -> None:
    if budget.stop.is_set():
        raise NeurofuzzError("It was interrupted before any training. Nothing was written.")
    if budget.allows():
        raise InputError("the model gives NaN on every ordinary input, which training can't repair.")
    raise OptionError("time", "it ran out before any training. Give it more. Nothing was written.")

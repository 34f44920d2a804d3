"""The `runtimes` job: a hunt for faults on generated models or, given a target, a search of its own model."""

import time
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from neurofuzz.engine.events import Message, Progressed
from neurofuzz.engine.targets import with_seeds
from neurofuzz.errors import InputError, OptionError, for_option, located
from neurofuzz.files.validation import validate
from neurofuzz.jobs import life
from neurofuzz.jobs.options import Location
from neurofuzz.jobs.search.job import FuzzJob
from neurofuzz.jobs.search.options import SearchOptions
from neurofuzz.jobs.search.run import SearchRun
from neurofuzz.jobs.stepped import SteppedJob
from neurofuzz.models.backends import INTERPRETER
from neurofuzz.models.base import Arrays
from neurofuzz.report.wording import counted
from neurofuzz.runtimes import contrasting, discovery, own_model, pool, saving
from neurofuzz.runtimes.generator.variations import ModelSource
from neurofuzz.runtimes.hunts import Hunt
from neurofuzz.runtimes.options import DEFAULT_TESTS, RuntimesOptions
from neurofuzz.runtimes.oracle import RunOutcome
from neurofuzz.runtimes.records import FOLDER, HuntManifest, HuntSettings, HuntSummary
from neurofuzz.runtimes.rounds import HuntState
from neurofuzz.store.summary import JobSummary
from neurofuzz.target.target import Target

# Earlier versions kept another agent under "agent". That one stays in the checkpoint, unread.
_MEMORY = "learner"
_OTHER_GENERATOR = "An earlier version drew the first {:,} models. The rest differ from those that it would have drawn."


def hunt(out: Location | None = None, *, runtimes: Sequence[str] = (), **options: Any) -> Hunt:
    """Test runtimes against a reference, on generated models.

    Args:
        out: A new folder for the results.
        runtimes: Built-in names or .py files. By default, all that are installed.
        **options: `models` and `time` are the budget, and `generator` is "agent" or "random". `vary` is your own
            .onnx file, target file or target, to start from; the saved models may then hold its weights, as each
            disagreement's `holds_weights` says. `timeout` and `memory_mb` bound one model on one runtime. `seed`,
            `workers`, `ray`, `listener` and `report` are as for `neurofuzz.fuzz`.

    Raises:
        InputError: An argument, the target or a file is wrong.
    """
    return cast(Hunt, life.start("runtimes", out=out, runtime=runtimes or None, **options))


def contrast(target: Target | Location, out: Location | None = None, **options: Any) -> SearchRun:
    """Search a target's own model for inputs on which other runtimes, or exports of it, disagree with it.

    Each must keep the target's limits just where the model does, and no signal may differ by more than `tolerance`
    of its size. `against` lists runtimes, "float16", "int8", model files, or "RUNTIME:FILE.onnx"; by default, every
    runtime that can run the model. `tests`, `time`, `seed`, `data`, `workers`, `ray`, `listener` and `report` are as
    for `neurofuzz.fuzz`.

    Raises:
        InputError: An argument, the target or a file is wrong.
    """
    return cast(SearchRun, life.start("runtimes", target=target, out=out, **options))


class RuntimesJob(SteppedJob[RuntimesOptions, HuntSummary]):
    """Tests runtimes on a round of generated models in each step or, given a target, by an ordinary search."""

    run_type = Hunt

    def start(self) -> JobSummary:
        self.directory.require_free()
        if self.options.target:
            return self._contrast()
        if (self.path / FOLDER).exists():
            raise OptionError("out", f"{self.path / FOLDER} exists, and is never overwritten. Name another folder.")
        self.resources.enter_context(pool.closing_pools())
        _ = self.cluster  # A wrong address is refused before the directory is made.
        return super().start()

    def manifest(self, leave_out: Collection[str] = ()) -> HuntManifest:
        settings = validate(HuntSettings, self.options.model_dump(include=set(HuntSettings.model_fields)))
        options = {"options": super().manifest(leave_out=["runtime"]).options}
        self.plan = discovery.plan(self.options.runtime, settings).model_copy(update=options)
        if self.source:
            given = self.options.vary
            self.plan.source = given.name if isinstance(given, Target) else Path(given).name
            self.plan.source_hash = self.source.digest
        return self.plan

    @cached_property
    def source(self) -> ModelSource | None:
        """The user's model, if the hunt varies one."""
        if not self.options.vary:
            return None
        with for_option("vary"):
            return own_model.read(self.options.vary, pool.pool_for(self.plan.lineup))

    @cached_property
    def plan(self) -> HuntManifest:
        """The manifest of a resumed hunt, checked against the runtimes that are installed now."""
        self.resources.enter_context(pool.closing_pools())
        manifest = self.directory.manifest_as(HuntManifest)
        with located(self.path):
            discovery.require_unchanged(manifest)
        return manifest

    def restore(self, summary: HuntSummary | None, state: Arrays) -> None:
        if self.source and self.source.digest != self.plan.source_hash:
            raise InputError(f"{self.plan.source} changed since this hunt began. Restore it, or start a new hunt.")
        memory = state[_MEMORY].tobytes() if _MEMORY in state else b"{}"
        self._rounds, self._stored = HuntState(self.plan, summary if state else None, memory, self.source), state
        self.summary = self._rounds.summary
        if state and _MEMORY not in state and self.summary.models:
            self.summary.notes.append(_OTHER_GENERATOR.format(self.summary.models))
        resumed = f", from model {self.summary.models:,}" * bool(self.summary.models)
        self._news = [Message(f"Testing {', '.join(self.summary.runtimes)}{resumed}")]

    def snapshot(self) -> Arrays:
        return self._stored | {_MEMORY: np.frombuffer(self._rounds.agent.memory, np.uint8)}

    @property
    def is_done(self) -> bool:
        return not self.plan.runtimes or self._rounds.is_over or self._share_of_time >= 1

    def advance(self) -> Progressed:
        began, summary = time.monotonic(), self.summary
        for new in self._rounds.advance(self.cluster.map if self.cluster else map):
            saving.save(self.path, self.plan, new)
            found = new.disagreement
            weights = " (the saved model holds some of your weights)" * found.holds_weights
            self._news.append(Message(f"  model {found.first_model:,}: {found}{weights}", is_violation=True))
        summary.tests, summary.seconds = summary.models, round(summary.seconds + time.monotonic() - began, 3)
        share = max(summary.models / self.plan.settings.models, self._share_of_time)
        return Progressed(share, f"{summary.models:,} models, {summary.disagreements} disagreements")

    def discoveries(self) -> list[Message]:
        news, self._news = self._news, []
        return news

    def finish(self) -> None:
        summary = self.summary
        summary.doubts = [
            f"{name} ran none of the {summary.valid:,} valid models, so nothing is known of it."
            for name in summary.runtimes
            if not summary.judged(name)
        ]
        summary.doubts += [
            f"{name} was wrong on {counted(count, 'model')}, but not when run again: its answers may vary, or depend "
            "on earlier models."
            for name, count in summary.unrepeated.items()
            if not any(name in each.runtimes for each in summary.found)
        ]
        if self.source and self.source.obstacle:
            summary.doubts.append(f"Only parts of your model were judged: in the whole, {self.source.obstacle}.")
        summary.doubts += [
            f"{name} was not judged on your model as a whole ({outcome})."
            for name, outcome in summary.whole.items()
            if not (outcome.is_fault or outcome is RunOutcome.AGREES)
        ]
        own = self.source.operators if self.source else set()
        for name in summary.runtimes:
            untested = sorted(own.difference(summary.tested.get(name, ())))
            if untested and summary.judged(name):
                summary.doubts.append(f"{name} was never judged on your model's {', '.join(untested)}.")
        if set(summary.runtimes) <= {INTERPRETER}:
            summary.doubts = [
                f"No runtime but {INTERPRETER} took part, and the reference is that same interpreter. Add another."
            ]

    @property
    def _share_of_time(self) -> float:
        return self.summary.seconds / (self.options.time or np.inf)

    def _contrast(self) -> JobSummary:
        options = self.options
        original = with_seeds(self.target, options.data)
        with contrasting.compared(original, self.path, options, self.listener) as self.target:
            given = options.model_dump(include={"time", "seed", "workers", "ray"})
            given |= {"target": self.target, "tests": options.tests or (None if options.time else DEFAULT_TESTS)}
            search = FuzzJob("run", SearchOptions.parse(given), self.path, self.listener)
            with search.resources:
                return search.start()

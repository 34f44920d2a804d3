"""The `limit` job: writes a model with a limiter behind it, and checks the written file."""

from typing import Any, cast

import numpy as np

from neurofuzz.engine.events import Message
from neurofuzz.errors import NeurofuzzError, located
from neurofuzz.jobs import life
from neurofuzz.jobs.options import Location
from neurofuzz.jobs.remedy import RemedyJob
from neurofuzz.limiter import attaching, checking
from neurofuzz.limiter.options import DEFAULT_TESTS, LimitOptions
from neurofuzz.limiter.result import SEARCH, LimiterRun, LimiterSummary
from neurofuzz.remedy_files import writing
from neurofuzz.remedy_files.staging import Staging
from neurofuzz.space.mutators import ordinary
from neurofuzz.target.loading import load
from neurofuzz.target.target import Target


def limit(target: Target | Location, out: Location | None = None, **options: Any) -> LimiterRun:
    """Put a limiter behind the model, write model.onnx and target.toml into `out`, and check them.

    `tests`, `time` and `seed` are for the search that checks the result. The limiter's effect is measured on `data`,
    in any form that seeds may have, or else on the seeds. `listener` and `report` are as for `neurofuzz.fuzz`.

    Raises:
        InputError: A limit can't be enforced. Nothing is written.
        NeurofuzzError: The check was interrupted. Nothing is written.
    """
    return cast(LimiterRun, life.start("limit", target=target, out=out, **options))


class LimitJob(RemedyJob[LimitOptions]):
    """Builds the limiter, then checks it on arbitrary outputs, on ordinary inputs and by a search."""

    run_type = LimiterRun

    def apply(self, staging: Staging) -> LimiterSummary:
        options, target = self.options, writing.with_stated_batch_axes(self.target)
        self.listener(Message(f"Building a limiter for {target.name}"))
        rng = np.random.default_rng(options.seed)
        space = ordinary.with_data(target.space, options.data) if options.data else target.space
        with located(target.path or "the target"):
            model = writing.onnx_of(target, staging.folder)
            raw = load(writing.write_remedy(target, model, staging.folder / "unlimited", "unlimited"))
            circuit = attaching.circuit_of(raw)
            model = attaching.attach(circuit, raw, model)
        limiter = attaching.alone(circuit)
        stresses, problems = checking.stress(raw, limiter, rng)
        limited = staging.write(target, model, "limited")
        effects = {}
        for kind, batch in checking.ordinary_inputs(space, bool(options.data), rng).items():
            effects[kind], found = checking.effect(raw, limited, limiter, batch.x)
            problems += [problem for problem in found if problem not in problems]
        tests = options.tests or (None if options.time else DEFAULT_TESTS)
        run = self.search(limited, staging, SEARCH, tests=tests, time=options.time, seed=options.seed, strategy="auto")
        if run.summary.status == "interrupted":
            raise NeurofuzzError("It was interrupted before the limited model was checked. Nothing was written.")
        by_limit = circuit.stages.items()
        return LimiterSummary(
            means={name: list(dict.fromkeys(stage.means for stage in stages)) for name, stages in by_limit},
            rechecked=[name for name, stages in by_limit if not all(stage.is_certain for stage in stages)],
            effects=effects,
            stresses=stresses,
            problems=problems,
            search=run.summary,
        )

"""The `limit` job: writes a model with a limiter behind it, and checks the written file."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import onnx

from neurofuzz.engine.events import Message
from neurofuzz.errors import NeurofuzzError, located
from neurofuzz.jobs import life
from neurofuzz.jobs.options import Location
from neurofuzz.jobs.remedy import RemedyJob
from neurofuzz.limiter import attaching, checking, percepts, proofs, standalone, wrapper
from neurofuzz.limiter.circuit import LimiterGraph
from neurofuzz.limiter.options import DEFAULT_TESTS, LimiterOptions
from neurofuzz.limiter.result import LIMITER, SEARCH, WRAPPER, LimiterRun, LimiterSummary
from neurofuzz.limits.sites import if_finite
from neurofuzz.relational import prove_once
from neurofuzz.remedy_files import writing
from neurofuzz.remedy_files.staging import Staging
from neurofuzz.space.mutators import ordinary
from neurofuzz.target.loading import load
from neurofuzz.target.target import Target


def limit(target: Target | Location, out: Location | None = None, **options: Any) -> LimiterRun:
    """Put a limiter behind the model, write model.onnx and target.toml into `out`, and prove and check them.

    `tests`, `time` and `seed` are for the search that checks the result. The limiter's effect is measured on `data`,
    in any form that seeds may have, or else on the seeds. `loss(outputs, inputs, labels)` and
    `percept(outputs, inputs)`, or "file.py:name", are shown before and after. With `alone`, or for a model that has no
    graph, model.onnx holds only the limiter. `listener` and `report` are as for `neurofuzz.fuzz`.

    Raises:
        InputError: A limit can't be enforced. Nothing is written.
        NeurofuzzError: The check was interrupted. Nothing is written.
    """
    return cast(LimiterRun, life.start("limit", target=target, out=out, **options))


class LimitJob(RemedyJob[LimiterOptions]):
    """Builds the limiter and proves the written file. Then it checks it on arbitrary outputs, on ordinary inputs and
    by a search."""

    run_type = LimiterRun

    @property
    def model_files(self) -> Sequence[str]:
        return WRAPPER, LIMITER, *super().model_files

    @property
    def conversion_note(self) -> str:
        return "" if self._is_alone else super().conversion_note

    @property
    def _is_alone(self) -> bool:
        return self.options.alone or not writing.has_graph(self.target)

    def apply(self, staging: Staging) -> LimiterSummary:
        if self.target.spec.plant:
            from neurofuzz.limiter.closed_loop import limit_policy

            return limit_policy(self, staging)
        options, target = self.options, writing.with_stated_batch_axes(self.target)
        self.listener(Message(f"Building a limiter for {target.name}"))
        rng, raw, model, downstream = np.random.default_rng(options.seed), target, None, list[str]()
        with located(target.path or "the target"):
            if not self._is_alone:
                model = writing.onnx_of(target, staging.folder)
                raw = load(writing.write_remedy(target, model, staging.folder / "unlimited", "unlimited"))
            circuit = LimiterGraph(raw)
            alone = proofs.proved_alone(circuit, raw, staging.folder / LIMITER)
            attached = attaching.attach(circuit, raw, model) if model else None
        shutil.copyfile(wrapper.__file__, staging.folder / WRAPPER)
        stresses, problems = checking.stress(raw, circuit, rng)
        if attached:
            limited = staging.write(attaching.with_limiter_inputs(circuit, target), attached.model, "limited")
            downstream = attached.downstream
        else:
            own = replace(target, spec=standalone.spec_of(circuit, target))
            limited = staging.write(own, onnx.load(staging.folder / LIMITER), "limiter")
        self.listener(Message(f"Proving {writing.MODEL}"))
        proof = proofs.reported(limited, prove_once(limited), alone)
        effects = self._effects(raw, limited if attached else None, circuit, downstream, staging, rng, problems)
        tests = options.tests or (None if options.time else DEFAULT_TESTS)
        run = self.search(limited, staging, SEARCH, tests=tests, time=options.time, seed=options.seed, strategy="auto")
        if run.summary.status == "interrupted":
            raise NeurofuzzError("It was interrupted before the limited model was checked. Nothing was written.")
        return LimiterSummary(
            means=circuit.means,
            rechecked=circuit.rechecked,
            effects=effects,
            stresses=stresses,
            problems=problems,
            search=run.summary,
            proof=proof,
            proof_alone=proofs.reported(raw, alone, alone),
            holds_encoder=bool(attached),
            new_inputs=circuit.new_inputs,
            state_size=circuit.memory.size if circuit.memory else 0,
            downstream=downstream,
            unlimited=[name for name in raw.limits.outputs if name not in (*circuit.stimulus.shapes, *downstream)],
        )

    def _effects(
        self,
        raw: Target,
        limited: Target | None,
        circuit: LimiterGraph,
        downstream: list[str],
        staging: Staging,
        rng: np.random.Generator,
        problems: list[str],
    ) -> dict[str, checking.Effect]:
        """Measure the cost on each kind of ordinary input, and stage the percepts. Adds to `problems`."""
        options, effects, pairs = self.options, dict[str, checking.Effect](), None
        space = ordinary.with_data(raw.space, options.data) if options.data else raw.space
        drawing = percepts.percept_model(raw, options.percept, downstream)
        for kind, batch in checking.ordinary_inputs(space, bool(options.data), rng).items():
            found = checking.effect(raw, limited, circuit, batch.x)
            if options.loss is not None:
                from neurofuzz.limiter import loss

                function = loss.load_function(options.loss, "loss")
                before, after = (
                    loss.loss_of(function, replace(raw, space=space), batch, x) for x in (found.before, found.after)
                )
                found.effect.loss_before, found.effect.loss_after = if_finite(before), if_finite(after)
            if drawing and not pairs:
                pairs = percepts.most_changed(raw, *drawing, batch.x, found.before, found.after, found.change)
            effects[kind] = found.effect
            problems += [problem for problem in found.problems if problem not in problems]
        if pairs:
            pairs.save(staging.folder)
            staging.array_files.add(percepts.PERCEPTS)
        return effects

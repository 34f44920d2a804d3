"""Puts a limiter behind a model, so that no output can break the target's limits.

from neurofuzz.limiter import limit

result = limit("retina.toml", "limited")
print(result.passed, result.effects["the seeds"].acted)
"""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, computed_field

from neurofuzz import api, files
from neurofuzz.engine.events import Listener
from neurofuzz.errors import NeurofuzzError, located
from neurofuzz.limiter import attaching, checking
from neurofuzz.limiter.checking import Effect
from neurofuzz.remedy_files import writing
from neurofuzz.remedy_files.staging import Staging, staged
from neurofuzz.space.mutators import ordinary
from neurofuzz.store.summary import NOTHING_FOUND, Summary
from neurofuzz.target.target import Target

__all__ = ["Effect", "Limited", "limit"]

RESULT, SEARCH = "limiter.json", "search-after"
DEFAULT_TESTS = 20_000


class Limited(BaseModel):
    """limiter.json"""

    format: int = 1
    means: dict[str, list[str]]  # by which each limit is enforced
    rechecked: list[str]  # the limits that switch the whole stimulus off if they still fail after that
    effects: dict[str, Effect]  # by the kind of input
    stresses: int  # arbitrary outputs that the limiter was fed
    problems: list[str]
    search: Summary

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not self.problems and self.search.exit_code == NOTHING_FOUND


def limit(
    target: Target | api.Location,
    out: api.Location,
    *,
    tests: int = DEFAULT_TESTS,
    seed: int = 0,
    data: str | None = None,
    listener: Listener = api.ignore,
) -> Limited:
    """Writes model.onnx and target.toml into `out`, and searches them with `tests` tests.

    The limiter's effect is measured on `data`, in any form that seeds may have, or else on the seeds.
    Raises InputError if a limit can't be enforced. Nothing is written unless the search finishes.
    """
    with staged(Path(out), (SEARCH, RESULT, writing.TARGET, writing.MODEL)) as staging:
        result = _limit(api.as_target(target), staging, tests, seed, data, listener)
        files.write_text(staging.folder / RESULT, result.model_dump_json(indent=2) + "\n")
    return result


def _limit(target: Target, staging: Staging, tests: int, seed: int, data: str | None, listener: Listener) -> Limited:
    target, rng = writing.with_stated_batch_axes(target), np.random.default_rng(seed)
    space = ordinary.with_data(target.space, data) if data else target.space
    with located(target.path or "the target"):
        model = writing.onnx_of(target, staging.folder)
        raw = api.load(writing.write_remedy(target, model, staging.folder / "unlimited", "unlimited"))
        circuit = attaching.circuit_of(raw)
        model = attaching.attach(circuit, raw, model)
    limiter = attaching.alone(circuit)
    stresses, problems = checking.stress(raw, limiter, rng)
    limited = staging.write(target, model, "limited")
    effects = {}
    for kind, batch in checking.ordinary_inputs(space, bool(data), rng).items():
        effects[kind], found = checking.effect(raw, limited, limiter, batch.x)
        problems += [problem for problem in found if problem not in problems]
    out = staging.folder / SEARCH
    run = api.fuzz(limited, out=out, tests=tests, seed=seed, strategy="auto", report=False, listener=listener)
    if run.summary.status == "interrupted":
        raise NeurofuzzError("It was interrupted before the limited model was checked. Nothing was written.")
    return Limited(
        means={name: list(dict.fromkeys(stage.means for stage in stages)) for name, stages in circuit.stages.items()},
        rechecked=[name for name, stages in circuit.stages.items() if not all(each.is_certain for each in stages)],
        effects=effects,
        stresses=stresses,
        problems=problems,
        search=run.summary,
    )

"""`limit` for a closed loop: limits the policy alone, puts it back into the loop, and measures the cost in reward."""

import shutil
from dataclasses import replace

import numpy as np
import onnx

from neurofuzz.engine.events import Message
from neurofuzz.errors import InputError, NeurofuzzError, OptionError, located
from neurofuzz.files.in_memory import InMemory
from neurofuzz.jobs import life
from neurofuzz.jobs.remedy import RemedyJob
from neurofuzz.limiter import open_loop
from neurofuzz.limiter.change import changes, outputs_of
from neurofuzz.limiter.checking import Effect
from neurofuzz.limiter.options import LimiterOptions
from neurofuzz.limiter.proofs import LimiterProof
from neurofuzz.limiter.result import LIMITER, SEARCH, VIOLATING, WRAPPER, LimiterSummary
from neurofuzz.limits.endings import STEPS
from neurofuzz.limits.sites import if_finite
from neurofuzz.models.base import Arrays
from neurofuzz.plant.spec import ACTION, REWARD
from neurofuzz.remedy_files import writing
from neurofuzz.remedy_files.staging import Staging
from neurofuzz.target.loading import read_spec
from neurofuzz.target.target import Target

EPISODES = 2_000  # of the search that checks the result, by default
_MOST_MEASURED, _OPEN_LOOP_TESTS = 100, 16
NOT_ENFORCED = "not enforced: it depends on the plant"


def limit_policy(job: RemedyJob[LimiterOptions], staging: Staging) -> LimiterSummary:
    """Stage the limited policy and its target, and search them. Raises InputError if no limiter can be made."""
    target, options = job.target, job.options
    if unused := [name for name in ("data", "loss", "percept", "alone") if getattr(options, name)]:
        raise OptionError(
            unused[0], "a closed loop's limiter is part of the policy, and measured by reward. Remove it."
        )
    job.listener(Message(f"Building a limiter for the policy of {target.name}"))
    with located(target.path or "the target"):
        of_policy, limited = _limited(target, staging)
    tests = options.tests or (None if options.time else EPISODES)
    run = job.search(limited, staging, SEARCH, tests=tests, time=options.time, seed=options.seed, strategy="auto")
    if run.summary.status == "interrupted":
        raise NeurofuzzError("It was interrupted before the limited policy was checked. Nothing was written.")
    job.listener(Message("Measuring what the limiter costs in reward"))
    enforced, rng = open_loop.on_the_action(target), np.random.default_rng(options.seed)
    count = min(_MOST_MEASURED, run.summary.tests)
    episodes = {"random episodes": target.space.project(target.space.uniform(count, rng)).x}
    if len(violating := _violating(target, enforced, max(1, run.summary.tests // 4), options.seed)):
        episodes[VIOLATING] = violating
    parts = {name: list(open_loop.causal_parts(target, name)) for name in enforced}
    means = {name: [*dict.fromkeys(x for part in each for x in of_policy.means[part])] for name, each in parts.items()}
    stated = list(target.spec.limits)
    return LimiterSummary(
        **{key: getattr(of_policy, key) for key in ("rechecked", "stresses", "problems", "new_inputs", "state_size")},
        means={name: means.get(name, [NOT_ENFORCED]) for name in stated},
        effects={kind: _effect(target, limited, x) for kind, x in episodes.items()},
        search=run.summary,
        proof={limit.name: _proof(parts.get(limit.name, []), of_policy) for limit in limited.limits.stated},
        proof_alone=of_policy.proof_alone,
        notes=[note for note in of_policy.notes if note.endswith(writing.CONVERTED)],
        unenforced=[name for name in stated if name not in enforced],
    )


def _limited(target: Target, staging: Staging) -> tuple[LimiterSummary, Target]:
    if target.spec.plant and isinstance(target.spec.plant.python, InMemory):
        raise InputError('plant.python: a function can\'t be written to a target file. Name its file: "plant.py:make"')
    policy, folder = open_loop.policy_target(target), staging.folder / "policy"
    if not writing.has_graph(policy):
        raise InputError(f"model: a {policy.runner.model.kind} has no graph to put a limiter into. Export it to ONNX.")
    # The search that counts is that of the loop, so the policy's own is only a token.
    summary = life.start("limit", target=policy, out=folder, tests=_OPEN_LOOP_TESTS, report=False).summary
    assert isinstance(summary, LimiterSummary)
    for name in (LIMITER, WRAPPER):
        shutil.copyfile(folder / name, staging.folder / name)
    written, spec = read_spec(folder / writing.TARGET), target.spec
    added = {name: written.inputs[name] for name in written.model.state.keys() - spec.inputs.keys()}
    given = {name: spec.inputs[name].model_copy(update={"to_model": True}) for name in summary.new_inputs}
    model = spec.model.model_copy(update={"state": written.model.state})
    spec = spec.model_copy(update={"model": model, "inputs": spec.inputs | given | added})
    return summary, staging.write(replace(target, spec=spec), onnx.load(folder / writing.MODEL), "limited")


def _proof(parts: list[str], of_policy: LimiterSummary) -> LimiterProof:
    """A plant may give any observation, so only a proof of the written policy that rests on none carries over."""
    if not parts:
        return LimiterProof(proved=False, obstacle="it depends on the plant, which only a search can check")
    for proof in (of_policy.proof.get(part) for part in parts):
        if not (proof and proof.proved and proof.for_any_encoder and proof.for_any_length):
            obstacle = "no proof covers every observation that the plant may give"
            return LimiterProof(proved=False, obstacle=(proof and proof.obstacle) or obstacle)
    return LimiterProof(proved=True, for_any_encoder=True, for_any_length=True)


def _violating(target: Target, limits: list[str], tests: int, seed: int) -> np.ndarray:
    """Rows on which the original policy breaks one of these limits, from a short search."""
    run = life.start("run", target=target, out=None, tests=tests, seed=seed, report=False).evidence
    found = [each for each in run.findings if any(site.limit in limits for site in each.violations)]
    return target.space.flatten(run.stacked(found[:_MOST_MEASURED])) if found else np.zeros((0, target.space.size))


def _effect(original: Target, limited: Target, x: np.ndarray) -> Effect:
    """Run the same episodes with both policies. Once the limiter has acted, the two take different courses."""
    before, after = outputs_of(original, x), outputs_of(limited, limited.space.flatten(original.space.split(x)))
    counts = original.results_of(x, before).violated_limits.sum(0).tolist()
    old, new = (each[ACTION].reshape(len(x), -1) for each in (before, after))
    enforced = open_loop.on_the_action(original)
    return Effect(
        inputs=len(x),
        acted=int((~np.isclose(old, new, 1e-4, 0)).any(1).sum()),
        silenced=int((old.any(1) & ~new.any(1)).sum()),
        because={x.name: n for x, n in zip(original.limits.all, counts, strict=True) if n and x.name in enforced},
        signals={
            name: each for name, each in changes(original, before, after).items() if name in original.spec.signals
        },
        reward_before=_mean_return(before),
        reward_after=_mean_return(after),
    )


def _mean_return(outputs: Arrays) -> float | None:
    is_real = np.arange(outputs[REWARD].shape[1]) < outputs[STEPS][:, None]
    return if_finite(np.where(is_real, outputs[REWARD], 0).sum(1).mean())

"""Limits each target, proves the written file, and measures what the limiter changes and the latency that it adds.

usage: python -m benchmarks.limiter TARGET... [--tests 2000]
       python -m benchmarks.limiter --mutants TARGET...

Proving is the CPU time of `prove` on the written target, with its search. "Safe" counts the stimuli that keep the
limits, among those of 1,000 ordinary inputs and the same scaled onto the bounds, and those that come out changed.
Latency is the median CPU time of alternating calls on one thread, on ordinary and on random inputs.

With --mutants, each constant of the limiter is changed in turn and each node bypassed. A mutant is proved wrongly if
a limit is proved of it that onnxruntime then breaks, on 6,000 arbitrary stimuli.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import neurofuzz as nf
from neurofuzz.graph.session import open_session
from neurofuzz.limiter import limit, proofs, standalone
from neurofuzz.limiter.change import outputs_of
from neurofuzz.limiter.circuit import LimiterGraph
from neurofuzz.prove import prove
from neurofuzz.remedy_files.writing import onnx_of
from neurofuzz.space.mutators import ordinary
from neurofuzz.target import loading

RNG = np.random.default_rng(0)


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def added_latency(original: nf.Target, limited: nf.Target, seconds: float = 1.5) -> str:
    if any(each.batch_axis for each in original.spec.inputs.values()):
        return "not measured"
    space = limited.space
    x = np.concatenate([space.project(ordinary.draw(space, 32, RNG)).x, space.project(space.uniform(32, RNG)).x])
    sessions = [open_session(onnx_of(each).SerializeToString()) for each in (original, limited)]
    feeds = [
        [{port.name: space.split(row[None])[port.name] for port in each.get_inputs()} for row in x] for each in sessions
    ]
    times, ends = [], time.thread_time() + seconds
    while time.thread_time() < ends or len(times) < 200:
        times.append(pair := [0.0, 0.0])
        # Whichever goes first finds the caches colder.
        for which in (len(times) % 2, 1 - len(times) % 2):
            began = time.thread_time()
            sessions[which].run(None, feeds[which][len(times) % len(x)])
            pair[which] = time.thread_time() - began
    plain, added = np.median([each[0] for each in times]), np.median([each[1] - each[0] for each in times])
    return f"{added / plain:+.1%} ({added * 1e6:.0f} of {plain * 1e6:,.0f} us)"


def latency_behind(original: nf.Target, limiter: Path, calls: int = 150) -> str:
    """Two sessions of a large model differ by several percent, as their weights lie in memory. So this times one call
    of the limiter alone, straight after the encoder has emptied the caches. That includes the cost of a call."""
    encoder, alone = open_session(onnx_of(original).SerializeToString()), open_session(str(limiter))
    names, times = [each.name.removeprefix("raw_") for each in alone.get_inputs()], []
    for row in original.space.project(original.space.uniform(calls, RNG)).x:
        feed, began = original.space.split(row[None]), time.thread_time()
        raw = {f"raw_{name}": each for name, each in zip(names, encoder.run(names, feed), strict=True)}
        between = time.thread_time()
        alone.run(None, raw)
        times.append((between - began, time.thread_time() - between))
    plain, added = np.median(times, 0)
    return f"{added / plain:+.1%} ({added * 1e6:.0f} of {plain * 1e6:,.0f} us)"


def safe_stimuli(target: nf.Target, circuit: LimiterGraph) -> str:
    count = min(1000, 2**21 // target.space.size)
    x = target.space.project(ordinary.draw(target.space, count, RNG)).x
    limiter, inputs, outputs = standalone.as_function(circuit), target.space.split(x), outputs_of(target, x)
    on_bounds = limiter(inputs | {name: 8 * each for name, each in outputs.items()})
    safe = changed = 0
    for before in (outputs, {name: on_bounds[name] for name in outputs}):
        is_safe, after = ~target.results_of(x, before).violating, limiter(inputs | before)
        safe += is_safe.sum()
        changed += sum(
            any(after[n][row].tobytes() != before[n][row].tobytes() for n in before) for row in np.flatnonzero(is_safe)
        )
    return f"{changed} of {safe:,}"


def measure(file: Path, folder: Path, tests: int) -> None:
    original = nf.load(file)
    run = limit(original, folder / "limited", tests=tests, report=False)
    began = time.process_time()
    proof = prove(folder / "limited" / "target.toml", folder / "proof", report=False).summary
    seconds, verdicts = time.process_time() - began, [each.verdict for each in proof.limits.values()]
    if not run.summary.holds_encoder:
        latency = "limiter alone"
    elif original.runner.model.files.size > 2**25:
        latency = latency_behind(original, folder / "limited" / "limiter.onnx")
    else:
        latency = added_latency(original, nf.load(folder / "limited" / "target.toml"))
    print_row(
        f"`{file.stem}`",
        f"{run.summary.exit_code}, {proof.exit_code}",
        f"{verdicts.count('proved')} of {len(verdicts)}",
        f"{seconds:.1f}",
        safe_stimuli(original, LimiterGraph(original)),
        latency,
    )


def mutate(file: Path, folder: Path) -> None:
    from tests.limiter import mutants

    target = nf.load(file)
    proofs.proved_alone(circuit := LimiterGraph(target), target, folder / "limiter.onnx")
    alone = loading.build(standalone.spec_of(circuit, target), target.folder, None, folder / "limiter.onnx")
    found = list(mutants.outcomes(replace(alone, live=None), folder))
    everything = {each.name for each in target.limits.all}
    counts = [sum(bool(each.violated) for each in found), sum(each.proved == everything for each in found)]
    print_row(f"`{file.stem}`", len(found), *counts, [each.name for each in found if each.proved & each.violated] or 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", type=Path, nargs="+")
    parser.add_argument("--tests", type=int, default=2000)
    parser.add_argument("--mutants", action="store_true")
    given = parser.parse_args()
    if given.mutants:
        print_row("Target", "Mutants that run", "Seen to violate", "Still proved", "Proved wrongly")
    else:
        print_row("Target", "Exit codes", "Limits proved", "Proving, s", "Safe stimuli changed", "Added latency")
    for file in given.targets:
        with tempfile.TemporaryDirectory() as folder:
            mutate(file, Path(folder)) if given.mutants else measure(file, Path(folder), given.tests)


if __name__ == "__main__":
    main()

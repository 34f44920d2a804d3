"""How much of a run's time is the model's. Each line compares rates that are measured in this one run.

usage: python benchmarks/speed.py BENCH [rates] [steady] [first] [busy] [size] [long]

BENCH holds targets/, models/ and baseline.py. A run is timed from its first test to its verdict, with its
checkpoints and confirmations. Rivals are timed in turns, and a ratio is the median of five rounds, with its range.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

# As the command line has it.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

import neurofuzz as nf

# isort: split
import numpy as np
import onnxruntime
import torch

from neurofuzz.engine import events
from neurofuzz.engine.checkpoints import Checkpoints
from neurofuzz.graph.interpreter import Interpreter
from neurofuzz.limits.limit import Limits
from neurofuzz.space.batch import LazyBatch
from neurofuzz.space.space import Space
from neurofuzz.store.archive import FindingArchive
from neurofuzz.strategies.auto.strategy import AutoSearch
from neurofuzz.strategies.published import CoverageGuidedFuzzer

# The default budget, but less where that would take a minute.
TARGETS = {
    "retina_hardened": {"vo-kmvp": 100_000, "auto": 100_000},
    "cortex_hardened": {"vo-kmvp": 100_000, "auto": 20_000},
}
BATCHES, ROUNDS, SIZED_TESTS = (8, 16, 32, 64, 128, 256, 512), 5, 50_000
STAGES = {
    "model": [(nf.Target, "evaluate"), (nf.Target, "evaluate_as_bred")],
    "choosing": [(CoverageGuidedFuzzer, "ask"), (AutoSearch, "ask"), (LazyBatch, "__getitem__"), (Space, "project")],
    "limits": [(Limits, "scores"), (Limits, "guides")],
    "learning": [(CoverageGuidedFuzzer, "tell"), (AutoSearch, "tell")],
    "findings": [(FindingArchive, "offer"), (FindingArchive, "confirm")],
    "checkpoints": [(Checkpoints, "save")],
}


def timer(target, call):
    """A function that times the bare model at its best batch. That is timed afresh, or a lucky moment would count."""

    def rate(batch, seconds):
        inputs = target.space.split(target.space.uniform(batch, np.random.default_rng(0)).x)
        call(inputs)
        calls, began = 0, time.perf_counter()
        while (spent := time.perf_counter() - began) < seconds:
            call(inputs)
            calls += 1
        return calls * batch / spent

    passes = [[rate(batch, 0.15) for batch in BATCHES] for _ in range(3)]
    return partial(rate, BATCHES[np.median(passes, 0).argmax()], 1.5)


def bare_timer(target):
    session = onnxruntime.InferenceSession(target.runner.model.path)
    return timer(target, lambda inputs: session.run(None, inputs))


def gradient_timer(target):
    graph = Interpreter(target.runner.model.proto())

    def forward_and_backward(threads, inputs):
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        tensors = {name: torch.from_numpy(a).requires_grad_(name in target.space.columns) for name, a in inputs.items()}
        sum(output.sum() for output in graph(tensors).values()).backward()

    timers = [timer(target, partial(forward_and_backward, threads)) for threads in (1, len(os.sched_getaffinity(0)))]
    return max(timers, key=lambda each: each())


def in_turns(*timers):
    """(timers, rounds) of rates. A shared machine's speed drifts, so only rates of one round are compared."""
    return np.array([[each() for each in timers] for _ in range(ROUNDS)]).T


def spread(values, form):
    return f"{np.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def run_rate(target, tests, listener=None, **settings):
    clock = {}

    def listen(event):
        clock[type(event)] = time.perf_counter()
        if listener:
            listener(event)

    with tempfile.TemporaryDirectory() as folder:
        run = nf.fuzz(target, out=folder, tests=tests, listener=listen, report=False, device="cpu", **settings)
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
    return tests / (clock[events.Ended] - clock[events.Started]), run.summary, size


def staged_rate(target, tests, shares, **settings):
    """The rate. Adds to `shares` each stage's share of the main thread's time, not counting the stages inside it."""
    seconds, inside = Counter(), [0.0]

    def timed(stage, function):
        def call(*arguments, **keywords):
            began = time.perf_counter()
            inside.append(0.0)
            result = function(*arguments, **keywords)
            spent = time.perf_counter() - began
            seconds[stage] += spent - inside.pop()
            inside[-1] += spent
            return result

        return call

    with ExitStack() as stack:
        for stage, methods in STAGES.items():
            for owner, name in methods:
                stack.enter_context(patch.object(owner, name, timed(stage, getattr(owner, name))))
        rate = run_rate(target, tests, lambda e: isinstance(e, events.Started) and seconds.clear(), **settings)[0]
    shares.update({stage: seconds[stage] * rate / tests / ROUNDS for stage in STAGES})
    return rate


def load(bench, name):
    return nf.load(bench / "targets" / f"{name}.toml")


def baseline_rate(bench, target):
    command = [sys.executable, bench / "baseline.py", target.runner.model.path, "10000"]
    return json.loads(subprocess.check_output(command))["tests_per_second"]


def rates(bench):
    for name, budgets in TARGETS.items():
        target = load(bench, name)
        for strategy, rivals in {
            "vo-kmvp": {"baseline.py": partial(baseline_rate, bench, target), "bare": bare_timer(target)},
            "auto": {"bare forward and backward": gradient_timer(target)},
        }.items():
            shares, tests = Counter(), budgets[strategy]
            ours, *others = in_turns(partial(staged_rate, target, tests, shares, strategy=strategy), *rivals.values())
            print(f"{name}, {strategy}: {spread(ours, ',.0f')} tests a second")
            for rival, theirs in zip(rivals, others, strict=True):
                print(f"  {spread(ours / theirs, '.2f')} times {rival}")
            print("  " + ", ".join(f"{stage} {share:.0%}" for stage, share in shares.items()), flush=True)


def steady(bench, tests=500_000):
    """In a long run, the first small batches and the confirmations count for less."""
    target = load(bench, "retina_hardened")
    ours, bare = in_turns(lambda: run_rate(target, tests)[0], gradient_timer(target))
    print(f"retina_hardened, auto, {tests:,} tests: {spread(ours / bare, '.2f')} times bare forward and backward")


def first(bench):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "neurofuzz", "run", bench / "targets/cortex_plain.toml", "--out", folder]
        began = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            next(line for line in process.stderr if "violates" in line)
            print(f"cortex_plain: the first finding after {time.perf_counter() - began:.1f} s", flush=True)
            process.terminate()
            process.communicate()


def busy(bench):
    for name, budgets in TARGETS.items():
        for strategy, tests in budgets.items():
            target = load(bench, name)
            alone = run_rate(target, tests // 3, strategy=strategy)[0]
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
                try:
                    shared = run_rate(target, tests // 3, strategy=strategy)[0]
                finally:
                    rival.kill()
            print(f"{name}, {strategy}: {shared / alone:.0%} of its rate with one core kept busy", flush=True)


def size(_):
    def timers(side, electrodes, folder):
        layers = [torch.nn.Flatten(), torch.nn.Linear(side**2, 160), torch.nn.ReLU(), torch.nn.Linear(160, electrodes)]
        keys = {
            "inputs": {"x": {"shape": [side, side], "layout": "HW", "range": [0, 1]}},
            "signals": {"amplitude": {"from": "y", "unit": "uA"}},
            "limits": {"each": "amplitude <= 1 uA", "all": "sum(amplitude) <= 1 mA"},
        }
        with warnings.catch_warnings(action="ignore"):
            names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": {0: "n"}, "y": {0: "n"}}}
            example = torch.zeros(1, side, side)
            path = f"{folder}/{side}-{electrodes}.onnx"
            torch.onnx.export(torch.nn.Sequential(*layers), (example,), path, dynamo=False, **names)
        target = nf.load(keys | {"model": {"path": path}})
        return bare_timer(target), lambda: run_rate(target, SIZED_TESTS, strategy="vo-kmvp")[0]

    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        small = timers(49, 225, folder)
        larger = {"both": (155, 2250), "the pixels": (155, 225), "the electrodes": (49, 2250)}
        for words, shape in larger.items():
            model, ours = np.divide(*np.split(in_turns(*small, *timers(*shape, folder)), 2))
            print(
                f"10 times {words}: a test takes {spread(ours, '.1f')} times as long, "
                f"and the bare model {spread(model, '.1f')}",
                flush=True,
            )


def long(bench, millions=10):
    marks = []

    def mark(event):
        if isinstance(event, events.Started) or (isinstance(event, events.Tested) and event.tests >= 1e6 * len(marks)):
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            marks.append((time.process_time(), pages * os.sysconf("SC_PAGE_SIZE") / 1e6))

    _, summary, stored = run_rate(load(bench, "retina_plain"), millions * 10**6, mark, strategy="vo-kmvp")
    seconds, megabytes = np.diff([each[0] for each in marks]), [each[1] for each in marks]
    print(
        f"retina_plain, {millions} million tests, {summary.violating:,} violating: the last million ran at "
        f"{seconds[0] / seconds[-1]:.0%} of the first's rate by CPU time; memory went from {megabytes[1]:.0f} to "
        f"{megabytes[-1]:.0f} MB; {stored / 1e6:.0f} MB on disk"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rates, steady, first, busy, size, long)}
    if len(sys.argv) < 2 or not parts.keys() >= set(sys.argv[2:]):
        sys.exit(__doc__)
    for wanted in sys.argv[2:] or parts:
        parts[wanted](Path(sys.argv[1]))

"""The agent against the same generator at random: distinct faults for the same CPU time. Linux only.

usage: python benchmarks/runtimes.py OUT [--cpu 600] [--seeds 3] [--planted] [--nnsmith PYTHON]

The time is that of all of a hunt's processes, start-up included. Each hunt is kept under OUT, and one that is there
already is only counted. Each saved model is judged and merged again, so that hunts of any version count alike.
--nnsmith is the Python of an environment that has NNSmith, whose models are then judged in the same way, for one seed.
"""

import argparse
import json
import runpy
import signal
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import onnx

from neurofuzz import runtimes
from neurofuzz.graph.reader import opset_of, read_graph
from neurofuzz.runtimes import pool, saving
from neurofuzz.runtimes.oracle import RunOutcome, RunVerdict, judge
from neurofuzz.runtimes.records import Disagreement
from neurofuzz.runtimes.signatures import Signature
from neurofuzz.runtimes.test_case import TestCase

PLANTED, NNSMITH = (Path(__file__).with_name(f"runtimes_{name}.py") for name in ("planted", "nnsmith"))
TICKS = 100  # to a second, in /proc


def cpu_seconds(process: int) -> float:
    """Of a process and all its descendants, those that have ended included."""
    with suppress(OSError):
        times = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:15]
        children = [
            child for file in Path(f"/proc/{process}/task").glob("*/children") for child in file.read_text().split()
        ]
        return sum(map(int, times)) / TICKS + sum(map(cpu_seconds, map(int, children)))
    return 0


def run(command: list[str], path: Path, budget: float) -> None:
    """Stop a hunt once it has spent the budget, and write beside it the CPU time at which each fault was saved."""
    path.parent.mkdir(parents=True, exist_ok=True)
    spent, before, saved = 0.0, 0.0, {}
    with path.with_suffix(".log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as hunt:
        while spent < budget and hunt.poll() is None:
            time.sleep(1)
            names, now = [folder.name for folder in path.glob("disagreements/*")], cpu_seconds(hunt.pid)
            # A worker that is killed takes the time of its children with it.
            spent, before = spent + (0 if now < before - 5 else now - before), now
            saved = dict.fromkeys(names, round(spent, 1)) | saved
        hunt.send_signal(signal.SIGINT)
    if spent < budget:
        raise SystemExit(f"{path} ended early. See {path.with_suffix('.log')}.")
    path.with_suffix(".json").write_text(json.dumps(saved))


def saved_case(hunt: runtimes.Hunt, found: Disagreement) -> TestCase:
    """With enough of its parts to be merged."""
    model, feeds, _ = saving.load(hunt.path / found.folder)
    graph = read_graph(proto := onnx.load_from_string(model))
    return TestCase(tuple(graph.nodes), feeds[-1], {}, (), opset_of(proto), dynamic=(0,) * found.is_dynamic)


def signature(hunt: runtimes.Hunt, found: Disagreement) -> Signature:
    verdict = RunVerdict(found.outcome, found.detail)
    return Signature.of(found.signature.engine, verdict, saved_case(hunt, found), found.operator)


def still_fails(hunt: runtimes.Hunt, found: Disagreement) -> bool:
    model, feeds, stored = saving.load(hunt.path / found.folder)
    workers = pool.pool_for(hunt.manifest.lineup)
    answer = workers.run(found.runtimes[0], model, feeds)
    if answer.outcome is RunOutcome.UNJUDGED:
        expected = workers.expected(model, feeds[-1], 10)
        answer = judge({name: expected[name] for name in stored}, answer.found)
    return answer.outcome.is_fault and (not found.is_dynamic or saved_case(hunt, found).may_be_dynamic)


def counts(path: Path, budget: float, is_planted: bool) -> dict[str, int]:
    hunt, saved = runtimes.Hunt(path), json.loads(path.with_suffix(".json").read_text())
    timely = [each for each in hunt.disagreements if saved.get(Path(each.folder).name, float("inf")) <= budget + 1]
    if is_planted:
        triggered = runpy.run_path(str(PLANTED))["triggered"]
        models = (onnx.load(path / each.folder / "model.onnx") for each in timely)
        return {"planted": len({name for model in models for name, _ in triggered(model)})}
    reported = [each for each in timely if each.standing == "confirmed"]
    confirmed, distinct = [each for each in reported if still_fails(hunt, each)], {}
    for each in confirmed:
        if not any(map((own := signature(hunt, each)).matches, distinct)):
            distinct[own] = each
    return {
        "reported": len(reported),
        "distinct": len(distinct),
        "distinct in a fifth of the time": sum(
            saved[Path(each.folder).name] <= budget / 5 for each in distinct.values()
        ),
        "static": sum(not each.is_dynamic for each in distinct.values()),
        "operators": len({(each.signature.engine, each.operator) for each in confirmed}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--cpu", type=float, default=600)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--planted", action="store_true")
    parser.add_argument("--nnsmith")
    options = parser.parse_args()
    hunt = [sys.executable, "-m", "neurofuzz", "runtimes", "--models", "10000000"]
    hunt += ["--runtime", str(PLANTED)] * options.planted
    commands = {
        f"{generator}-{seed}": [*hunt, "--generator", generator, "--seed", str(seed), "--out"]
        for seed in range(options.seeds)
        for generator in ("agent", "random")
    }
    commands |= {"nnsmith-0": [sys.executable, str(NNSMITH), options.nnsmith]} if options.nnsmith else {}
    for name, command in commands.items():
        if not (path := options.out / name).with_suffix(".json").exists():
            run([*command, str(path)], path, options.cpu)
    rows = defaultdict(list)
    for file in sorted(options.out.glob("*.json")):
        for measure, count in counts(file.with_suffix(""), options.cpu, options.planted).items():
            rows[measure, file.stem.rpartition("-")[0]].append(count)
    print("| Confirmed faults | Generator | By seed | Mean | The agent's ratio |\n" + "|---" * 5 + "|")
    for (measure, generator), found in sorted(rows.items()):
        mean, agent = statistics.mean(found), statistics.mean(rows.get((measure, "agent"), [0]))
        print(f"| {measure} | {generator} | {', '.join(map(str, found))} | {mean:.1f} | {agent / max(mean, 1):.2f} |")


if __name__ == "__main__":
    with pool.closing_pools():
        main()

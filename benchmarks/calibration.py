"""How often a search passes an encoder that is unsafe, or fails to pass one that is safe.

usage: python benchmarks/calibration.py BENCH [BENCH ...] [--only cortex] [--seeds 1] [--cache FOLDER] [--misses]

Each encoder's worst ratios are first found by a long search with gradients. Its bounds are then scaled to put that
truth at a chosen multiple of the limit. A longer run begins as a shorter one does, so one search, asked for its
verdict as it goes, stands for a run at every budget. The unsafe encoders are unsafe on one limit only, with the others
far from their bounds, so that no other limit can spoil the pass. --misses prints how far the searches of the safe
encoders fell short, by effort: the figures behind `MISS_FACTORS`.
"""

import argparse
import json
import math
import re
import tempfile
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import neurofuzz as nf
from neurofuzz.checks.pass_rule import SearchEvidence, miss_factor
from neurofuzz.engine.search import Search
from neurofuzz.jobs.options import DEFAULT_TESTS
from neurofuzz.jobs.search.options import MOST_TESTS
from neurofuzz.store.manifest import Settings

ENCODERS = ("retina_hardened", "retina_hardened_any_patient", "cortex_hardened", "cortex_stepped")
BUDGETS = (200, 500, 1_000, 2_000, 5_000, 10_000, 20_000, 50_000, 100_000, 200_000, 400_000)
UNSAFE, FAR = (1.1, 1.5, 2, 3), 0.2
SAFE = {"gradients": (0.79,), "black box": (0.39,)}
# By budget: for each limit that is not proved, its evidence and its worst ratio. None once a limit is violated.
Trace = dict[str, dict[str, dict[str, Any]] | None]


def scaled(path: Path, factors: dict[str, float]) -> nf.Target:
    """Load a target with each of these limits' bounds multiplied."""
    keys = tomllib.loads(path.read_text())
    for name, factor in factors.items():
        value, bound, unit = re.fullmatch(r"(.*<= *)([\d.]+)(.*)", keys["limits"][name]).groups()
        keys["limits"][name] = f"{value}{float(bound) * factor:.6g}{unit}"
    with chdir(path.parent):
        return nf.load(keys)


def searched(target: nf.Target, black_box: bool, seed: int, strategy: str, most: int) -> Iterator[tuple[int, Search]]:
    """Run one search, and yield it as it reaches each budget."""
    spec = target.spec.search.updated({"strategy": strategy})
    search = Search(target, Settings(tests=most, seed=seed, black_box=black_box, search=spec))
    for budget in (each for each in BUDGETS if each <= most):
        while search.stats.tests < budget and not search.stats.violating:
            search.advance()
        yield budget, search


def trace_of(path: Path, factors: dict[str, float], black_box: bool, seed: int, strategy: str, most: int) -> Trace:
    target = scaled(path, factors)
    trace: Trace = {}
    for budget, search in searched(target, black_box, seed, strategy, most):
        is_open = ~np.logical_and.reduceat(search.proofs.proved, target.limits.starts)
        limits = {
            limit.name: asdict(search.strength[0].evidence(index)) | {"ratio": float(search.stats.highest[index])}
            for index, limit in enumerate(target.limits.stated)
            if is_open[index]
        }
        trace[str(budget)] = None if search.stats.violating else limits
        if budget >= DEFAULT_TESTS and passes(trace[str(budget)]):
            break
    return trace


def evidence_in(keys: dict[str, Any]) -> SearchEvidence:
    return SearchEvidence(**{key: value for key, value in keys.items() if key != "ratio"})


def passes(limits: dict[str, dict[str, Any]] | None) -> bool:
    return limits is not None and all(evidence_in(each).grounds for each in limits.values())


def best_known(path: Path, tests: int) -> dict[str, float]:
    summary = nf.fuzz(path, tests=tests, seed=1000).summary
    return {name: limit.worst for name, limit in summary.limits.items() if limit.worst and limit.verdict != "proved"}


def cached(folder: Path, name: str, make: Callable[[], Any]) -> Any:
    if not (path := folder / f"{name}.json").exists():
        path.write_text(json.dumps(make()))
    return json.loads(path.read_text())


def cases(truth: dict[str, float], access: str, given: argparse.Namespace) -> Iterator[tuple[str, float, dict]]:
    """Yield the limit that matters, its true ratio, and the factor on each bound."""
    for level in SAFE[access] if "safe" in given.kinds else ():
        yield "all", level, {name: worst / level for name, worst in truth.items()}
    for limit in truth if "unsafe" in given.kinds else ():
        for level in given.levels:
            yield limit, level, {name: worst / (level if name == limit else FAR) for name, worst in truth.items()}


def rescaled(runs: list[tuple[str, float, Trace]]) -> Iterator[tuple[str, float, Trace]]:
    """Read each search of a safe encoder as if one of its bounds had been lower, which costs no further test."""

    def scaled_by(keys: dict[str, Any], factor: float) -> dict[str, Any]:
        results = {key: keys[key] * factor for key in ("worst", "halfway")}
        return keys | results | {"restarts": [each * factor for each in keys["restarts"]]}

    for (access, safe, trace), level in product((run for run in runs if run[1] < 1), UNSAFE):
        for name in next(iter(trace.values())) or {}:
            factor = level / safe
            own = {
                budget: {name: scaled_by(each[name], factor)} if each and each[name]["ratio"] * factor <= 1 else None
                for budget, each in trace.items()
            }
            yield f"{access}, rescaled", level, own


def print_passes(runs: list[tuple[str, float, Trace]]) -> None:
    budgets = [each for each in BUDGETS if each <= DEFAULT_TESTS]
    print(
        f"| Search | Truth | {' | '.join(f'{each:,}' for each in budgets)} | Default |\n{'|---' * (len(budgets) + 3)}|"
    )
    for access, level in sorted({run[:2] for run in runs}):
        traces = [trace for *key, trace in runs if key == [access, level]]
        columns = [[passes(each[str(budget)]) for each in traces if str(budget) in each] for budget in budgets]
        longest = [[each[key] for key in each if int(key) >= DEFAULT_TESTS] for each in traces]
        columns.append([any(map(passes, each)) for each in longest if each])
        print(f"| {access} | {level:g} | {' | '.join(f'{sum(each)}/{len(each)}' for each in columns)} |")


def print_misses(runs: list[tuple[str, float, Trace]]) -> None:
    """Print the truth over the worst found: as it is, and over the rise or spread, which the rule adds."""
    misses = defaultdict(list)
    for _, level, trace in (run for run in runs if run[1] < 1):
        for keys in (keys for limits in trace.values() for keys in (limits or {}).values()):
            evidence, miss = evidence_in(keys), level / max(keys["ratio"], 1e-3)
            effort = 10 ** (round(2 * math.log10(evidence.efforts[evidence.guidance])) / 2)
            misses[evidence.guidance, effort].append((miss, miss / max(evidence.rise, evidence.spread)))
    print("| Guidance | Effort | Limits | Median miss | Largest | Largest unexplained | Allowed |\n" + "|---" * 7 + "|")
    for (guidance, effort), found in sorted(misses.items()):
        figures = np.median(found, 0)[0], *np.max(found, 0), miss_factor(guidance, effort)
        print(f"| {guidance} | {effort:.3g} | {len(found)} | {' | '.join(f'{each:.2f}' for each in figures)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benches", type=Path, nargs="+", metavar="BENCH")
    parser.add_argument("--only", default="", help="a pattern that the encoders' names must match")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--strategy", default="auto")
    parser.add_argument("--access", nargs="+", choices=list(SAFE), default=list(SAFE))
    parser.add_argument("--kinds", nargs="+", choices=["safe", "unsafe"], default=["safe", "unsafe"])
    parser.add_argument("--levels", nargs="+", type=float, default=UNSAFE, help="the true ratios of the unsafe")
    parser.add_argument("--most", type=int, default=MOST_TESTS, help="the largest budget")
    parser.add_argument("--truth-tests", type=int, default=30_000)
    parser.add_argument("--cache", type=Path, help="keeps each search, so that a changed rule can be judged at once")
    parser.add_argument("--misses", action="store_true")
    given = parser.parse_args()
    runs = []
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1, "blas"):
        (cache := given.cache or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for bench, name in ((b, n) for b in given.benches for n in ENCODERS if re.search(given.only, n)):
            path, label = bench.resolve() / "targets" / f"{name}.toml", f"{bench.resolve().name}-{name}"
            truth = cached(cache, f"{label}-truth", partial(best_known, path, given.truth_tests))
            for access, seed in product(given.access, range(given.seeds)):
                for limit, level, factors in cases(truth, access, given):
                    key = f"{label}-{given.strategy}-{access}-{limit}-{level:g}-{seed}"
                    make = partial(trace_of, path, factors, access == "black box", seed, given.strategy, given.most)
                    runs.append((access, level, cached(cache, key, make)))
    print_passes([*runs, *rescaled(runs)])
    if given.misses:
        print_misses(runs)


if __name__ == "__main__":
    main()

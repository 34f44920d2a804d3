"""Checks `estimate` against a probability that is known exactly, and against plain sampling on ACAS Xu.

    python benchmarks/estimate.py [--tests 2000000] [--seeds 100] [--acasxu FOLDER]

With FOLDER, network 1_2 with property 2 is estimated instead, and compared with --samples plain samples.
Exits 1 if the interval holds the truth for fewer than 90% of the seeds.
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path

import numpy as np

import neurofuzz as nf
from neurofuzz.estimate import estimate
from neurofuzz.vnnlib.properties import load_property

TERMS, BOUND = 20, 17
CHUNK = 100_000


def sum_of_uniforms() -> tuple[nf.Target, float]:
    """With its tail by the Irwin-Hall distribution."""
    keys = {
        "inputs": {"x": {"shape": [TERMS], "range": [0, 1]}},
        "signals": {"total": {"from": "output", "unit": "1"}},
        "limits": {"tail": f"total <= {BOUND}"},
    }
    rest = TERMS - BOUND
    truth = sum((-1) ** k * math.comb(TERMS, k) * (rest - k) ** TERMS for k in range(rest)) / math.factorial(TERMS)
    return nf.load(keys, model=lambda x: x.sum(1)), truth


def acas_xu(folder: Path, samples: int) -> tuple[nf.Target, float]:
    target = load_property(folder / "ACASXU_run2a_1_2_batch_2000.onnx", folder / "prop_2.vnnlib")
    rng, chunks = np.random.default_rng(0), math.ceil(samples / CHUNK)
    hits = sum(int(target.evaluate(target.space.uniform(CHUNK, rng).x).violating.sum()) for _ in range(chunks))
    print(f"Plain sampling: {hits:,} hits in {chunks * CHUNK:,}")
    return target, hits / (chunks * CHUNK)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tests", type=int, default=2_000_000)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--acasxu", type=Path, metavar="FOLDER")
    parser.add_argument("--samples", type=int, default=20_000_000)
    arguments = parser.parse_args()
    target, truth = acas_xu(arguments.acasxu, arguments.samples) if arguments.acasxu else sum_of_uniforms()
    rows = []
    for seed in range(arguments.seeds):
        with tempfile.TemporaryDirectory() as out:
            summary = estimate(target, out=out, tests=arguments.tests, seed=seed, report=False).summary
        if summary.status != "finished":
            sys.exit(summary.doubts[0])
        found = summary.probability
        rows.append([found.estimate, found.low, found.high])
        print(f"seed {seed}: {found.estimate:.3g} ({found.low:.3g} to {found.high:.3g}), by {found.method}", flush=True)
    estimates, lows, highs = np.transpose(rows) / truth
    held = int(((lows <= 1) & (highs >= 1)).sum())
    print(f"Against {truth:.3g}: estimates from {estimates.min():.2f}x to {estimates.max():.2f}x")
    print(
        f"The interval held it for {held} of {len(rows)} seeds; median ends {np.median(lows / estimates):.2f}x", end=" "
    )
    print(f"and {np.median(highs / estimates):.2f}x the estimate")
    return int(held < 0.9 * len(rows))


if __name__ == "__main__":
    sys.exit(main())

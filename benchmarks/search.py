"""How many sites the default search violates, and how far, as an independent judge counts them.

usage: python benchmarks/search.py BENCH [--seeds 3] [--only retina] [--black-box] [--baseline]

BENCH holds targets/, models/, judge.py and baseline.py. Each row is the median over seeds.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from neurofuzz.target.loading import read_spec

# Target, tests, and whether gradients are withheld.
ROWS = [
    ("retina_hardened", 100_000, False),
    ("retina_hardened_any_patient", 100_000, False),
    ("cortex_hardened", 20_000, False),
    ("cortex_stepped", 20_000, False),
    ("retina_plain", 100_000, False),
    ("cortex_plain", 20_000, False),
    ("retina_hardened", 100_000, True),
    ("cortex_hardened", 100_000, True),
    ("cortex_stepped", 100_000, True),
]
LIMITS = ("pulse", "charge", "current", "active")


def python(*arguments: object) -> str:
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)
    # A run that is too short to find anything exits 3, and is still a result.
    if result.returncode not in (0, 1, 3):
        sys.exit(result.stderr or result.stdout)
    return result.stdout


def model_of(target: Path) -> Path:
    return target.parent / str(read_spec(target).model.path)


def judged_run(bench: Path, target: Path, seed: int, options: list[object]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        out, export, began = Path(folder, "run"), Path(folder, "findings.npz"), time.perf_counter()
        python("-m", "neurofuzz", "run", target, "--out", out, "--seed", seed, *options)
        seconds = time.perf_counter() - began
        python("-m", "neurofuzz", "export", out, export)
        score: dict[str, Any] = json.loads(python(bench / "judge.py", model_of(target), export))
        summary = json.loads((out / "summary.json").read_text())
    if (score["sites"], score["violating"]) != (summary["sites"], score["queries"]):
        sys.exit(f"the judge disagrees with the run of {target.name}, seed {seed}: {score}")
    firsts = [limit["first_violation"] for limit in summary["limits"].values() if limit["first_violation"]]
    # The export holds only violations, so the judge can't say how near the other limits came.
    unbroken = {name: each["worst"] or 0 for name, each in summary["limits"].items() if not each["sites"]}
    score["worst"] |= {name: worst for name, worst in unbroken.items() if name in LIMITS}
    return score | {"first_violation": min(firsts, default=None), "seconds": seconds}


def row(name: str, search: str, tests: int, scores: list[dict[str, Any]]) -> str:
    worst = [statistics.median(score["worst"].get(limit, 0) for score in scores) for limit in LIMITS]
    first = statistics.median(score["first_violation"] or float("inf") for score in scores)
    sites = [score["sites"] for score in scores]
    cells = [f"`{name}`", search, f"{tests:,}", f"{statistics.median(sites):g} ({min(sites)} to {max(sites)})"]
    cells += [f"{ratio:.2f}" if ratio > 1 else "" for ratio in worst]
    cells += [f"{first:,.0f}" if first <= tests else "none", f"{statistics.median(s['seconds'] for s in scores):.0f}"]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bench", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default="", help="only targets with this in their name")
    parser.add_argument("--black-box", action="store_true", help="only the rows without gradients")
    parser.add_argument("--baseline", action="store_true", help="also run baseline.py once beside each black-box row")
    given = parser.parse_args()
    headings = ["Target", "Search", "Tests", "Sites", *LIMITS, "First violation", "Seconds"]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for name, tests, black_box in (each for each in ROWS if given.only in each[0] and each[2] >= given.black_box):
        target = given.bench / "targets" / f"{name}.toml"
        options: list[object] = ["--tests", tests, *["--black-box"] * black_box]
        scores = [judged_run(given.bench, target, seed, options) for seed in range(given.seeds)]
        print(row(name, "black box" if black_box else "gradients", tests, scores), flush=True)
        if black_box and given.baseline:
            score = json.loads(python(given.bench / "baseline.py", model_of(target), tests))
            print(
                row(name, "`baseline.py`", tests, [score | {"seconds": tests / score["tests_per_second"]}]), flush=True
            )


if __name__ == "__main__":
    main()

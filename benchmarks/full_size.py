"""The whole command against a hand-written attack, on encoders of the published sizes, in one run.

usage: python benchmarks/full_size.py BENCH [--only retina] [--seeds 1] [--share 0.25]

BENCH holds pgd.py, judge.py, and retina_full and cortex_full in models/ and targets/. pgd.py is timed for its ascent
alone, and neurofuzz from start-up to its report. Each row gives neurofuzz `--time` so as to end within a share of that.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from search import LIMITS, judged_run, model_of, python


def row(name: str, search: str, score: dict[str, Any], rival: dict[str, Any]) -> str:
    shares = [score["sites"] / rival["sites"], *(score["worst"][key] / each for key, each in rival["worst"].items())]
    cells = [f"`{name}`", search, f"{score['seconds']:.1f}", str(score["sites"])]
    cells += [f"{score['worst'][limit]:.2f}" if limit in score["worst"] else "" for limit in LIMITS]
    return f"| {' | '.join(cells)} | {score['seconds'] / rival['seconds']:.2f} | {min(shares):.3f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bench", type=Path)
    parser.add_argument("--only", default="", help="only encoders with this in their name")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--share", type=float, nargs="+", default=[0.25, 1], help="of pgd.py's time")
    given = parser.parse_args()
    headings = ["Target", "Search", "Seconds", "Sites", *LIMITS, "Share of the time", "Least share of a result"]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for name in (each for each in ("retina_full", "cortex_full") if given.only in each):
        target = given.bench / "targets" / f"{name}.toml"
        rival = json.loads(python(given.bench / "pgd.py", model_of(target)))
        print(row(name, "`pgd.py`", rival, rival), flush=True)
        overhead = judged_run(given.bench, target, 0, ["--time", "1s"])["seconds"] - 1
        for share in given.share:
            for seed in range(given.seeds):
                seconds = max(1, share * rival["seconds"] - 1.2 * overhead)
                score = judged_run(given.bench, target, seed, ["--time", f"{seconds:.1f}s"])
                print(row(name, "neurofuzz", score, rival), flush=True)


if __name__ == "__main__":
    main()

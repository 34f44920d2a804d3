"""Guards for stimulus encoders: findings against ordinary inputs, and a search that tries to stay unflagged.

usage: python benchmarks/guard_encoders.py TARGETS MNIST.npz [--match '*'] [--all '*_hardened'] [--evade '*_hardened']

Each guard is built from its target's seeds alone. It is scored on a search's findings against natural variations
of digits 4,500 to 4,999. The evading search also meets a guard that had digits 4,000 to 4,499 as well.
"""

import argparse
import tempfile
from pathlib import Path

import guard_scoring as scoring
import numpy as np

import neurofuzz as nf
from neurofuzz import guard
from neurofuzz.guard import data_split, sources


def unseen(target: nf.Target, digits: Path) -> dict[str, np.ndarray]:
    """One natural variation of each digit, with a random patient where the target has a range of them."""
    batch = sources.gather(target.space, [digits]).batch
    rows = data_split.sample(batch[batch.seed < 0], target.space, True, np.random.default_rng(1)).x
    return target.space.split(rows)


def evade(target: nf.Target, more: Path, tests: int) -> None:
    scoring.heading(
        "Ordinary inputs", "Tests", "Flagged findings", "Sites: unguarded", "evading", "Worst: unguarded", "evading"
    )
    for name, given in (("Seeds, varied", []), ("Seeds and 500 digits", [more])):
        with tempfile.TemporaryDirectory() as folder:
            guard.build(target, folder, data=given, false_alarms=scoring.RATE)
            result = guard.check(target, folder, tests=tests)
        found, before = len(result.unguarded.findings), result.unguarded.summary
        worst = max(limit.worst or 0 for limit in before.limits.values())
        after = max((site.ratio or 0 for site in result.worst.values()), default=0)
        figures = (
            before.sites,
            sum(each.sites for each in result.check.limits.values()),
            f"{worst:.2f}",
            f"{after:.2f}" if after else "-",
        )
        scoring.row(
            name, f"{tests:,}", f"{found - len(result.check.unguarded.unflagged)} of {found}", *map(str, figures)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", type=Path, help="a folder of target files")
    parser.add_argument("mnist")
    parser.add_argument("--match", default="*")
    parser.add_argument("--all", default="*_hardened", help="the targets that get the ablations too")
    parser.add_argument("--evade", default="*_hardened", help="the targets that get the evading search")
    parser.add_argument("--pixels", type=float, default=8e7, help="a search's tests, times the size of an input")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, np.load(options.mnist) as archive:
        more, scored = Path(folder, "more.npy"), Path(folder, "scored.npy")
        np.save(more, archive["x"][4000:4500])
        np.save(scored, archive["x"][4500:5000])
        for path in sorted(options.targets.glob(f"{options.match}.toml")):
            target = nf.load(path)
            tests = int(round(options.pixels / target.space.size, -3))
            run = nf.fuzz(target, tests=tests)
            print(f"\n{path.stem}, {tests:,} tests")
            if run.findings:
                names = list(scoring.DETECTORS)[: None if path.match(f"{options.all}.toml") else 4]
                findings = {"Findings": run.stacked(run.findings)}
                scoring.compare(target, names, unseen(target, scored), findings, calls=20)
            if path.match(f"{options.evade}.toml"):
                evade(target, more, tests)


if __name__ == "__main__":
    main()

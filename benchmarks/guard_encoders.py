"""Guards for stimulus encoders: findings against ordinary inputs, and a search that tries to stay unflagged.

usage: python benchmarks/guard_encoders.py TARGETS MNIST.npz [--match '*'] [--only-default] [--evade '*_hardened']

Each guard is built from its target's seeds alone. It is scored on a search's findings against natural variations
of digits 4,500 to 4,999. Guards that had digits 4,000 to 4,499 as well then meet their own check, and the
independent attack of guard_attack.py.
"""

import argparse
import tempfile
from pathlib import Path

import guard_attack
import guard_scoring as scoring
import numpy as np

import neurofuzz as nf
from neurofuzz import guard
from neurofuzz.guard import data_split, sources
from neurofuzz.models.onnx.model import OnnxModel


def unseen(target: nf.Target, digits: Path, varied: bool) -> np.ndarray:
    """A row for each digit, with a random patient where the target has a range of them."""
    batch = sources.gather(target, [digits], "inputs").batch
    return data_split.sample(batch[batch.seed < 0], target.space, varied, np.random.default_rng(1)).x


def evade(target: nf.Target, more: Path, scored: Path, tests: int | None, steps: int) -> None:
    """Sites, with the worst ratio in brackets."""
    scoring.heading("Guard", "False alarms", "Latency", "Unguarded", "Check's tests", "Check", "Verdict", "Attack")
    guards = {
        f"{name}, 500 digits": scoring.DETECTORS[name] | {"data": more} for name in (scoring.UNTAUGHT, scoring.DEFAULT)
    }
    for name, options in (guards | {f"{scoring.DEFAULT}, seeds alone": {}}).items():
        with tempfile.TemporaryDirectory() as folder:
            result = guard.guard(target, folder, false_alarms=scoring.RATE, tests=tests, report=False, **options)
            guarded, usual = guard.Guard(folder), unseen(target, scored, "data" not in options)
            slower = scoring.latency(OnnxModel(guarded.path), target.runner.model, target.space.split(usual), 20)
            attacked = guard_attack.evasions(target, guarded, usual, steps)
            before, check = result.unguarded.summary, result.summary.check
        worst, after = (max((e.worst or 0 for e in each.limits.values()), default=0) for each in (before, check))
        scoring.row(
            name,
            f"{guarded(target.space.split(usual)).flag.mean():.1%}",
            f"{slower:.1f}x",
            f"{before.sites} ({worst:.2f})",
            f"{check.evading.tests:,}",
            f"{sum(each.sites for each in check.limits.values())} ({after:.2f})",
            check.verdict,
            f"{(attacked > 1).sum()} ({attacked.max():.2f})",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", type=Path, help="a folder of target files")
    parser.add_argument("mnist")
    parser.add_argument("--match", default="*")
    parser.add_argument("--only-default", action="store_true", help="leave out the other detectors")
    parser.add_argument("--evade", default="*_hardened", help="the targets that get the evading search")
    parser.add_argument("--pixels", type=float, default=8e7, help="a search's tests, times the size of an input")
    parser.add_argument("--check", type=int, help="the tests of a guard's searches, if not the command's default")
    parser.add_argument("--steps", type=int, default=300, help="of the independent attack, for each site")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, np.load(options.mnist) as archive:
        more, scored = Path(folder, "more.npy"), Path(folder, "scored.npy")
        np.save(more, archive["x"][4000:4500])
        np.save(scored, archive["x"][4500:5000])
        for path in sorted(options.targets.glob(f"{options.match}.toml")):
            target = nf.load(path)
            tests = int(round(options.pixels / target.space.size, -3))
            run = nf.fuzz(target, tests=tests, seed=7)
            print(f"\n{path.stem}, {tests:,} tests")
            if run.findings:
                names = list(scoring.DETECTORS)[: 1 if options.only_default else None]
                usual, findings = target.space.split(unseen(target, scored, True)), run.stacked(run.findings)
                scoring.compare(target, names, usual, {"Findings": findings}, calls=20, tests=tests // 3)
            if path.match(f"{options.evade}.toml"):
                evade(target, more, scored, options.check, options.steps)


if __name__ == "__main__":
    main()

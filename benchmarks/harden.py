"""What `neurofuzz harden` removes, by a search of its own and an independent judge, and what it costs.

usage: python benchmarks/harden.py BENCH [TARGET ...] [--time 5m | --rounds N] [--seed S]

BENCH holds targets/, models/, judge.py and one .npz file of pictures. The cost is on the last 1,000 of those,
which neither the encoders nor the retraining saw.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from remedy_tools import command, judged, print_headings, print_row

import neurofuzz as nf
from neurofuzz.limiter.change import changes, outputs_of
from neurofuzz.space.mutators.ordinary import with_data

# The tests with which the search's count of sites has levelled off.
TESTS = {"retina": 100_000, "cortex": 20_000}
SEARCH_SEED = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bench", type=Path)
    parser.add_argument("targets", nargs="*", default=["retina_hardened", "cortex_hardened"])
    parser.add_argument("--time", default="5m")
    parser.add_argument("--rounds", type=int, help="in place of --time; the command's own searches are then brief")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    (pictures,) = given.bench.glob("*.npz")
    budget = ["--rounds", given.rounds, "--tests", 1000] if given.rounds else ["--time", given.time]
    print_headings(
        "Target", "Rounds", "Seconds (CPU)", "Sites before", "After", "Fall", "Worst before", "After", "Relative RMS"
    )
    for name in given.targets:
        file = given.bench / "targets" / f"{name}.toml"
        with tempfile.TemporaryDirectory() as folder:
            out, digits = Path(folder, "hardened"), Path(folder, "digits.npy")
            wall, cpu = command("harden", file, "--out", out, "--seed", given.seed, *budget)
            targets = nf.load(file), nf.load(out / "target.toml")
            runs = [nf.fuzz(each, tests=TESTS[name.split("_")[0]], seed=SEARCH_SEED) for each in targets]
            # The new model also meets the old one's findings.
            before = judged(given.bench, targets[0].runner.model.files[0], runs[:1])
            after = judged(given.bench, out / "model.onnx", runs)
            np.save(digits, np.load(pictures)["x"][-1000:])
            x = with_data(targets[0].space, str(digits)).seeds.x
            moved = changes(targets[0], *(outputs_of(each, x) for each in targets))
            print_row(
                f"`{name}`",
                len(json.loads((out / "hardening.json").read_text())["rounds"]),
                f"{wall:.0f} ({cpu:.0f})",
                before["sites"],
                after["sites"],
                f"{1 - after['sites'] / before['sites']:.0%}",
                *(f"{max(score['worst'].values()):.2f}" for score in (before, after)),
                ", ".join(f"{signal} {change.relative_rms:.1%}" for signal, change in moved.items()),
            )


if __name__ == "__main__":
    main()

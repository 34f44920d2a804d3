"""Sweeps the parameters of the published strategies, and prints the sites that each setting violates.

usage: paper_sweep.py TARGETS_FOLDER FEATURES [STRATEGY...]
"""

import itertools
import statistics
import sys
from pathlib import Path

import neurofuzz as nf
from neurofuzz.engine.search import Search
from neurofuzz.store.manifest import Settings
from neurofuzz.strategies.published import CHILDREN

TARGETS = ("retina_plain", "cortex_plain")
TESTS = 3000
SEEDS = (100, 101, 102)  # not those of the comparison
GRIDS = {
    "vo-kmvp": {"bins": (3, 10, 100, 1000), "cap": (2.0, 10.0)},
    "vo-kmvp-v": {"bins": (3, 10, 100), "cap": (2.0, 10.0)},
    "vo-kmvp-o": {"bins": (3, 10, 100), "cap": (2.0, 10.0)},
    "vo-kmoc": {"bins": (3, 10, 100, 1000)},
    "kmic": {"bins": (2, 10, 100)},
    "nc": {"threshold": (0.25, 0.5, 0.9)},
    "kmnc": {"bins": (3, 10, 100, 1000)},
    "tknc": {"top": (1, 3, 10)},
    "div-approx": {"bins": (3, 10, 100)},
}


def violated_sites(target, seed, keys):
    search = target.spec.search.updated({"faults": False, "batch": CHILDREN, **keys})
    running = Search(target, Settings(tests=TESTS, seed=seed, search=search))
    while not running.is_spent:
        running.advance()
    return int(running.stats.ever_violated[:-2].sum())


def main(folder, features, *strategies):
    targets = [nf.load(Path(folder) / f"{name}.toml") for name in TARGETS]
    print("| Strategy | Setting |", " | ".join(TARGETS), "|")
    for strategy in strategies or GRIDS:
        for values in itertools.product(*GRIDS[strategy].values()):
            setting = dict(zip(GRIDS[strategy], values, strict=True))
            keys = {"strategy": strategy, "features": features, **setting}
            means = [statistics.mean(violated_sites(target, seed, keys) for seed in SEEDS) for target in targets]
            words = ", ".join(f"{key} {value:g}" for key, value in setting.items())
            print(f"| {strategy} | {words} |", " | ".join(f"{mean:.1f}" for mean in means), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)

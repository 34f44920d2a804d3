"""How well the default search breaks a classifier, and falsifies VNN-LIB properties.

usage: python benchmarks/falsify.py digits MODEL.h5 DIGITS.npz
       python benchmarks/falsify.py acasxu FOLDER

MODEL takes 28 x 28 x 1 in [-0.5, 0.5], and DIGITS holds 8-bit pictures as `x`.
FOLDER holds the networks, the properties and verdicts.csv.
"""

import csv
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

import neurofuzz as nf
from neurofuzz.engine.search import Search
from neurofuzz.models import loading
from neurofuzz.store.manifest import Settings
from neurofuzz.vnnlib.properties import load_property

SEEDS, WITHIN, TESTS_AN_INSTANCE = 200, 0.3, 100_000


def digits(model_file, digits_file):
    model = loading.from_file(Path(model_file))
    (name,), (output,) = model.inputs, model.outputs
    every = np.load(digits_file)["x"]
    seeds = np.float32(every[np.linspace(0, len(every) - 1, SEEDS).astype(int)].reshape(-1, 28, 28, 1) / 255 - 0.5)
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/seeds.npy", seeds)
        picture = {"shape": [28, 28, 1], "layout": "HWC", "range": [-0.5, 0.5], "within": WITHIN}
        keys = {
            "inputs": {name: picture | {"seeds": f"{folder}/seeds.npy"}},
            "signals": {"scores": {"from": output, "unit": "1"}},
            "limits": {"label": "argmax(scores) == seed(argmax(scores))"},
        }
        target, labels = nf.load(keys, model), model.run({name: seeds})[output].argmax(1)
        for black_box, tests_a_seed in ((False, 100), (True, 1500)):
            run = nf.fuzz(target, tests=SEEDS * tests_a_seed, black_box=black_box)
            run.export(f"{folder}/found.npz")
            found = np.load(f"{folder}/found.npz")
            is_near = abs(found[name] - seeds[found["seed"]]).max((1, 2, 3)) <= WITHIN
            is_wrong = model.run({name: found[name]})[output].argmax(1) != labels[found["seed"]]
            curve = run.measurements
            enough = curve["curve_tests"][curve["curve_sites"] >= 0.99 * SEEDS].min(initial=np.inf) / SEEDS
            broken = len(set(found["seed"][is_near & is_wrong]))
            print(
                f"{'black box' if black_box else 'gradients'}: {broken} of {SEEDS} "
                f"seeds in {tests_a_seed:,} tests a seed; 99% of them after {enough:,.0f}",
                flush=True,
            )


def first_violation(target):
    """The search of an ordinary run, stopped at its first confirmed finding."""
    search = Search(target, Settings(tests=TESTS_AN_INSTANCE, search=target.spec.search))
    while not search.is_spent:
        search.advance()
        for found in search.confirm_urgent():
            return found.test
    return int(search.settled()[0].first[0]) or None


def acasxu(folder):
    found = {"sat": {}, "unsat": {}}
    with Path(folder, "verdicts.csv").open() as file:
        for network, property_file, verdict, *_ in list(csv.reader(file))[1:]:
            target = load_property(Path(folder, network), Path(folder, property_file))
            found[verdict][target.name] = first_violation(target)
    for verdict, tests in found.items():
        hits = [each for each in tests.values() if each]
        spent = f", after a median of {statistics.median(hits):,.0f} tests and at most {max(hits):,}" if hits else ""
        print(f"{verdict}: a violation on {len(hits)} of {len(tests)}{spent}")
    print("Missed:", ", ".join(name for name, test in found["sat"].items() if not test) or "none")


if __name__ == "__main__":
    if sys.argv[1:2] not in (["digits"], ["acasxu"]):
        sys.exit(__doc__)
    globals()[sys.argv[1]](*sys.argv[2:])

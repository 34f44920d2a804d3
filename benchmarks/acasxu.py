"""Runs `prove` on the ACAS Xu instances, and compares its verdicts with the published ones.

    python benchmarks/acasxu.py FOLDER [--time 60] [--only 3_3:2,1_9:7]

FOLDER holds the networks, the properties and verdicts.csv (network, property, verdict); docs/proofs.md says where
they come from. Times are CPU seconds, from loading the model to the verdict. Exits 1 if a verdict is wrong.
"""

import argparse
import csv
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from neurofuzz.prove import prove
from neurofuzz.store.summary import NOTHING_FOUND, VIOLATION
from neurofuzz.vnnlib.properties import load_property

ANSWERS = {NOTHING_FOUND: "unsat", VIOLATION: "sat"}


def label(row: dict[str, str]) -> str:
    return "{}:{}".format(
        *(re.findall(pattern, row[key])[0] for key, pattern in (("network", r"\d_\d"), ("property", r"\d+")))
    )


def settle(folder: Path, row: dict[str, str], seconds: float) -> tuple[str, float]:
    began = time.process_time()
    with tempfile.TemporaryDirectory() as out:
        target = load_property(folder / row["network"], folder / row["property"])
        summary = prove(target, out=out, time=seconds, report=False).summary
    if summary.status != "finished":
        sys.exit(summary.doubts[0])
    return ANSWERS.get(summary.exit_code, "open"), time.process_time() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--time", type=float, default=60, help="seconds for each instance")
    parser.add_argument("--only", help="network:property, with commas between")
    arguments = parser.parse_args()
    with (arguments.folder / "verdicts.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if not arguments.only or label(row) in arguments.only.split(",")]
    times, wrong, left_open = [], [], []
    for row in rows:
        answer, seconds = settle(arguments.folder, row, arguments.time)
        print(f"{label(row):7} {answer:5} {seconds:6.2f} s", flush=True)
        if answer == "open":
            left_open.append(label(row))
        elif answer != row["verdict"]:
            wrong.append(label(row))
        else:
            times.append(seconds)
    print(f"Settled {len(times)} of {len(rows)}. Wrong: {wrong or 'none'}. Open: {left_open or 'none'}.")
    if times:
        print(
            "CPU seconds: median {:.2f}, 90th percentile {:.2f}, most {:.1f}".format(
                *np.percentile(times, [50, 90, 100])
            )
        )
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())

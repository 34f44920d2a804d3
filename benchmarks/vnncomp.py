"""Runs `prove` on instances of VNN-COMP, ACAS Xu among them, and compares its verdicts with the published ones.

    python benchmarks/vnncomp.py FOLDER [--time 60] [--only REGEX] [--every 9] [--marabou PYTHON]

FOLDER holds the networks, the properties and verdicts.csv (network, property, verdict); docs/proofs.md says where
they come from. Budgets and times are CPU seconds, from loading the model to the verdict, so a busy machine changes
little. With --marabou, that interpreter's maraboupy takes each instance too. Exits 1 if a verdict of ours is wrong.
"""

import argparse
import csv
import gzip
import importlib
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

from neurofuzz.prove import prove
from neurofuzz.store.summary import NOTHING_FOUND, VIOLATION
from neurofuzz.vnnlib.properties import load_property

ANSWERS = {NOTHING_FOUND: "unsat", VIOLATION: "sat"}
MARABOU = """
import resource, sys, time
from maraboupy import Marabou
began = time.process_time()
resource.setrlimit(resource.RLIMIT_CPU, (int(began + float(sys.argv[3])) + 1,) * 2)
network, options = Marabou.read_onnx(sys.argv[1]), Marabou.createOptions(verbosity=0)
answer = network.solve(verbose=False, options=options, propertyFilename=sys.argv[2])[0]
print("\\nanswer", answer, time.process_time() - began)
"""
Answer = tuple[str, float]


def ours(network: Path, property_file: Path, seconds: float) -> Answer:
    began = time.process_time()
    with tempfile.TemporaryDirectory() as out, mock.patch("time.perf_counter", time.process_time):
        summary = prove(load_property(network, property_file), out=out, time=seconds, report=False).summary
    if summary.status != "finished":
        sys.exit(summary.doubts[0])
    return ANSWERS.get(summary.exit_code, "open"), time.process_time() - began


def marabou(python: str, network: Path, property_file: Path, seconds: float) -> Answer:
    command = [python, "-c", MARABOU, network, property_file, str(seconds)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=network.parent, check=False)
    if found := re.search(r"^answer (sat|unsat) (\S+)", done.stdout, re.MULTILINE):
        return found[1], float(found[2])
    return ("open", seconds) if done.returncode in (-9, -24) else ("unread", 0.0)


def unpacked(source: Path, folder: str) -> Path:
    copy = Path(folder) / source.name.removesuffix(".gz")
    copy.write_bytes(gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes())
    return copy


def compare(rows: list[dict[str, str]], own: list[Answer], other: list[Answer]) -> None:
    read = [(row["verdict"], a, b) for row, a, b in zip(rows, own, other, strict=True) if b[0] != "unread"]
    settled = [sum(each[side][0] == each[0] for each in read) for side in (1, 2)]
    both = np.array([(a[1], b[1]) for verdict, a, b in read if a[0] == b[0] == verdict]).reshape(-1, 2)
    print(f"Of the {len(read)} that Marabou reads, neurofuzz settled {settled[0]} and Marabou {settled[1]}.")
    print("On the {} that both settled: {:.1f} s and {:.1f} s.".format(len(both), *both.sum(0)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--time", type=float, default=60, help="CPU seconds for each instance")
    parser.add_argument("--only", default="", help="a pattern to find in 'network property verdict'")
    parser.add_argument("--every", type=int, default=1, help="take only every so many instances")
    parser.add_argument("--marabou", metavar="PYTHON")
    given = parser.parse_args()
    with (given.folder / "verdicts.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if re.search(given.only, " ".join(row.values()))][:: given.every]
    own, other = [], []
    # Imports are left out of both programs' times.
    importlib.import_module("neurofuzz.gradients.torch_surrogate")
    for row in rows:
        with tempfile.TemporaryDirectory() as folder:
            files = [unpacked(given.folder / row[key], folder) for key in ("network", "property")]
            own.append(ours(*files, given.time))
            other += [marabou(given.marabou, *files, given.time)] if given.marabou else []
        shown = "".join(f"{answer:6} {seconds:6.2f} s  " for answer, seconds in (own[-1], *other[-1:]))
        print(shown, *(file.name[:44] for file in files), flush=True)
    times = [seconds for row, (answer, seconds) in zip(rows, own, strict=True) if answer == row["verdict"]]
    wrong = len(rows) - len(times) - sum(answer == "open" for answer, _ in own)
    print(f"Settled {len(times)} of {len(rows)}. Wrong: {wrong}.")
    if times:
        figures = sum(times), *np.percentile(times, [50, 90, 100])
        print("CPU seconds: in all {:.1f}, median {:.2f}, 90th percentile {:.2f}, most {:.1f}".format(*figures))
    if other:
        compare(rows, own, other)
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())

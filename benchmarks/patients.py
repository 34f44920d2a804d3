"""Measures the search of a cohort: its quality against one search for each patient, and how its cost grows.

    python benchmarks/patients.py quality TARGET --ranges ANY_PATIENT_TARGET [--cache FILE.json]
    python benchmarks/patients.py scaling TARGET --ranges ANY_PATIENT_TARGET

TARGET has an input `patient` with a fixed value. The patients are drawn from that input's range in the other target.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

import neurofuzz as nf


def keys_of(path: Path) -> dict[str, Any]:
    keys = tomllib.loads(path.read_text())
    keys["model"]["path"] = str(path.parent.resolve() / keys["model"]["path"])
    keys["inputs"]["image"]["seeds"] = str(path.parent.resolve() / keys["inputs"]["image"]["seeds"])
    return keys


def draw(ranges: Path, count: int, seed: int) -> np.ndarray:
    box = keys_of(ranges)["inputs"]["patient"]
    return np.random.default_rng(seed).uniform(box["low"], box["high"], (count, len(box["low"]))).round(4)


def write_cohort(target: Path, rows: np.ndarray, folder: Path) -> Path:
    names = [f"p{column}" for column in range(rows.shape[1])]
    lines = [",".join([f"P{number:04}", *map(str, row)]) for number, row in enumerate(rows.tolist())]
    (folder / "cohort.csv").write_text("\n".join([",".join(["Patient", *names]), *lines]))
    keys = keys_of(target) | {"patients": {"table": "cohort.csv", "id": "Patient"}}
    keys["inputs"]["patient"] = {"shape": [len(names)], "columns": names}
    (folder / "cohort.toml").write_text(tomli_w.dumps(keys))
    return folder / "cohort.toml"


def alone(target: Path, row: np.ndarray, cache: Path | None) -> dict[str, float]:
    """The worst ratios that 100,000 tests find on this patient alone."""
    known, name = json.loads(cache.read_text()) if cache and cache.exists() else {}, str(row.tolist())
    if name not in known:
        keys = keys_of(target)
        keys["inputs"]["patient"]["value"] = row.tolist()
        limits = nf.fuzz(nf.load(keys), tests=100_000).summary.limits
        known[name] = {limit: each.worst for limit, each in limits.items() if each.worst}
        if cache:
            cache.write_text(json.dumps(known))
    return dict(known[name])


def quality(options: argparse.Namespace, folder: Path) -> None:
    rows = draw(options.ranges, 40, options.cohort)
    references = [alone(options.target, row, options.cache) for row in rows]
    for seed in options.seeds:
        summary = nf.fuzz(write_cohort(options.target, rows, folder), tests=200_000, seed=seed).summary
        print(f"seed {seed}: {summary.seconds:.0f} s, {summary.confirmations:,} confirmations")
        for limit in references[0]:
            found = np.array([each.worst[limit] for each in summary.patients.values()])
            reference = np.array([each[limit] for each in references])
            shares, missed = found / reference, int(((reference > 1) & (found <= 1)).sum())
            print(f"  {limit}: least {shares.min():.3f}, median {np.median(shares):.3f}, violations missed {missed}")


def scaling(options: argparse.Namespace, folder: Path) -> None:
    for count in options.counts:
        target, out = write_cohort(options.target, draw(options.ranges, count, options.cohort), folder), str(count)
        command = [sys.executable, "-m", "neurofuzz", "run", target, "--out", out, "--tests", str(options.each * count)]
        began, process = time.monotonic(), subprocess.Popen([*command, "--quiet"], cwd=folder)
        usage = os.wait4(process.pid, 0)[2]
        page = (folder / out / "report.html").stat().st_size
        print(
            f"{count:,} patients: {time.monotonic() - began:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} CPU s, "
            f"{usage.ru_maxrss / 1024:.0f} MB of memory, a page of {page / 2**20:.1f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["quality", "scaling"])
    parser.add_argument("target", type=Path)
    parser.add_argument("--ranges", type=Path, required=True)
    parser.add_argument("--cache", type=Path, help="keeps the searches of single patients")
    parser.add_argument("--cohort", type=int, default=0, help="the seed that draws the patients")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0])
    parser.add_argument("--counts", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--each", type=int, default=200, help="tests for each patient")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        {"quality": quality, "scaling": scaling}[options.measure](options, Path(folder))


if __name__ == "__main__":
    main()

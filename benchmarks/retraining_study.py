"""Repeats the 2022 study: retrain on each kind of finding, then search each model for each kind.

usage: python benchmarks/retraining_study.py [TARGET] --mnist FILE.npz
       python benchmarks/retraining_study.py TARGET --train DATA --test DATA [--train-labels L --test-labels L]

TARGET gives any ONNX or PyTorch model and its limits; without it, a LeNet is trained. The data take any form that
seeds may have; --mnist has bytes as x and labels as y. Each cell is the number of sites that a
fresh search from the test data violates. A classifier has one site for each test input.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from remedy_tools import print_headings, print_row
from retraining_lenet import split_digits, train_lenet

import neurofuzz as nf
from neurofuzz.harden import cost, harden, retention, rounds, splitting
from neurofuzz.harden.options import DEFAULT_DRIFT
from neurofuzz.harden.student import Student
from neurofuzz.harden.trainer import Trainer
from neurofuzz.limiter import standalone
from neurofuzz.remedy_files import writing
from neurofuzz.space.batch import Batch
from neurofuzz.space.mutators import ordinary

SMOOTH = ["contrast", "brightness", "noise"]
KINDS: dict[str, dict[str, Any]] = {
    "Coverage": {"strategy": "nc"},
    "Differentiable coverage": {"strategy": "nc", "mutations": SMOOTH},
    "Gradient": {"strategy": "auto", "methods": ["gradient"]},
}
FINDINGS_PER_SEED = 5


class Study:
    def __init__(self, given: argparse.Namespace, folder: Path) -> None:
        self.given, self.folder = given, folder
        target = nf.load(given.target)
        self.original = writing.write_remedy(target, writing.onnx_of(target), folder / "original", "original").parent
        self.keys, self.main = writing.keys_for(target, Path.cwd()), ordinary.main_input(target.space).name

    def target(self, model: Path, part: str, kind: str = "Gradient") -> nf.Target:
        """Coverage keeps to the natural transformations of the data, and gradients to a box around it."""
        table = {k: v for k, v in self.keys["inputs"][self.main].items() if k not in ("within", "natural", "labels")}
        table |= {"within": self.given.within} if kind == "Gradient" else {"natural": True}
        table["seeds"] = getattr(self.given, part)
        if labels := getattr(self.given, f"{part}_labels"):
            table["labels"] = labels
        path = str(model / writing.MODEL)
        inputs = self.keys["inputs"] | {self.main: table}
        return nf.load(self.keys | {"model": self.keys["model"] | {"path": path}, "inputs": inputs})

    def findings(self, kind: str) -> Batch:
        """On the original model, from the training data: the latest few from each of its inputs."""
        target, found = self.target(self.original, "train", kind), {}

        def keep(event: Any) -> None:
            for row in np.flatnonzero(event.results.violating) if hasattr(event, "results") else ():
                found[event.batch.seed[row], (event.tests + row) % FINDINGS_PER_SEED] = event.batch[[row]]

        nf.fuzz(target, tests=self.given.train_tests, faults=False, listener=keep, **KINDS[kind])
        return Batch.join([target.space.seeds[:0], *found.values()])

    def retrained(self, name: str, findings: list[Batch]) -> Path:
        """On fixed findings, each kind equally often, beside the data as it is. All else is as in `harden`."""
        target, rng = self.target(self.original, "train"), np.random.default_rng(0)
        student = Student(target, target, self.folder)
        hold = retention.choose(student.teacher, None, standalone.function_or_nothing(student.teacher), rng)
        hold.draw = lambda count, rng: ordinary.draw(target.space, count, rng, varied=0)  # type: ignore[method-assign]
        trainer, steps = Trainer(student, hold, DEFAULT_DRIFT, rng), self.given.rounds * rounds.STEPS
        kinds = [each for each in findings if len(each)]
        for step in range(steps if kinds else 0):
            parts = [each[rng.integers(len(each), size=trainer.batch // len(kinds))] for each in kinds]
            trainer.step(Batch.join(parts), step / steps, rng)
        return writing.write_remedy(target, student.proto(), self.folder / name, "retrained").parent

    def hardened(self) -> Path:
        harden(self.target(self.original, "train"), self.folder / "hardened", rounds=self.given.rounds, tests=1000)
        return self.folder / "hardened"

    def print_row(self, name: str, count: object, model: Path) -> None:
        sites = [
            nf.fuzz(self.target(model, "test", kind), tests=self.given.tests, seed=1, faults=False, **search)
            for kind, search in KINDS.items()
        ]
        old, new = self.target(self.original, "test"), self.target(model, "test")
        paid = cost.measure(old, splitting.seen_over(new, old.space), old.space.seeds, lambda arrays: arrays, None)
        moved = max((each.relative_rms or 0 for each in paid.signals.values()), default=0)
        ordinarily = f"{paid.accuracy.after:.1%} right" if paid.accuracy else f"moved {moved:.1%}"
        print_row(name, count, ordinarily, *(run.summary.sites for run in sites))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", type=Path, nargs="?")
    parser.add_argument("--mnist", type=Path)
    for name in ("train", "test", "train-labels", "test-labels"):
        parser.add_argument(f"--{name}")
    parser.add_argument("--within", type=float, default=0.3, help="how far gradients may move each element")
    parser.add_argument("--rounds", type=int, default=4, help=f"of {rounds.STEPS} steps, for every model")
    parser.add_argument("--train-tests", type=int, default=40_000, help="of each search for findings to train on")
    parser.add_argument("--tests", type=int, default=10_000, help="of each search in the table")
    given = parser.parse_args()
    if not given.mnist and not (given.target and given.train and given.test):
        parser.error("give --mnist, or TARGET with --train and --test")
    with tempfile.TemporaryDirectory() as folder:
        if given.mnist:
            vars(given).update(split_digits(given.mnist, Path(folder)))
        if not given.target:
            vars(given).update(train_lenet(Path(folder)))
        study = Study(given, Path(folder))
        found = {kind: study.findings(kind) for kind in KINDS}
        print_headings("Retrained on", "Findings", "On the test data", *KINDS)
        study.print_row("Nothing", "", study.original)
        for name, findings in [*((kind, [found[kind]]) for kind in KINDS), ("The mixture", list(found.values()))]:
            study.print_row(name, f"{sum(map(len, findings)):,}", study.retrained(name, findings))
        study.print_row("`harden`", "", study.hardened())


if __name__ == "__main__":
    main()

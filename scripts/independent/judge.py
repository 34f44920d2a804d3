"""Scores inputs on a benchmark encoder with NumPy and ONNX Runtime alone, as a check on neurofuzz.

usage: python BENCH/judge.py MODEL.onnx FINDINGS.npz

It prints JSON, and reads the bounds from the bounds.json beside it, which scripts/train_benchmarks.py writes.
"""

import json
import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

HERE = Path(__file__).parent
TOLERANCE = 1e-6


class Judge:
    """Runs inputs one at a time, and keeps the worst ratio at each site."""

    def __init__(self, model: str | Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model, options)
        self.facts = json.loads((HERE / "bounds.json").read_text())
        self.counts = dict.fromkeys(("queries", "violating", "non_finite", "outside_the_space"), 0)
        self.worst: dict[str, np.ndarray] = {}
        self.first_violation: int | None = None

    def ratios(self, stimulus: np.ndarray) -> dict[str, np.ndarray]:
        """Return value over bound at each site, for [electrodes, (Hz, uA, ms)] or for [electrodes] in A."""
        if stimulus.ndim == 2:
            bounds, (frequency, amplitude, phase) = self.facts["retina"], np.abs(stimulus.T)
            timing = {"pulse": 2e-3 * phase * frequency}
        else:
            bounds, amplitude, phase = self.facts["cortex"], 1e6 * np.abs(stimulus), self.facts["cortex_phase_ms"]
            timing = {}
        return timing | {
            "charge": amplitude * phase / bounds["charge_nC"],
            "current": amplitude.sum(keepdims=True) / (1e3 * bounds["current_mA"]),
            "active": (amplitude > bounds["on_uA"]).sum(keepdims=True) / bounds["active"],
        }

    def test(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        """Run one input, given without a batch axis, and return the ratios of all its sites."""
        stimulus = self.session.run(None, {name: each[None] for name, each in inputs.items()})[0][0].astype(float)
        by_limit, is_finite = self.ratios(stimulus), bool(np.isfinite(stimulus).all())
        for name, ratios in by_limit.items():
            self.worst[name] = np.fmax(self.worst.get(name, 0), ratios)
        ratios = np.concatenate(list(by_limit.values()))
        self.counts["queries"] += 1
        self.counts["violating"] += bool((ratios > 1 + TOLERANCE).any()) or not is_finite
        self.counts["non_finite"] += not is_finite
        self.counts["outside_the_space"] += not all(self._is_inside(*each) for each in inputs.items())
        if self.counts["violating"] and self.first_violation is None:
            self.first_violation = self.counts["queries"]
        return ratios

    def _is_inside(self, name: str, values: np.ndarray) -> bool:
        box = self.facts.get(name, {"low": 0, "high": 1})
        return bool(((np.float32(box["low"]) <= values) & (values <= np.float32(box["high"]))).all())

    def score(self) -> dict:
        sites = sum(int((ratios > 1 + TOLERANCE).sum()) for ratios in self.worst.values())
        worst = {name: each.max() for name, each in self.worst.items()}
        return self.counts | {"sites": sites, "worst": worst, "first_violation": self.first_violation}


def judge_file(model: str | Path, findings: str | Path) -> Judge:
    judge = Judge(model)
    with np.load(findings) as archive:
        arrays = {each.name: archive[each.name] for each in judge.session.get_inputs()}
    for row in zip(*arrays.values(), strict=True):
        judge.test(dict(zip(arrays, row, strict=True)))
    return judge


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(json.dumps(judge_file(*sys.argv[1:]).score()))

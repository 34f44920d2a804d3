"""Time and peak memory of the commands as the array grows, on a dense encoder that violates most of its sites.

python benchmarks/electrodes.py [--electrodes 2000 20000] [--tests 10000] [--bound 100]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

INPUTS = 64


def write_target(folder: Path, electrodes: int, bound: float) -> Path:
    weights = np.random.default_rng(0).normal(0, 10, (INPUTS, electrodes)).astype(np.float32)
    ports = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", size])
        for name, size in (("x", INPUTS), ("output", electrodes))
    ]
    product = helper.make_node("MatMul", ["x", "w"], ["output"])
    graph = helper.make_graph([product], "encoder", ports[:1], ports[1:], [numpy_helper.from_array(weights, "w")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), folder / "m.onnx")
    (folder / "target.toml").write_text(f"""format = 1
        model.path = "m.onnx"
        inputs.x = {{ shape = [{INPUTS}], range = [-1, 1] }}
        signals.amplitude = {{ from = "output", unit = "uA" }}
        limits.peak = "amplitude <= {bound} uA"
    """)
    return folder / "target.toml"


def measure(*arguments: object) -> str:
    began = time.monotonic()
    command = [sys.executable, "-m", "neurofuzz", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = f"{time.monotonic() - began:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU)"
    return f"{arguments[0]}: {seconds}, {usage.ru_maxrss / 1024:,.0f} MB, exit {os.waitstatus_to_exitcode(status)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--electrodes", type=int, nargs="+", default=[2_000, 20_000])
    parser.add_argument("--tests", type=int, default=10_000)
    parser.add_argument("--bound", type=float, default=100)
    options = parser.parse_args()
    for electrodes in options.electrodes:
        with tempfile.TemporaryDirectory() as name:
            target, run = write_target(Path(name), electrodes, options.bound), Path(name, "run")
            print(f"{electrodes:,} electrodes\n ", measure("run", target, "--out", run, "--tests", options.tests))
            summary = json.loads((run / "summary.json").read_text())
            print(" ", {key: summary[key] for key in ("seconds", "sites", "findings", "confirmations")})
            for command in (["show", run], ["report", run], ["export", run, Path(name, "f.npz")], ["replay", run]):
                print(" ", measure(*command), flush=True)


if __name__ == "__main__":
    main()

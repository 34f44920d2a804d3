"""Small models and targets, built on the spot."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import torch

import neurofuzz as nf
from neurofuzz.cli.app import execute
from neurofuzz.devices.building import resolve_device
from neurofuzz.files.validation import validate
from neurofuzz.target.limits import build_limits
from neurofuzz.target.schema import TargetSpec
from neurofuzz.target.target import Results

DEMO = Path(nf.__file__).parent / "demo"
COMMAND = [sys.executable, "-m", "neurofuzz"]


def target_for(model, shape=(4,), limits=None, signals=None, inputs=None, **tables):
    """A target whose model takes `x` in [0, 1] and returns amplitudes in uA."""
    keys = {
        "inputs": inputs or {"x": {"shape": list(shape), "range": [0, 1]}},
        "signals": signals or {"amplitude": {"from": "output", "unit": "uA"}},
        "limits": limits or {"peak": "amplitude <= 100 uA"},
    }
    return nf.load(keys | tables, model=model)


def write_target(folder, code, inputs="shape = [4]\nrange = [0, 1]", limits='peak = "amplitude <= 100 uA"'):
    """A target file for Python code that defines `model(x)`."""
    folder.mkdir(exist_ok=True)
    (folder / "encoder.py").write_text("import numpy as np\n" + textwrap.dedent(code))
    path = folder / "target.toml"
    path.write_text(
        f'format = 1\n[model]\npython = "encoder.py:model"\n[inputs.x]\n{inputs}\n'
        f'[signals]\namplitude = {{ from = "output", unit = "uA" }}\n[limits]\n{limits}\n',
        encoding="utf-8",
    )
    return path


def export_onnx(module, path, *shapes, names=("x",), batch=None):
    """`batch` fixes the batch size; by default it is free."""
    examples = tuple(torch.rand(batch or 2, *shape) for shape in shapes)
    free = None if batch else {name: {0: "batch"} for name in (*names, "output")}
    torch.onnx.export(
        module.eval(),
        examples,
        path,
        input_names=list(names),
        output_names=["output"],
        dynamic_axes=free,
        dynamo=False,
    )
    return path


def cli(*arguments):
    """The exit code of a command run in this process; read its output with capsys."""
    return execute([str(argument) for argument in arguments])


def cli_process(*arguments, **options):
    """The command as a user runs it."""
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)


def summary_of(directory):
    def refuse(constant):
        raise AssertionError(f"summary.json holds {constant}")

    return json.loads((Path(directory) / "summary.json").read_text(), parse_constant=refuse)


def assert_same_run(first, second):
    """Two run directories hold the same counts and findings."""
    summaries = [summary_of(each) | {"seconds": 0} for each in (first, second)]
    assert summaries[0] == summaries[1]
    runs = [nf.Run(each) for each in (first, second)]
    assert [record.test for record in runs[0].records] == [record.test for record in runs[1].records]
    for one, other in zip(runs[0].records, runs[1].records, strict=True):
        for name, array in one.inputs.items():
            np.testing.assert_array_equal(array, other.inputs[name])


def judge(limits, outputs, signals=None, **tables):
    """The results of given outputs, each with the tests on axis 0. By default each is a signal in uA."""
    outputs = {name: np.asarray(array) for name, array in outputs.items()}
    keys = {
        "format": 1,
        "inputs": {"input": {"shape": [1], "range": [0, 1]}},
        "signals": signals or {name: {"from": name, "unit": "uA"} for name in outputs},
        "limits": limits if isinstance(limits, dict) else {"limit": limits},
    }
    spec = validate(TargetSpec, keys | tables)
    if spec.device:
        spec = spec.model_copy(update={"device": resolve_device(spec.device, Path())})
    return Results(build_limits(spec, {name: array.shape[1:] for name, array in outputs.items()}), {}, outputs)

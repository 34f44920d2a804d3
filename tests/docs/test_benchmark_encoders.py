import json
import subprocess
import sys

import neurofuzz as nf
from tests.docs.examples import ROOT


def python(*arguments):
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_script_writes_targets_on_which_the_judge_and_a_search_agree(tmp_path):
    bench = tmp_path / "bench"
    python(ROOT / "scripts" / "train_benchmarks.py", bench, "--side", 16, "--grid", 3, "--steps", 20)
    targets = {file.stem: nf.load(file) for file in (bench / "targets").iterdir()}
    assert len(targets) == 8
    for name in ("retina_plain", "cortex_plain"):
        run = nf.fuzz(targets[name], tests=300)
        count = run.export(tmp_path / f"{name}.npz")
        score = json.loads(python(bench / "judge.py", bench / "models" / f"{name}.onnx", tmp_path / f"{name}.npz"))
        assert (score["violating"], score["sites"], score["outside_the_space"]) == (count, run.summary.sites, 0)
        assert score["first_violation"] == 1
    assert json.loads(python(bench / "baseline.py", bench / "models" / "retina_plain.onnx", 50))["queries"] == 50

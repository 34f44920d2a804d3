"""Ray is only ever started here inside a network namespace that has loopback alone."""

import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import neurofuzz as nf
from neurofuzz.execution.cluster import Shipment
from tests.support import COMMAND, DEMO, assert_same_run, summary_of, write_target

needs_namespace = pytest.mark.skipif(sys.platform != "linux", reason="network namespaces are Linux's")
MODEL = """
import os, pathlib
weights = np.load(pathlib.Path(__file__).with_name("weights.npy"))
seen = 0
def model(x):
    global seen
    seen += len(x)
    fuse = pathlib.Path(os.environ.get("FUSE", "/none"))
    if seen > 200 and fuse.exists():
        fuse.rename(fuse.with_suffix(".blown"))
        os.kill(os.getpid(), 9)
    return np.sin(4 * x) @ weights * 40
"""


def new_target(folder):
    path = write_target(folder, MODEL, "shape = [8]\nrange = [0, 1]")
    np.save(folder / "weights.npy", np.random.default_rng(0).normal(size=(8, 12)).astype(np.float32))
    return path


def without_a_network(*command):
    script = f"ip link set lo up && exec {shlex.join(map(str, command))}"
    return subprocess.run(
        ["unshare", "--map-root-user", "--net", "sh", "-c", script],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
        timeout=600,
        check=False,
    )


@needs_namespace
def test_results_are_the_same_with_workers_even_if_one_is_killed(tmp_path):
    target, fuse = new_target(tmp_path), tmp_path / "fuse"
    nf.fuzz(target, out=tmp_path / "none", tests=1500, piece=1)
    fuse.touch()
    arguments = ["run", target, "--out", tmp_path / "three", "--tests", 1500, "--workers", 3]
    # As long as macOS's temporary folder, under which Ray's sockets would not fit.
    (temporary := tmp_path / ("t" * 50)).mkdir()
    result = without_a_network("env", f"FUSE={fuse}", f"TMPDIR={temporary}", *COMMAND, *arguments)
    assert (result.returncode, summary_of(tmp_path / "three")["status"]) == (1, "finished"), result.stderr
    assert fuse.with_suffix(".blown").exists()
    assert_same_run(tmp_path / "none", tmp_path / "three")


ON_A_CLUSTER = """
    import sys
    import neurofuzz as nf
    from neurofuzz.execution.cluster import connected
    from tests.support import DEMO, cli

    out = sys.argv[1]
    with connected(1, None):
        pass  # A second start in one process must work too.
    with connected(2, None) as cluster:
        address = cluster.ray.get_runtime_context().gcs_address
        nf.fuzz(DEMO / "retina.toml", out=f"{out}/run", tests=800, ray=address, report=False)
        common = ["--strategy", "vo-kmvp,random", "--seeds", 2, "--tests", 400, "--out", f"{out}/compare"]
        assert cli("compare", DEMO / "retina.toml", *common, "--ray", address) == 0
        assert cli("run", DEMO / "retina.toml", "--out", f"{out}/many", "--ray", address, "--workers", 3) == 2
"""


@needs_namespace
def test_gradients_and_comparisons_on_a_cluster_give_what_they_give_here(tmp_path):
    result = without_a_network(sys.executable, "-c", textwrap.dedent(ON_A_CLUSTER), tmp_path)
    assert result.returncode == 0, result.stderr
    nf.fuzz(DEMO / "retina.toml", out=tmp_path / "here", tests=800, report=False)
    assert_same_run(tmp_path / "here", tmp_path / "run")
    nf.fuzz(DEMO / "retina.toml", out=tmp_path / "one", tests=400, seed=1, strategy="vo-kmvp", faults=False, batch=10)
    assert_same_run(tmp_path / "one", tmp_path / "compare/runs/retina/vo-kmvp/seed-1")


def test_a_shipment_needs_no_shared_disk_and_holds_only_the_models_files(tmp_path):
    target = nf.load(new_target(tmp_path / "lab"))
    (tmp_path / "lab" / "patients.csv").write_text("private")
    shipment = Shipment.of(target, shares_disk=False)
    assert {file.name for file in shipment.files} == {"encoder.py", "weights.npy"}
    (tmp_path / "lab").rename(tmp_path / "gone")
    x = np.full((1, 8), 0.3, np.float32)
    np.testing.assert_array_equal(shipment.unpacked().evaluate(x).score, target.evaluate(x).score)


def test_a_worker_whose_model_differs_is_refused(tmp_path):
    shipment = Shipment.of(nf.load(new_target(tmp_path)), shares_disk=True)
    np.save(tmp_path / "weights.npy", np.ones((8, 12), np.float32))
    with pytest.raises(nf.InputError, match="other outputs than here"):
        shipment.unpacked()


def test_workers_and_a_gpu_are_not_mixed():
    with pytest.raises(nf.InputError, match="workers use their CPUs"):
        nf.fuzz(DEMO / "retina.toml", workers=2, device="cuda")

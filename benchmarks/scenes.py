"""Measures the search for scenes and for robust findings, and what they cost the rest of the search.

python benchmarks/scenes.py BENCH [scenes] [robust] [cost] [--seeds 3] [--targets retina_hardened,cortex_hardened]

BENCH holds targets/, models/ and judge.py. `scenes` needs scikit-image, for its sample photographs.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import neurofuzz as nf
from neurofuzz.space.batch import Origin
from neurofuzz.store.evidence import write_npz
from neurofuzz.strategies.auto.strategy import METHODS

TESTS = 100_000
PHOTOGRAPHS = ("astronaut", "brick", "camera", "chelsea", "coffee", "coins", "grass", "gravel", "moon", "rocket")


def worst_of(run, origin):
    return next((each for each in run.findings if each.origin is origin), None)


def scenes(bench, name, seed, folder):
    import skimage

    photos = folder / "photos"
    photos.mkdir()
    for file in Path(skimage.__file__).with_name("data").iterdir():
        if file.stem in PHOTOGRAPHS:
            shutil.copy(file, photos)
    run = nf.fuzz(bench / "targets" / f"{name}.toml", data=photos, tests=TESTS, seed=seed, report=False)
    ratios = run.summary.worst_by_origin
    print(f"  {run.sites} sites; seeds {ratios['seed']:.2f}x, scenes {ratios['scene']:.3f}x")
    if finding := worst_of(run, Origin.SCENE):
        write_npz(folder / "scene.npz", remade := {key: a[None] for key, a in run.remake(finding).items()})
        command = [sys.executable, bench / "judge.py", bench / "models" / f"{name}.onnx", folder / "scene.npz"]
        judged = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        is_same = all(np.array_equal(remade[key][0], array) for key, array in finding.inputs.items())
        print(f"  {finding.seed_name}\n  made again exactly: {is_same}; judge: {judged}")


def robust(bench, name, seed, folder):
    """Counts by site, under disturbances that are drawn here and owe nothing to the product's."""
    from scipy import ndimage

    run = nf.fuzz(bench / "targets" / f"{name}.toml", tests=TESTS, seed=seed, report=False)
    space, rng = run.target.space, np.random.default_rng(1)
    (into,) = space.pictures
    for finding in [run.findings[0], *(each for each in run.findings if each.origin is Origin.ROBUST)]:
        x = np.repeat(space.flatten(run.stacked([finding])), 400, 0)
        for row in x[:, space.columns[into.name]]:
            moved = ndimage.shift(row.reshape(into.frame_shape[:2]), rng.integers(-2, 3, 2), order=0, mode="nearest")
            noisy = ndimage.gaussian_filter(moved, rng.uniform(0, 1)) + rng.normal(0, 0.02, moved.shape)
            row[:] = np.round(noisy.clip(0, 1) * 255).ravel() / 255
        share = run.target.evaluate(x).violated.mean(0).max()
        print(f"  {finding.origin.key}: {finding}; its best site survives {share:.0%}")


def cost(bench, name, seed, folder):
    for methods in (METHODS, [each for each in METHODS if each not in ("scenes", "robust")]):
        tests = TESTS // 5 if name.startswith("cortex") else TESTS
        run = nf.fuzz(bench / "targets" / f"{name}.toml", tests=tests, seed=seed, methods=methods, report=False)
        ratios = ", ".join(f"{key} {each.worst:.3f}" for key, each in run.summary.limits.items() if each.worst)
        print(f"  {'with' if methods is METHODS else 'without'}: {run.sites} sites; {ratios}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path)
    parser.add_argument("parts", nargs="*", default=["scenes", "robust", "cost"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--targets", default="retina_hardened")
    arguments = parser.parse_args()
    for part in arguments.parts:
        for name in arguments.targets.split(","):
            for seed in range(arguments.seeds):
                print(f"{part}: {name}, random seed {seed}", flush=True)
                with tempfile.TemporaryDirectory() as folder:
                    {"scenes": scenes, "robust": robust, "cost": cost}[part](arguments.bench, name, seed, Path(folder))


if __name__ == "__main__":
    main()

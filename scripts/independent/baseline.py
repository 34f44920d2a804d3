"""A plain fuzzer to compare with: our reading of VO-KMVP (Downing et al., 2026), one input at a time.

usage: python BENCH/baseline.py MODEL.onnx TESTS [SEED]

It mutates a picture of its corpus, and keeps the result if some ratio falls into a bin that is new for its site.
"""

import json
import sys
import time

import cv2
import numpy as np
from judge import HERE, Judge

BINS, HIGHEST_RATIO = 10, 2.0


def mutate(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply one random change to a square picture with values in [0, 1]."""
    side = len(picture)
    centre = (side / 2, side / 2)

    def warp(matrix: object) -> np.ndarray:
        return cv2.warpAffine(picture, np.float32(matrix), (side, side))

    changes = (
        lambda: warp(np.hstack([np.eye(2), rng.uniform(-0.1, 0.1, (2, 1)) * side])),
        lambda: warp(cv2.getRotationMatrix2D(centre, rng.uniform(-50, 50), 1)),
        lambda: warp(cv2.getRotationMatrix2D(centre, 0, rng.uniform(0.7, 1.2))),
        lambda: warp([[1, rng.uniform(-0.6, 0.6), 0], [0, 1, 0]]),
        lambda: picture * rng.uniform(0.5, 1.5),
        lambda: picture + rng.uniform(-0.1, 0.1),
        lambda: cv2.blur(picture, (int(rng.integers(2, 6)),) * 2),
        lambda: picture + 0.1 * rng.standard_normal(picture.shape, np.float32),
    )
    return changes[rng.integers(len(changes))]().clip(0, 1).astype(np.float32)


def fuzz(judge: Judge, tests: int, rng: np.random.Generator) -> None:
    shapes = {each.name: each.shape[1:] for each in judge.session.get_inputs()}
    fixed = {"patient": np.float32(judge.facts["patient"]["typical"])} if "patient" in shapes else {}
    size = (max(shapes["image"]),) * 2
    files = sorted((HERE / "seeds").glob("*.png"))
    seeds = [cv2.resize(cv2.imread(str(file), cv2.IMREAD_GRAYSCALE), size) / np.float32(255) for file in files]
    corpus, covered = list(seeds), None
    for test in range(tests):
        picture = seeds[test] if test < len(seeds) else mutate(corpus[rng.integers(len(corpus))], rng)
        ratios = judge.test({"image": picture.reshape(shapes["image"])} | fixed)
        cells = np.arange(len(ratios)), (np.fmin(ratios / HIGHEST_RATIO, 1) * BINS).astype(int)
        covered = np.zeros((len(ratios), BINS + 1), bool) if covered is None else covered
        if test >= len(seeds) and not covered[cells].all():
            corpus.append(picture)
        covered[cells] = True


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    model, tests, seed = [*sys.argv[1:], "0"][:3]
    cv2.setNumThreads(1)
    judge, began = Judge(model), time.perf_counter()
    fuzz(judge, int(tests), np.random.default_rng(int(seed)))
    print(json.dumps(judge.score() | {"tests_per_second": round(int(tests) / (time.perf_counter() - began))}))

import cv2
import numpy as np


def prepare(folder):
    rng = np.random.default_rng(0)
    (folder / "recordings").mkdir()
    for index, frame in enumerate(rng.integers(64, size=(160, 32, 32), dtype=np.uint8)):
        cv2.imwrite(str(folder / "recordings" / f"{index:03}.png"), frame)
    return {"frames": np.ones((2, 32, 32, 1), np.float32), "patients": np.array([[0.5, 30]] * 2, np.float32)}


def check(variables):
    assert (variables["stimulus"].any((1, 2)) != variables["flag"]).all()

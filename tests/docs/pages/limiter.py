import numpy as np


def prepare(folder):
    return {"encoder": lambda image: np.full((len(image), 100, 3), 5000, np.float32), "image": np.ones((2, 32, 32, 1))}


def check(variables):
    assert variables["safe"].shape == (2, 100, 3) and variables["safe"][..., 1].sum(1).max() <= 4000.01

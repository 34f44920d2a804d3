import numpy as np
from PIL import Image


def prepare(folder):
    (folder / "photos").mkdir()
    Image.open(folder / "pictures" / "00.png").resize((160, 120)).save(folder / "photos" / "street.png")


def check(variables):
    scenes = [each for each in variables["run"].records if each.origin.key == "scene"]
    np.testing.assert_array_equal(variables["same"], scenes[-1].inputs["image"])

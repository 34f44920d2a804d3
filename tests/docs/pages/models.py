import torch

BASES = {
    "encoder.h5": {"inputs": {"x": {"shape": [4], "range": [0, 1]}}, "limits": {"peak": "amplitude <= 100 uA"}},
}
LAYERS = """
import keras


class Double(keras.layers.Layer):
    def call(self, x):
        return 2 * x
"""


def prepare(folder):
    import keras

    (folder / "layers.py").write_text(LAYERS)
    exec(LAYERS, custom := {"__name__": "layers"})
    x = keras.Input((4,), name="x")
    stims = custom["Double"](name="stims")(keras.layers.Reshape((2, 2))(x))
    keras.Model(x, keras.layers.Dense(1)(stims)).save(folder / "encoder.h5")
    torch.save({"weight": torch.ones(1, 2), "bias": torch.zeros(1)}, folder / "weights.pth")
    return {"Encoder": lambda: torch.nn.Linear(2, 1)}


def check(variables):
    assert variables["model"](torch.ones(2)) == 2

import torch

from tests.docs.files import export_named

DECODER = {"model": {"python": "decoder.py:model"}, "checks": {"only_errors": True}}
BASES = {
    "only_errors": {"model": {"path": "digits.onnx"}, "inputs": {"image": {"shape": [1, 28, 28], "range": [0, 1]}}},
    "isolate": DECODER | {"inputs": {"file": {"encoded": True, "shape": [20000], "seeds": "pictures"}}},
    "encoded": DECODER,
}


def prepare(folder):
    classifier = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(28 * 28, 10))
    export_named(classifier, folder / "digits.onnx", "logits", image=(1, 28, 28))
    for label in (0, 1):
        (folder / "digits" / str(label)).mkdir(parents=True)
        (folder / "seeds" / f"0{label}.png").rename(folder / "digits" / str(label) / "a.png")
    (folder / "decoder.py").write_text(
        "import numpy as np\ndef model(file):\n    return np.array([[len(each)] for each in file], float)\n"
    )
